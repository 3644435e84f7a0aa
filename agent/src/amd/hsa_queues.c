// Kernel dispatches. Every queue is made as an intercept queue, whose packets pass through us.
#include "amd.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct hsa_kernel_dispatch_packet_t packet; // every kind of packet has its size, header and signal

struct queue {
    void *handle;
    uint64_t agent;
    int32_t device;
    packet *scratch; // the runtime holds the queue's lock while we use it
    size_t scratch_size;
    // Streams share queues, and whoever rings a doorbell submits every packet that is ready. So a packet's
    // origin is noted when its place is reserved.
    struct reservation {
        uint64_t index; // plus one
        struct wg_amd_origin origin;
    } *reservations;
    size_t reservation_mask;
    struct queue *next;
};

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
// Entries are used again and never freed, so launches search the list without the lock.
static struct queue *queues;

static struct queue *find_queue(void *handle) {
    struct queue *queue = WG_LOAD(queues);
    while (queue && WG_LOAD(queue->handle) != handle)
        queue = queue->next;
    return queue;
}

struct wg_amd_origin wg_amd_origin(uint64_t queue) {
    struct wg_amd_origin origin = wg_amd_call;
    if (wg_thread.id || wg_introduce_thread())
        origin.thread = wg_thread.id;
    if (!origin.stream)
        origin.stream = wg_fold_handle(queue);
    return origin;
}

static uint64_t note_reservation(void *handle, uint64_t first, uint64_t count) {
    struct queue *queue = find_queue(handle);
    struct wg_amd_origin origin = wg_amd_origin((uintptr_t)handle);
    for (uint64_t i = 0; queue && i < count && i <= queue->reservation_mask; i++)
        queue->reservations[(first + i) & queue->reservation_mask] = (struct reservation){first + i + 1, origin};
    return first;
}

#define RESERVE(order)                                                                    \
    static uint64_t reserve_##order(void *queue, uint64_t count) {                        \
        return note_reservation(queue, wg_hsa.queue_add_write_index_##order(queue, count), count); \
    }
RESERVE(scacq_screl)
RESERVE(scacquire)
RESERVE(relaxed)
RESERVE(screlease)

static struct wg_amd_origin origin_of(const struct queue *queue, uint64_t index) {
    struct reservation *reservation = &queue->reservations[index & queue->reservation_mask];
    return reservation->index == index + 1 ? reservation->origin : wg_amd_origin((uintptr_t)queue->handle);
}

static void write_dispatch(const struct queue *queue, uint64_t index, const packet *p, const struct wg_work *work) {
    struct wg_amd_dispatch dispatch = {
        .time = wg_now(),
        .work = work->id,
        .origin = origin_of(queue, index),
        .kernel_object = p->kernel_object,
        .device = queue->device,
        .items = {p->grid_size_x, p->grid_size_y, p->grid_size_z},
        .workgroup = {p->workgroup_size_x, p->workgroup_size_y, p->workgroup_size_z},
        .group_bytes = p->group_segment_size,
        .private_bytes = p->private_segment_size,
    };
    wg_write(WG_RECORD_AMD_DISPATCH, &dispatch, sizeof dispatch, NULL, 0);
}

