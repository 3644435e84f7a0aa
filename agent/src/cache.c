// A fixed, lock-free cache. Each slot is one word: 32 bits of the key's hash, then the value.
#include "agent.h"

enum { SET_BITS = 14, WAYS = 4 };
static uint64_t slots[1 << SET_BITS][WAYS];

static uint64_t hash(uint64_t key, uint64_t context) { return wg_mix(wg_mix(key) + wg_mix(~context)); }

uint32_t wg_cache_get(uint64_t key, uint64_t context) {
    uint64_t h = hash(key, context), *set = slots[h % WG_COUNT(slots)];
    for (int way = 0; way < WAYS; way++) {
        uint64_t slot = WG_LOAD(set[way]);
        if (slot >> 32 == h >> 32)
            return (uint32_t)slot;
    }
    return 0;
}

void wg_cache_put(uint64_t key, uint64_t context, uint32_t value) {
    uint64_t h = hash(key, context), *set = slots[h % WG_COUNT(slots)];
    for (int way = WAYS - 1; way > 0; way--)
        WG_STORE(set[way], WG_LOAD(set[way - 1]));
    WG_STORE(set[0], h >> 32 << 32 | value);
}
