// The one layer between the process and CUPTI, which serves a single client. We claim it when the
// driver starts, and give it up when the program's own profiler asks for it.
#include "cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct wg_cupti wg_cupti;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void *library; // set once claimed: the driver then accepts no other copy
static void *subscriber;
static bool held, injected, program_profiles;

static void report(enum wg_problem problem, const char *subject, const char *cause) {
    char details[1024];
    snprintf(details, sizeof details, "%s%s%s", subject, *subject ? ": " : "", cause);
    wg_write_text(WG_RECORD_PROBLEM, problem, details);
}

bool wg_cupti_check(enum wg_problem problem, const char *function, int result) {
    if (result != CUPTI_SUCCESS) {
        const char *name = "an unknown error";
        wg_cupti.GetResultString(result, &name);
        report(problem, function, name);
    }
    return result == CUPTI_SUCCESS;
}

static int64_t wall_clock(void) { return wg_clock(CLOCK_REALTIME); }

// Stops our use of CUPTI for good.
static void release(void) {
    if (!__atomic_exchange_n(&held, false, __ATOMIC_ACQ_REL))
        return;
    wg_cupti.Unsubscribe(subscriber);
    wg_stop_sampling(NULL);
    wg_disable_activity();
    // The next client expects CUPTI's default clock. Only registering one resets the conversion of GPU times.
    wg_cupti.ActivityRegisterTimestampCallback(wall_clock);
}

// A runtime that is linked statically cannot be asked.
static void describe_runtime(void) {
    int version, (*get_version)(int *) = wg_loaded_symbol("libcudart", "cudaRuntimeGetVersion");
    if (get_version && get_version(&version) == 0)
        wg_write_text(WG_RECORD_RUNTIME, version, "cuda-runtime");
}

static bool collect(void) {
    static bool described;
    bool outstanding = wg_collect_activity(false);
    wg_collect_samples();
    if (!described)
        describe_runtime();
    described = true;
    return outstanding;
}

static void finish(bool recording) {
    wg_stop_sampling(NULL);
    if (recording)
        wg_collect_activity(true);
    else
        release();
}

static struct wg_flusher flusher = {.collect = collect, .finish = finish};

// The recorder decides which copies suit this process and driver.
static bool ask_for_candidates(int driver_version, char paths[WG_ANSWER_SIZE]) {
    struct wg_control *control = WG_LOAD(wg_ring.control);
    wg_write_libraries();
    if (!control || !wg_write_event(WG_RECORD_CUPTI_REQUEST, driver_version, NULL, 0))
        return false;
    for (int64_t deadline = wg_now() + 5 * WG_SECOND; !WG_LOAD(control->answered); wg_sleep(WG_MILLISECOND / 2))
        if (wg_now() > deadline || !wg_recording())
            return false;
    memcpy(paths, control->answer, WG_ANSWER_SIZE - 2);
    return true;
}

static void *load(const char *path) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        report(WG_PROBLEM_CUPTI_REFUSED, "", dlerror());
        return NULL;
    }
