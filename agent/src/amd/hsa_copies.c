// Copies by the DMA engines, which pass through no queue of the program's.
#include "amd.h"

// No packet can follow a copy, so the runtime's own thread passes its completion on to the program.
static bool on_done(int64_t value, void *data) {
    (void)value;
    uint64_t their_signal = ((struct wg_work *)data)->their_signal;
    wg_finish_work(data, true);
    wg_hsa.signal_subtract_screlease(their_signal, 1);
    return false;
}

// Swaps the signal for ours, if the copy can be timed.
static struct wg_work *before(uint64_t *signal) {
    struct wg_work *work = *signal ? wg_new_work(true, 0, *signal) : NULL;
    if (work)
        *signal = work->signal;
    return work;
}

static int after(struct wg_work *work, int status, uint64_t bytes, int32_t from, int32_t to) {
    if (work && status != HSA_STATUS_SUCCESS) {
        wg_finish_work(work, false);
    } else if (work) {
        struct wg_amd_copy copy = {.time = wg_now(), .work = work->id, .origin = wg_amd_origin(0), .bytes = bytes, .from = from, .to = to};
        wg_write(WG_RECORD_AMD_COPY, &copy, sizeof copy, NULL, 0);
        if (wg_hsa.amd_signal_async_handler(work->signal, HSA_SIGNAL_CONDITION_LT, 1, on_done, work) != HSA_STATUS_SUCCESS) {
            while (wg_hsa.signal_load_scacquire(work->signal) > 0)
                wg_sleep(WG_MILLISECOND / 10);
            on_done(0, work);
        }
    }
    return status;
}

static int copy(void *to, uint64_t to_agent, void *from, uint64_t from_agent, size_t size, uint32_t waits, void *awaited, uint64_t signal) {
    struct wg_work *work = size ? before(&signal) : NULL;
    int status = wg_hsa.amd_memory_async_copy(to, to_agent, from, from_agent, size, waits, awaited, signal);
    return after(work, status, size, wg_hsa_device(from_agent), wg_hsa_device(to_agent));
}

static int copy_on_engine(void *to, uint64_t to_agent, void *from, uint64_t from_agent, size_t size, uint32_t waits, void *awaited,
                          uint64_t signal, int engine, bool force) {
    struct wg_work *work = size ? before(&signal) : NULL;
    int status = wg_hsa.amd_memory_async_copy_on_engine(to, to_agent, from, from_agent, size, waits, awaited, signal, engine, force);
    return after(work, status, size, wg_hsa_device(from_agent), wg_hsa_device(to_agent));
}

static int copy_rectangle(void *to, void *to_offset, void *from, void *from_offset, const uint32_t *extent, uint64_t agent,
                          int direction, uint32_t waits, void *awaited, uint64_t signal) {
    uint64_t size = extent ? (uint64_t)extent[0] * extent[1] * extent[2] : 0;
    struct wg_work *work = size ? before(&signal) : NULL;
    int status = wg_hsa.amd_memory_async_copy_rect(to, to_offset, from, from_offset, extent, agent, direction, waits, awaited, signal);
    int32_t device = wg_hsa_device(agent);
    return after(work, status, size, direction == hsaHostToDevice ? -1 : device, direction == hsaDeviceToHost ? -1 : device);
}

static int keep_profiling(bool enabled) { return (void)enabled, wg_hsa.amd_profiling_async_copy_enable(true); }

void wg_watch_copies(void) {
    keep_profiling(true);
    WG_HSA_REPLACE(amd_memory_async_copy, copy);
    WG_HSA_REPLACE(amd_memory_async_copy_on_engine, copy_on_engine);
    WG_HSA_REPLACE(amd_memory_async_copy_rect, copy_rectangle);
    WG_HSA_REPLACE(amd_profiling_async_copy_enable, keep_profiling);
}
