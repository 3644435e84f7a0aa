// Code objects, as executables are frozen and destroyed.
#include "amd.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static struct hsa_ven_amd_loader_1_01_pfn_t loader;

static int each_code_object(uint64_t executable, int (*visit)(uint64_t, uint64_t, void *)) {
    int (*iterate)(uint64_t, int (*)(uint64_t, uint64_t, void *), void *) = loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects;
    return iterate(executable, visit, NULL);
}

// The loader writes as many bytes as the attribute has, so the rest of the answer stays zero.
static uint64_t ask(uint64_t object, int attribute, void *buffer) {
    int (*get_info)(uint64_t, int, void *) = loader.hsa_ven_amd_loader_loaded_code_object_get_info;
    uint64_t answer = 0;
    get_info(object, attribute, buffer ? buffer : &answer);
    return answer;
}

static void write_bytes(uint64_t object) {
    if (ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE, NULL) == HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY) {
        wg_write_code(object, (void *)ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE, NULL),
                      ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE, NULL));
        return;
    }
    int fd = ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_FILE, NULL);
    struct stat file;
    void *bytes = fstat(fd, &file) == 0 ? mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return wg_hsa_problem("a code object's bytes could not be read");
    wg_write_code(object, bytes, file.st_size);
    munmap(bytes, file.st_size);
}

static int on_load(uint64_t executable, uint64_t object, void *unused) {
    (void)executable, (void)unused;
    struct wg_placement placement = {
        .base = ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, NULL),
        .size = ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE, NULL),
        .delta = ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA, NULL),
        .device = wg_hsa_device(ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT, NULL)),
    };
    size_t length = ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH, NULL);
    char *uri = calloc(1, length + 1);
    if (uri)
        ask(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI, uri);
    wg_write(WG_RECORD_PLACEMENT, &placement, sizeof placement, uri, uri ? length : 0);
    free(uri);
    write_bytes(object);
    return HSA_STATUS_SUCCESS;
}

static int on_unload(uint64_t executable, uint64_t object, void *unused) {
    (void)executable, (void)unused;
    wg_write_event(WG_RECORD_UNLOAD, object, NULL, 0);
    return HSA_STATUS_SUCCESS;
}

static int freeze(uint64_t executable, const char *options) {
    int status = wg_hsa.executable_freeze(executable, options);
    if (status == HSA_STATUS_SUCCESS)
        each_code_object(executable, on_load);
    return status;
}

static int destroy(uint64_t executable) {
    each_code_object(executable, on_unload);
    return wg_hsa.executable_destroy(executable);
}

void wg_watch_code(void) {
    if (wg_hsa.system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader) != HSA_STATUS_SUCCESS)
        return wg_hsa_problem("HSA has no loader extension, so its kernels have no names");
    WG_HSA_REPLACE(executable_freeze, freeze);
    WG_HSA_REPLACE(executable_destroy, destroy);
}
