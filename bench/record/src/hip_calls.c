// Prints the nanoseconds of two clock reads, of a HIP call that is recorded by default, and of one that is not.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int hipInit(unsigned flags), hipFree(void *pointer), hipGetDevice(int *device);

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

enum { BURSTS = 40, BURST = 50000 };

// The fastest burst, as the differences sought are smaller than one interruption.
#define MEASURE(work)                                      \
    ({                                                     \
        double best = 1e9;                                 \
        for (int burst = 0; burst < BURSTS; burst++) {     \
            usleep(5000);                                  \
            long start = now();                            \
            for (int i = 0; i < BURST; i++)                \
                work;                                      \
            double ns = (double)(now() - start) / BURST;   \
            best = ns < best ? ns : best;                  \
        }                                                  \
        best;                                              \
    })

int main(void) {
    int device;
    if (hipInit(0) != 0)
        return 1;
    printf("%f %f %f\n", MEASURE((now(), now())), MEASURE(hipFree(NULL)), MEASURE(hipGetDevice(&device)));
    return 0;
}
