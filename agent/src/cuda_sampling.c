// Continuous sampling of where each multiprocessor's warps are, and why they wait. It runs beside the
// timeline, and if it cannot be had, the timeline goes on alone.
#include "cuda.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    PERIOD = 15, // 2^15 cycles between two samples of one multiprocessor
    HARDWARE_BUFFER = 128 << 20,
    BATCH = 4096, // instructions
    MAX_REASONS = 128,
    REASON_NAME_SIZE = 128,
};

#define TRY(name, parameters) \
    wg_cupti_check(WG_PROBLEM_NO_SAMPLES, "cupti" #name, wg_cupti.name ? wg_cupti.name(parameters) : CUPTI_ERROR_NOT_SUPPORTED)
#define PARAMETERS(type, ...) (&(struct CUpti_##type##Params){.size = sizeof(struct CUpti_##type##Params), __VA_ARGS__})

struct batch {
    struct CUpti_PCSamplingData data;
    struct CUpti_PCSamplingPCData instructions[BATCH];
    uint64_t counts[][BATCH]; // a reason and its count each
};

static struct sampler {
    void *context;
    struct batch *batch; // CUPTI also leaves the last samples here when it stops
    struct sampler *next;
} *samplers;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

// A driver's callback may hold a lock that the collecting thread is waiting for, so none waits for long.
static bool take_lock(void) {
    int64_t deadline = wg_clock(CLOCK_REALTIME) + WG_SECOND;
    return wg_session.sample && pthread_mutex_timedlock(&lock, &(struct timespec){deadline / WG_SECOND, deadline % WG_SECOND}) == 0;
}

// Chooses the reasons that together make up all samples. The others count some of those again.
static size_t choose_reasons(void *context, uint32_t chosen[MAX_REASONS]) {
    size_t count = 0, kept = 0;
    if (!TRY(PCSamplingGetNumStallReasons, PARAMETERS(PCSamplingGetNumStallReasons, .ctx = context, .numStallReasons = &count)))
        return 0;
    count = count < MAX_REASONS ? count : MAX_REASONS;
    static char text[MAX_REASONS][REASON_NAME_SIZE];
    char *names[MAX_REASONS];
    for (size_t i = 0; i < count; i++)
        names[i] = text[i];
    if (!TRY(PCSamplingGetStallReasons,
             PARAMETERS(PCSamplingGetStallReasons, .ctx = context, .numStallReasons = count, .stallReasonIndex = chosen, .stallReasons = names)))
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (strstr(names[i], "issue_stalled") && !strstr(names[i], "not_issued")) {
            wg_write_text(WG_RECORD_CUDA_STALL, chosen[i], names[i]);
            chosen[kept++] = chosen[i];
        }
    }
    return kept;
}

static struct batch *configure(void *context) {
    uint32_t reasons[MAX_REASONS];
    size_t count = choose_reasons(context, reasons);
    struct batch *batch = count ? calloc(1, sizeof *batch + count * sizeof *batch->counts) : NULL;
    if (!batch)
        return NULL;
    batch->data = (struct CUpti_PCSamplingData){.size = sizeof batch->data, .collectNumPcs = BATCH, .pPcData = batch->instructions};
    for (size_t i = 0; i < BATCH; i++)
        batch->instructions[i] = (struct CUpti_PCSamplingPCData){.size = sizeof *batch->instructions, .stallReason = (uint64_t *)batch->counts + i * count};
    struct CUpti_PCSamplingConfigurationInfo settings[] = {
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE, .data = {CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, .data = {PERIOD}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE, .data = {HARDWARE_BUFFER}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON, .data = {count, (uintptr_t)reasons}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER, .data = {(uintptr_t)&batch->data}},
    };
    if (TRY(PCSamplingSetConfigurationAttribute,
            PARAMETERS(PCSamplingConfigurationInfo, .ctx = context, .numAttributes = WG_COUNT(settings), .pPCSamplingConfigurationInfo = settings)))
        return batch;
    free(batch);
    return NULL;
}

void wg_start_sampling(void *context) {
    if (!take_lock())
        return;
    wg_thread.in_agent = true;
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (sampler && TRY(PCSamplingEnable, PARAMETERS(PCSamplingEnable, .ctx = context))) {
        *sampler = (struct sampler){context, configure(context), samplers};
        if (sampler->batch)
            samplers = sampler;
        else
            wg_cupti.PCSamplingDisable(PARAMETERS(PCSamplingDisable, .ctx = context));
    }
    if (samplers != sampler)
        free(sampler);
    wg_thread.in_agent = false;
    pthread_mutex_unlock(&lock);
}

void wg_identify_sampled_code(const struct CUpti_ModuleResourceData *module) {
    struct CUpti_GetCubinCrcParams *checksum = PARAMETERS(GetCubinCrc, .cubin = module->pCubin, .cubinSize = module->cubinSize);
    if (wg_session.sample && TRY(GetCubinCrc, checksum))
        wg_write(WG_RECORD_CUDA_CHECKSUM, &(struct wg_link){.from = checksum->cubinCrc, .to = module->moduleId}, sizeof(struct wg_link), NULL, 0);
}

static void send(struct batch *batch) {
    for (struct CUpti_PCSamplingPCData *at = batch->instructions; at < batch->instructions + batch->data.totalNumPcs; at++) {
        struct wg_cuda_samples samples = {.checksum = at->cubinCrc, .name = (uintptr_t)at->functionName, .offset = at->pcOffset};
        wg_send_cuda_name(at->functionName);
        wg_write(WG_RECORD_CUDA_SAMPLES, &samples, sizeof samples, at->stallReason, at->stallReasonCount * sizeof(uint64_t));
    }
    if (batch->data.hardwareBufferFull || batch->data.droppedSamples > batch->data.totalSamples / 100)
        wg_write_event(WG_RECORD_PROBLEM, WG_PROBLEM_LOST_SAMPLES, NULL, 0);
    batch->data.totalNumPcs = batch->data.droppedSamples = batch->data.hardwareBufferFull = 0;
}

static void collect(struct sampler *sampler) {
    struct CUpti_PCSamplingData *data = &sampler->batch->data;
    int result;
    do {
        result = wg_cupti.PCSamplingGetData(PARAMETERS(PCSamplingGetData, .ctx = sampler->context, .pcSamplingData = data));
        send(sampler->batch);
    } while (result == CUPTI_SUCCESS && data->remainingNumPcs);
}

void wg_collect_samples(void) {
    if (!take_lock())
        return;
    for (struct sampler *sampler = samplers; sampler; sampler = sampler->next)
        collect(sampler);
    pthread_mutex_unlock(&lock);
}

void wg_stop_sampling(void *context) {
    if (!take_lock())
        return;
    for (struct sampler **link = &samplers, *sampler; (sampler = *link);) {
        if (context && sampler->context != context) {
            link = &sampler->next;
            continue;
        }
        *link = sampler->next;
        collect(sampler);
        wg_cupti.PCSamplingDisable(PARAMETERS(PCSamplingDisable, .ctx = sampler->context));
        if (sampler->batch->data.remainingNumPcs)
            wg_write_event(WG_RECORD_PROBLEM, WG_PROBLEM_LOST_SAMPLES, NULL, 0);
        send(sampler->batch);
        free(sampler->batch);
        free(sampler);
    }
    pthread_mutex_unlock(&lock);
}
