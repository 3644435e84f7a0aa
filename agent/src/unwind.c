// Walks the calling thread's stack by its unwind tables, so it needs no frame pointers.
//
// The C library's backtrace interprets the tables for every frame, at about a microsecond each. We do
// that once for each return address, and keep the outcome as one word. No read leaves the thread's stack.
#include "agent.h"

#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "unwind_tables.h"

// A rule as a cache value. Both offsets count words.
enum { OFFSET_BITS = 14, OFFSET_MASK = (1 << OFFSET_BITS) - 1, FROM_FRAME_POINTER = 1 << 30, LAST_FRAME = 1 << 29, MAX_FRAME = 1 << 15 };
static const uint32_t REALIGNED = 1u << 31;

static uint32_t pack(struct wg_unwind_rule rule) {
    if (!rule.usable || rule.frame_size <= 0 || rule.frame_size / 8 >= MAX_FRAME || rule.frame_pointer_depth / 8 > OFFSET_MASK)
        return LAST_FRAME;
    return (rule.realigned ? REALIGNED : 0) | (rule.from_frame_pointer ? FROM_FRAME_POINTER : 0) | rule.frame_size / 8 << OFFSET_BITS | rule.frame_pointer_depth / 8;
}

static int read_unloads(struct dl_phdr_info *object, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = object->dlpi_subs;
    return 1;
}

uint64_t wg_unloads(void) {
    uint64_t count = 0;
    dl_iterate_phdr(read_unloads, &count);
    return count;
}

struct search {
    uintptr_t address;
    uint32_t rule;
};

static void send_object(const struct dl_phdr_info *object, struct wg_host_code code) {
    uint64_t key = wg_mix(code.start) ^ code.end ^ wg_mix((uintptr_t)object->dlpi_name + (object->dlpi_subs << 48));
    if (wg_cache_get(key, wg_sent_context()))
        return;
    // The loader gives the program itself no name, and others the one that they were opened by.
    char real[PATH_MAX];
    const char *path = realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", real) ? real : object->dlpi_name;
    if (wg_write(WG_RECORD_HOST_CODE, &code, sizeof code, path, strlen(path)))
        wg_cache_put(key, wg_sent_context(), 1);
}

static int find_rule(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    struct wg_host_code code = {.bias = object->dlpi_addr};
    const uint8_t *index = NULL;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            index = (const uint8_t *)start;
        if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz)
            code.start = start, code.end = start + segment->p_memsz;
    }
    if (!code.end)
        return 0;
    if ((uintptr_t)find_rule - code.start >= code.end - code.start) // our own frames stay nameless, and so are left out
        send_object(object, code);
    if (index)
        search->rule = pack(wg_unwind_rule_at(index, search->address));
    return 1;
}

static uint32_t rule_at(uintptr_t address, uint64_t unloads) {
    // A forked child looks again, so that its own recording learns of each library.
    uint64_t context = (unloads << 32 | wg_session.pid) << WG_CACHE_BITS | WG_CACHE_RULE;
    struct search search = {address, wg_cache_get(address, context)};
    if (!search.rule) {
        search.rule = LAST_FRAME;
        dl_iterate_phdr(find_rule, &search);
        wg_cache_put(address, context, search.rule);
    }
    return search.rule;
}

// Returns 0 on a stack that the program made itself, whose end is unknown.
static uintptr_t stack_end(uintptr_t inside) {
    static WG_THREAD_LOCAL uintptr_t low, high;
    pthread_attr_t attributes;
    if (!high && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        size_t size;
        pthread_attr_getstack(&attributes, (void **)&low, &size);
        high = low + size;
        pthread_attr_destroy(&attributes);
    }
    return inside >= low && inside < high ? high : 0;
}

__attribute__((noinline)) size_t wg_native_frames(uint64_t *addresses, size_t limit, uint64_t unloads) {
    // We have a frame pointer, so our caller's registers are known without a table.
    uintptr_t frame_pointer = *(uintptr_t *)__builtin_frame_address(0), address = (uintptr_t)__builtin_return_address(0);
    uintptr_t stack = (uintptr_t)__builtin_dwarf_cfa(), end = stack_end(stack);
    size_t count = 0;
    while (address && count < limit) {
        addresses[count++] = address;
        // A return address may be the first of the next function.
        uint32_t rule = rule_at(address - 1, unloads);
        uintptr_t size = 8 * (rule >> OFFSET_BITS & (MAX_FRAME - 1));
        uintptr_t frame = (rule & FROM_FRAME_POINTER ? frame_pointer : stack) + size;
        uintptr_t saved = frame - 8 * (rule & OFFSET_MASK);
        if (rule & REALIGNED) {
            if (frame_pointer < stack + size || frame_pointer + 8 > end || frame_pointer > end)
                break;
            frame = *(uintptr_t *)(frame_pointer - size);
            saved = frame_pointer;
        }
        if (rule & LAST_FRAME || frame <= stack || frame > end || frame % 8 || saved < stack)
            break;
        if (saved != frame)
            frame_pointer = *(uintptr_t *)saved;
#ifdef __x86_64__
        address = *(uintptr_t *)(frame - 8);
#else
        address = *(uintptr_t *)(saved + 8) & (((uintptr_t)1 << 48) - 1); // without its authentication code
#endif
        stack = frame;
    }
    return count;
}
