// Symbol look-up. We stand in front of dlsym, because profilers reach CUPTI through it, and Python HIP.
#include "agent.h"

#include <dlfcn.h>
#include <link.h>

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

typedef void *dlsym_function(void *, const char *);

#pragma weak dlvsym

// musl has no dlvsym, so its dlsym is taken from its symbol table.
static dlsym_function *musl_dlsym(void) {
    Dl_info libc;
    dladdr(dlerror, &libc);
    const char *base = libc.dli_fbase, *names = NULL;
    const ElfW(Ehdr) *header = libc.dli_fbase;
    const ElfW(Phdr) *segment = (const void *)(base + header->e_phoff);
    const ElfW(Sym) *symbol = NULL;
    while (segment->p_type != PT_DYNAMIC)
        segment++;
    for (const ElfW(Dyn) *entry = (const void *)(base + segment->p_vaddr); entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            symbol = (const void *)(base + entry->d_un.d_ptr);
        if (entry->d_tag == DT_STRTAB)
            names = base + entry->d_un.d_ptr;
    }
    while (strcmp(names + symbol->st_name, "dlsym") != 0)
        symbol++;
    return (dlsym_function *)(base + symbol->st_value);
}

static dlsym_function *libc_dlsym(void) {
    static dlsym_function *found;
    if (!WG_LOAD(found))
        WG_STORE(found, dlvsym ? (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC) : musl_dlsym());
    return found;
}

// Not a tail call: RTLD_NEXT means after the library that the return address is in.
__attribute__((disable_tail_calls, noinline)) void *wg_dlsym(void *handle, const char *name) {
    void *symbol = libc_dlsym()(handle, name);
    if (!symbol)
        dlerror(); // the program must not find our failure
    return symbol;
}

// No strncmp: a sanitizer calls dlsym to find that very function.
static bool starts_with(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return !*prefix;
}

static bool is_ours(void *symbol) {
    Dl_info found, self;
    return dladdr(symbol, &found) && dladdr(&wg_session, &self) && found.dli_fbase == self.dli_fbase;
}

WG_EXPORT void *dlsym(void *handle, const char *name) {
    static dlsym_function *next;
    if (!WG_LOAD(next))
        WG_STORE(next, (dlsym_function *)wg_dlsym(RTLD_NEXT, "dlsym"));
    bool cupti = starts_with(name, "cupti"), roctx = starts_with(name, "roctx");
    void *found = handle != RTLD_NEXT && (cupti || roctx || starts_with(name, "hip")) ? wg_dlsym(handle, name) : NULL;
    if (found && is_ours(found)) {
        // A program that probes for a library must not find us in its place.
        if (wg_linked_symbol(cupti ? "libcupti" : roctx ? "libroctx" : "libamdhip64", name, __builtin_return_address(0)))
            return found;
        name = "(a library that is not loaded)";
    } else if (found && handle != RTLD_DEFAULT) {
        return cupti ? wg_cupti_symbol(name, found) : wg_amd_symbol(name, found);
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

void wg_keep_loaded(void *function) {
    Dl_info library;
    if (dladdr(function, &library) && !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
        dlerror();
}

// The library is often local to a Python module, where RTLD_NEXT does not look.
void *wg_linked_symbol(const char *prefix, const char *name, void *caller) {
    void *function = wg_dlsym(RTLD_NEXT, name);
    Dl_info info;
    void *handle = !function && dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (handle) {
        function = wg_dlsym(handle, name);
        dlclose(handle);
    }
    dlerror();
    return function && !is_ours(function) ? function : wg_loaded_symbol(prefix, name);
}

static int write_library(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    wg_write_text(WG_RECORD_LIBRARY, 0, library->dlpi_name);
    return 0;
}

void wg_write_libraries(void) { dl_iterate_phdr(write_library, NULL); }
