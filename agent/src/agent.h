// The agent runs inside the traced program. It hooks, stamps and copies; the recorder does the rest.
#pragma once

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#include "ring.h"

#pragma GCC visibility push(hidden)

#define WG_EXPORT __attribute__((visibility("default")))
#define WG_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define WG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WG_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define WG_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define WG_ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_RELAXED)

static const int64_t WG_MILLISECOND = 1000000, WG_SECOND = 1000000000;

static inline int64_t wg_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * WG_SECOND + now.tv_nsec;
}

// The clock of the whole trace.
static inline int64_t wg_now(void) { return wg_clock(CLOCK_BOOTTIME); }

// session.c: joining the recorder.

struct wg_session {
    char variable[192]; // WARPGLASS_SESSION=...
    const char *agent_path;
    int pid; // of the attached process; a vfork child shares this memory and has another
    bool all_calls;
    bool children;
};
extern struct wg_session wg_session;

// Any hook may run before our constructor, so each attaches first. Returns whether we record.
bool wg_attach(void);
bool wg_recorder_gone(void);

// ring.c: writing records.

struct wg_ring {
    struct wg_control *control; // NULL while nothing is recorded
    char *data;
    uint64_t capacity; // kept here, because the program can scribble on the control block
};
extern struct wg_ring wg_ring;

struct wg_thread {
    int32_t id; // 0 until the thread is introduced, and again after it lost records
    bool lost;
    bool in_agent; // the agent's own GPU calls are not the program's
};
extern WG_THREAD_LOCAL struct wg_thread wg_thread;

void wg_open_ring(struct wg_control *control, uint64_t capacity);
bool wg_recording(void);
void wg_sleep(int64_t ns);
bool wg_introduce_thread(void);
bool wg_wait_for_room(struct wg_control *control, size_t size);

static inline void wg_write_header(void *record, uint64_t size, uint64_t type, uint64_t thread) {
    WG_STORE(*(uint64_t *)record, size | type << 16 | thread << 32);
}

// Reserves a zeroed record of at most WG_MAX_RECORD bytes, or returns NULL if it must be dropped.
static inline void *wg_begin(size_t size) {
    struct wg_control *control = WG_LOAD(wg_ring.control);
    if (!control || (!wg_thread.id && !wg_introduce_thread()))
        return NULL;
    size = (size + 7) & ~(size_t)7;
    uint64_t head = WG_LOAD(control->head);
    for (;;) {
        if ((int64_t)(head + size - WG_LOAD(control->tail)) > (int64_t)wg_ring.capacity) {
            if (!wg_wait_for_room(control, size))
                return NULL;
            head = WG_LOAD(control->head);
        } else if (__atomic_compare_exchange_n(&control->head, &head, head + size, true, __ATOMIC_RELAXED,
                                               __ATOMIC_RELAXED)) {
            break;
        }
    }
    char *record = wg_ring.data + (head & (wg_ring.capacity - 8));
    // The recorder's core owns the lines ahead, and the next atomic would wait for them.
    __builtin_prefetch(record + 512, 1);
    wg_write_header(record, size, WG_RECORD_BUSY, 0);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return record;
}

static inline void wg_commit(void *record, enum wg_record type) {
    wg_write_header(record, ((struct wg_header *)record)->size, type, (uint32_t)wg_thread.id);
}

// Each returns whether the record was written. Bytes that do not fit in one record are cut.
bool wg_write(enum wg_record type, const void *fixed, size_t fixed_size, const void *bytes, size_t size);
bool wg_write_event(enum wg_record type, uint64_t key, const void *bytes, size_t size);
bool wg_write_text(enum wg_record type, uint64_t key, const char *text);
void wg_write_code(uint64_t key, const void *code, size_t size);

// cache.c: remembers what the recorder has been told. It may forget, and a miss returns 0.

uint32_t wg_cache_get(uint64_t key, uint64_t context);
void wg_cache_put(uint64_t key, uint64_t context, uint32_t value);

// symbols.c: finding the functions that we stand in front of.

void *wg_dlsym(void *handle, const char *name);
// The path of the first loaded library whose file name starts with prefix, or NULL.
const char *wg_loaded_path(const char *prefix);
// A symbol of that library, or NULL.
void *wg_loaded_symbol(const char *prefix, const char *name);

// exits.c and children.c look up their functions early: dlsym is not safe in a signal handler.

void wg_watch_exits(void);
void wg_watch_children(void);

// cuda_flush.c and cupti.c: what the rest of the agent needs of NVIDIA tracing.

// Gets finished GPU work into the ring before the process goes. Safe in a signal handler.
void wg_cuda_flush(void);
void wg_cuda_forked(void);
bool wg_cuda_ran_untraced(void);
void *wg_cupti_symbol(void *handle, const char *name);

#pragma GCC visibility pop
