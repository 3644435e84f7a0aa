// When GPU work is collected: five times a second, and when the program leaves. One thread does it
// all, so a program that leaves from a signal handler only has to ask and wait.
#include "cuda.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE // older C libraries lack the name
#define MADV_POPULATE_WRITE 23
#endif

// CUPTI reports nothing that a thread launched after a kernel that still runs. Behind a kernel that
// never ends, this much may pile up before we give up on that kernel's times.
static const size_t MAX_HELD = (size_t)512 << 20;

bool wg_flush_after_waits;
static uint32_t requested, served; // futex words that count flushes
static bool running, stopping;

static void futex_wait(uint32_t *word, uint32_t value, int64_t ns) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &(struct timespec){ns / WG_SECOND, ns % WG_SECOND});
}

static void futex_wake(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX); }

// A runtime that is linked statically cannot be asked.
static void describe_runtime(void) {
    int version, (*get_version)(int *) = wg_loaded_symbol("libcudart", "cudaRuntimeGetVersion");
    if (get_version && get_version(&version) == 0)
        wg_write_text(WG_RECORD_RUNTIME, version, "cuda-runtime");
}

// Programs often leave without waiting for their last kernels.
static void collect_last(void) {
    for (int64_t deadline = wg_now() + WG_SECOND; wg_collect_activity(false) && wg_now() < deadline;)
        wg_sleep(WG_MILLISECOND);
    wg_collect_activity(true);
}

static void *flush_periodically(void *unused) {
    prctl(PR_SET_NAME, "warpglass");
    wg_thread.in_agent = true;
    // Otherwise the launching threads take a page fault for every 60 launches.
    madvise(wg_ring.data, wg_ring.capacity, MADV_POPULATE_WRITE);
    bool described = false;
    for (bool last = false; !last;) {
        futex_wait(&requested, served, WG_SECOND / 5);
        uint32_t request = WG_LOAD(requested);
        last = WG_LOAD(stopping);
        if (!wg_recording()) {
            wg_cupti_release();
            last = true;
        } else if (last) {
            collect_last();
        } else if (wg_collect_activity(false) > MAX_HELD) {
            wg_collect_activity(true);
        }
        if (!described)
            describe_runtime();
        described = true;
        WG_STORE(running, !last);
        WG_STORE(served, request + last);
        futex_wake(&served);
    }
    return unused;
}

// The caller may have interrupted a thread that holds one of CUPTI's locks, hence the limit.
static void request_flush(int64_t limit) {
    if (!WG_LOAD(running) || getpid() != wg_session.pid || !wg_cupti_held())
        return;
    int saved = errno;
    uint32_t request = __atomic_add_fetch(&requested, 1, __ATOMIC_ACQ_REL);
    futex_wake(&requested);
    for (int64_t deadline = wg_now() + limit, left; (left = deadline - wg_now()) > 0;) {
        uint32_t done = WG_LOAD(served);
        if (!WG_LOAD(running) || ((int32_t)(done - request) >= 0 && !WG_LOAD(stopping)))
            break;
        futex_wait(&served, done, left);
    }
    errno = saved;
}

void wg_cuda_flush(void) { request_flush(2 * WG_SECOND); }

void wg_stop_flushing(void) {
    WG_STORE(stopping, true);
    request_flush(10 * WG_SECOND);
}

// Registered after CUPTI's own exit handlers, so it runs while CUPTI still works.
static void flush_at_exit(void) {
    wg_stop_flushing();
    WG_STORE(wg_flush_after_waits, true); // for the destructors that are still to come
}

bool wg_start_flushing(void) {
    // The thread must take none of the program's signals.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    running = true;
    int error = pthread_create(&thread, NULL, flush_periodically, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        running = false;
        wg_write_text(WG_RECORD_PROBLEM, WG_PROBLEM_CUPTI_FAILED, "no thread could be started to collect its records");
        return false;
    }
    pthread_detach(thread);
    atexit(flush_at_exit);
    return true;
}
