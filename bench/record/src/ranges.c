// ranges cost prints the nanoseconds of two clock reads, then those of a push and a pop, in bursts and sustained.
// ranges N pushes and pops N ranges, and prints its peak memory.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static double ranges(long count) {
    static const char *const names[] = {"forward", "attention", "layer_norm", "backward", "optimizer step"};
    long start = now();
    for (long i = 0; i < count; i++) {
        nvtxRangePushA(names[i % 5]);
        nvtxRangePop();
    }
    return (double)(now() - start) / count;
}

static double clock_reads(long count) {
    long start = now();
    for (long i = 0; i < 2 * count; i++)
        now();
    return (double)(now() - start) / count;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "cost") != 0) {
        ranges(atol(argv[1]));
        char line[256];
        for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
            if (strncmp(line, "VmHWM:", 6) == 0)
                fputs(line, stdout);
        return 0;
    }
    enum { BURSTS = 50, BURST = 50000 };
    double clocks = 0, bursts = 0;
    for (int i = 0; i < BURSTS; i++) {
        clocks += clock_reads(BURST) / BURSTS;
        bursts += ranges(BURST) / BURSTS;
        usleep(5000);
    }
    printf("%f %f %f\n", clocks, bursts, ranges(10000000));
    return 0;
}
