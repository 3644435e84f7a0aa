// Symbol look-up. We stand in front of dlsym, because most profilers reach CUPTI through it.
#include "agent.h"

#include <dlfcn.h>
#include <link.h>

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

typedef void *dlsym_function(void *, const char *);

static dlsym_function *libc_dlsym(void) {
    static dlsym_function *found;
    if (!WG_LOAD(found))
        WG_STORE(found, (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC));
    return found;
}

// Not a tail call: RTLD_NEXT means after the library that the return address is in.
__attribute__((disable_tail_calls, noinline)) void *wg_dlsym(void *handle, const char *name) {
    void *symbol = libc_dlsym()(handle, name);
    if (!symbol)
        dlerror(); // the program must not find our failure
    return symbol;
}

WG_EXPORT void *dlsym(void *handle, const char *name) {
    static dlsym_function *next;
    if (!WG_LOAD(next))
        WG_STORE(next, (dlsym_function *)wg_dlsym(RTLD_NEXT, "dlsym"));
    // No strncmp: a sanitizer calls us to find that very function.
    if (name[0] == 'c' && name[1] == 'u' && name[2] == 'p' && name[3] == 't' && name[4] == 'i') {
        if (handle != RTLD_NEXT) {
            void *symbol = wg_cupti_symbol(handle, name);
            if (symbol)
                return symbol;
        }
    }
    // A tail call keeps the caller's return address, and with it the meaning of its handle.
    __attribute__((musttail)) return next(handle, name);
}

struct search {
    const char *prefix, *path;
};

static int match_prefix(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : library->dlpi_name, search->prefix, strlen(search->prefix)) != 0)
        return 0;
    search->path = library->dlpi_name;
    return 1;
}

const char *wg_loaded_path(const char *prefix) {
    struct search search = {.prefix = prefix};
    dl_iterate_phdr(match_prefix, &search);
    return search.path;
}

void *wg_loaded_symbol(const char *prefix, const char *name) {
    const char *path = wg_loaded_path(prefix);
    // The reference is kept, so that the symbol stays valid.
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return library ? wg_dlsym(library, name) : NULL;
}
