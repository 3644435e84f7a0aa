// The least that any CUPTI tracer costs: kernel, copy and fill records, thrown away.
#include <cupti.h>
#include <stdlib.h>

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(*size = 1 << 20);
    *max_records = 0;
}

static void on_return(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream, (void)size, (void)used;
    free(buffer);
}

int InitializeInjection(void) {
    if (cuptiActivityRegisterCallbacks(on_request, on_return) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort();
    return 1;
}
