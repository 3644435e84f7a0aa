// A program that "runs" a capture: replay CAPTURE STEP..., where the steps are carried out in order.
#include "replay.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct replay_options options;

// A profiler of the program's own, which reaches CUPTI as Proton does.
static void *cupti;
static long profiled;
#define CUPTI(name) ((__typeof__(name) *)dlsym(cupti, #name))

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = calloc(1, *size = 1 << 20);
    *max_records = 0;
}

static void on_return(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream, (void)size;
    for (CUpti_Activity *record = NULL; CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == CUPTI_SUCCESS;)
        profiled++;
    free(buffer);
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    (void)data, (void)domain, (void)id, (void)details;
}

static void start_profiler(const char *library) {
    CUpti_SubscriberHandle handle;
    cupti = dlopen(library, RTLD_NOW);
    printf("subscribed: %d\n", CUPTI(cuptiSubscribe)(&handle, ignore, NULL));
    CUPTI(cuptiActivityRegisterCallbacks)(on_request, on_return);
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

// Work in a static constructor comes before main, and may come before the agent's own constructor.
__attribute__((constructor)) static void before_main(void) {
    if (getenv("REPLAY_BEFORE_MAIN")) {
        replay_init(getenv("REPLAY_BEFORE_MAIN"));
        replay_run(options);
    }
}

static void exit_from_handler(int signal) { _exit(signal); }

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 2; i < argc; i++) {
        const char *equals = strchr(argv[i], '='), *value = equals ? equals + 1 : "";
#define STEP(name) else if (strcspn(argv[i], "=") == strlen(name) && strncmp(argv[i], name, strlen(name)) == 0)
        if (0)
            continue;
        STEP("init") replay_init(argv[1]);
        STEP("run") replay_run(options);
        STEP("flood") replay_flood(atol(value));
        STEP("correlation") options.correlation_offset = strtoul(value, NULL, 0);
        STEP("spoil") options.spoiled = atoi(value);
        STEP("lose") options.lost = atoi(value);
        STEP("say") printf("%s %d\n", value, getpid());
        STEP("sleep") usleep(1000 * atoi(value));
        STEP("unsetenv") unsetenv(value);
        STEP("profile") start_profiler(value);
        STEP("profiled") CUPTI(cuptiActivityFlushAll)(0), printf("profiled: %ld\n", profiled);
        STEP("fork") fork() ? (void)wait(NULL) : exit(0);
        STEP("exit") exit(3);
        STEP("_exit") _exit(3);
        STEP("quick_exit") quick_exit(3);
        STEP("abort") abort();
        STEP("kill") kill(getpid(), SIGINT);
        STEP("handler") signal(SIGQUIT, exit_from_handler), raise(SIGQUIT);
        STEP("exec") execlp("sh", "sh", "-c", "exit 3", NULL);
        else return fprintf(stderr, "unknown step %s\n", argv[i]), 2;
    }
    return 0;
}