// The writer may be called only once, so the packets are gathered first.
static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data, wg_packet_writer *writer) {
    struct queue *queue = data;
    if (queue->scratch_size < 2 * count) {
        free(queue->scratch);
        queue->scratch = malloc(2 * count * sizeof(packet));
        queue->scratch_size = queue->scratch ? 2 * count : 0;
    }
    if (!queue->scratch)
        return writer(packets, count);
    packet *out = queue->scratch;
    for (uint64_t i = 0; i < count; i++) {
        packet *p = out++;
        *p = ((const packet *)packets)[i];
        uint64_t their_signal = p->completion_signal;
        if ((p->header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) {
            if (their_signal)
                wg_signal_reused(their_signal);
            continue;
        }
        struct wg_work *work = wg_new_work(false, queue->agent, their_signal);
        if (!work)
            continue;
        p->completion_signal = work->signal;
        write_dispatch(queue, index + i, p, work);
        wg_dispatched(work);
        // The GPU itself completes the program's signal, in order and with the same fence, so no host thread is waited for.
        if (their_signal) {
            uint16_t release = p->header & 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
            memset(out, 0, sizeof *out);
            out->header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER | release;
            out++->completion_signal = their_signal;
        }
    }
    writer(queue->scratch, out - queue->scratch);
}

static void remove_queue(struct queue *queue) {
    WG_STORE(queue->handle, NULL);
    free(queue->reservations);
}

static struct queue *add_queue(void *handle, uint64_t agent, uint32_t size) {
    // The size is a power of two. Threads that wait for room hold places beyond it.
    size_t places = 2 * (size_t)size > 1024 ? 2 * (size_t)size : 1024;
    pthread_mutex_lock(&queues_lock);
    struct queue *queue = find_queue(handle); // left over from a runtime that was shut down
    if (queue)
        remove_queue(queue);
    queue = find_queue(NULL);
    if (!queue && (queue = calloc(1, sizeof *queue))) {
        queue->next = queues;
        WG_STORE(queues, queue);
    }
    if (queue && (queue->reservations = calloc(places, sizeof *queue->reservations))) {
        queue->reservation_mask = places - 1;
        queue->agent = agent;
        queue->device = wg_hsa_device(agent);
        WG_STORE(queue->handle, handle);
    } else {
        queue = NULL;
    }
    pthread_mutex_unlock(&queues_lock);
    return queue;
}

// Tools that come after us make their intercept queues through here too.
static int create_intercept(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data, uint32_t private_size,
                            uint32_t group_size, void **handle) {
    int status = wg_hsa.amd_queue_intercept_create(agent, size, type, callback, data, private_size, group_size, handle);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    struct queue *queue = add_queue(*handle, agent, size);
    if (!queue || wg_hsa.amd_profiling_set_profiler_enabled(*handle, 1) != HSA_STATUS_SUCCESS ||
        wg_hsa.amd_queue_intercept_register(*handle, on_packets, queue) != HSA_STATUS_SUCCESS)
        wg_hsa_problem("a queue could not be intercepted");
    return status;
}

static int create(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data, uint32_t private_size,
                  uint32_t group_size, void **handle) {
    if (WG_LOAD(wg_ring.control) && handle && wg_hsa_device(agent) >= 0 &&
        create_intercept(agent, size, type, callback, data, private_size, group_size, handle) == HSA_STATUS_SUCCESS)
        return HSA_STATUS_SUCCESS;
    int status = wg_hsa.queue_create(agent, size, type, callback, data, private_size, group_size, handle);
    if (status == HSA_STATUS_SUCCESS && wg_hsa_device(agent) >= 0)
        wg_hsa_problem("a queue could not be intercepted");
    return status;
}

static int destroy(void *handle) {
    pthread_mutex_lock(&queues_lock);
    struct queue *queue = handle ? find_queue(handle) : NULL;
    int status = wg_hsa.queue_destroy(handle);
    if (queue)
        remove_queue(queue);
    pthread_mutex_unlock(&queues_lock);
    return status;
}

// Without profiling, a signal's times are garbage.
static int keep_profiling(void *queue, int enabled) { return (void)enabled, wg_hsa.amd_profiling_set_profiler_enabled(queue, 1); }

void wg_watch_queues(void) {
    WG_HSA_REPLACE(queue_create, create);
    WG_HSA_REPLACE(queue_destroy, destroy);
    WG_HSA_REPLACE(amd_queue_intercept_create, create_intercept);
    WG_HSA_REPLACE(amd_profiling_set_profiler_enabled, keep_profiling);
    WG_HSA_REPLACE(queue_add_write_index_scacq_screl, reserve_scacq_screl);
    WG_HSA_REPLACE(queue_add_write_index_scacquire, reserve_scacquire);
    WG_HSA_REPLACE(queue_add_write_index_relaxed, reserve_relaxed);
    WG_HSA_REPLACE(queue_add_write_index_screlease, reserve_screlease);
}