#define F(name, ...)                                          \
    if (!(wg_cupti.name = wg_dlsym(handle, "cupti" #name))) { \
        report(WG_PROBLEM_CUPTI_REFUSED, path, "no " #name);  \
        dlclose(handle);                                      \
        return NULL;                                          \
    }
    WG_CUPTI_FUNCTIONS(F)
#undef F
#define F(name, ...) wg_cupti.name = wg_dlsym(handle, "cupti" #name);
    WG_CUPTI_SAMPLING_FUNCTIONS(F)
#undef F
    return handle;
}

static void claim(void) {
    int driver_version = 0;
    int (*get_version)(int *) = wg_loaded_symbol("libcuda.so", "cuDriverGetVersion");
    if (get_version)
        get_version(&driver_version);
    char paths[WG_ANSWER_SIZE] = "";
    if (!ask_for_candidates(driver_version, paths)) {
        report(WG_PROBLEM_NO_ANSWER, "", "");
        return;
    }
    void *handle = NULL;
    for (const char *path = paths; *path && !handle; path += strlen(path) + 1)
        handle = load(path);
    if (!handle) {
        report(WG_PROBLEM_NO_CUPTI, "", "");
        return;
    }
    uint32_t version = 0;
    wg_cupti.GetVersion(&version);
    wg_write_text(WG_RECORD_RUNTIME, version, "cupti");
    if (!WG_CUPTI_TRY(Subscribe, &subscriber, wg_on_callback, NULL))
        return;
    WG_STORE(library, handle);
    WG_STORE(held, true);
    if (!WG_CUPTI_TRY(ActivityRegisterTimestampCallback, wg_now) || !wg_enable_callbacks(subscriber) ||
        !wg_enable_activity() || !wg_start_flusher(&flusher))
        release();
}

// The driver calls this from cuInit.
WG_EXPORT int InitializeInjection(void) {
    if (!wg_attach())
        return 1;
    pthread_mutex_lock(&lock);
    if (!injected) {
        injected = wg_thread.in_agent = true;
        if (program_profiles)
            report(WG_PROBLEM_OWN_PROFILER, "", "");
        else
            claim();
        wg_thread.in_agent = false;
    }
    pthread_mutex_unlock(&lock);
    return 1;
}

// CUDA does not survive a fork, so a child of a traced process has nothing to trace.
void wg_cuda_forked(void) {
    wg_sampling_forked();
    held = false;
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

bool wg_cuda_ran_untraced(void) {
    int count, (*count_devices)(int *) = injected ? NULL : wg_loaded_symbol("libcuda.so", "cuDeviceGetCount");
    if (!count_devices)
        return false;
    int result = count_devices(&count);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
}

static void yield_to_program(void) {
    if (wg_thread.in_agent)
        return;
    pthread_mutex_lock(&lock);
    program_profiles = true;
    if (WG_LOAD(held)) {
        wg_stop_flusher(&flusher);
        report(WG_PROBLEM_OWN_PROFILER, "", "");
        release();
    }
    pthread_mutex_unlock(&lock);
}

// The functions with which a profiler takes CUPTI. None has more than four arguments, all in integer registers.
#define CLAIMING_FUNCTIONS(F)                  \
    F(cuptiSubscribe)                          \
    F(cuptiSubscribe_v2)                       \
    F(cuptiActivityEnable)                     \
    F(cuptiActivityEnableContext)              \
    F(cuptiActivitySetAttribute)               \
    F(cuptiActivityRegisterCallbacks)          \
    F(cuptiActivityRegisterTimestampCallback)  \
    F(cuptiProfilerInitialize)                 \
    F(cuptiFinalize)

typedef int claiming_function(void *, void *, void *, void *);

// Each gets an exported form for programs that link CUPTI, and a form that our dlsym hands out.
#define F(name)                                                                           \
    WG_EXPORT int name(void *a, void *b, void *c, void *d) {                              \
        claiming_function *function = wg_linked_symbol("libcupti", #name, __builtin_return_address(0)); \
        if (!function)                                                                    \
            return CUPTI_ERROR_NOT_INITIALIZED;                                           \
        yield_to_program();                                                               \
        return function(a, b, c, d);                                                      \
    }                                                                                     \
    static claiming_function *found_##name;                                               \
    static int look_up_##name(void *a, void *b, void *c, void *d) {                       \
        yield_to_program();                                                               \
        return WG_LOAD(found_##name)(a, b, c, d);                                         \
    }
CLAIMING_FUNCTIONS(F)
#undef F

// Triton brings a second copy of CUPTI, which the driver would refuse, so its profiler is handed the claimed one.
void *wg_cupti_symbol(const char *name, void *symbol) {
    void *claimed = WG_LOAD(library) ? wg_dlsym(library, name) : NULL;
    symbol = claimed ? claimed : symbol;
#define F(function)                                                 \
    if (strcmp(name, #function) == 0) {                             \
        WG_STORE(found_##function, (claiming_function *)symbol);    \
        return look_up_##function;                                  \
    }
    CLAIMING_FUNCTIONS(F)
#undef F
    return symbol;
}
