// The host's stack at a call. Its frames are sent the first time that they occur, and named by their hash after that.
#include "agent.h"

#include <errno.h>

enum { MAX_NATIVE = 128, MAX_PYTHON = 192 };

void wg_write_stack(void) {
    int saved = errno;
    uint64_t words[MAX_NATIVE + MAX_PYTHON * sizeof(struct wg_python_frame) / 8];
    uint64_t unloads = wg_unloads();
    struct wg_frames frames = {.key = wg_mix(unloads), .native_count = wg_native_frames(words, MAX_NATIVE, unloads)};
    frames.python_count = wg_python_frames((struct wg_python_frame *)&words[frames.native_count], MAX_PYTHON);
    size_t count = frames.native_count + frames.python_count * sizeof(struct wg_python_frame) / 8;
    for (size_t i = 0; i < count; i++)
        frames.key = wg_mix(frames.key ^ words[i]) + i;

    bool sent = wg_cache_get(frames.key, wg_sent_context());
    if (!sent && (sent = wg_write(WG_RECORD_FRAMES, &frames, sizeof frames, words, count * sizeof *words)))
        wg_cache_put(frames.key, wg_sent_context(), 1);
    if (sent)
        wg_write(WG_RECORD_STACK, &(struct wg_event){.key = frames.key}, sizeof(struct wg_event), NULL, 0);
    errno = saved;
}
