// NVIDIA tracing: what its files share.
#pragma once

#include "agent.h"

// Where a call's parameters keep a value: in the field at offset, or in what that field points to.
struct wg_parameter {
    enum { WG_ABSENT, WG_DIRECT, WG_INDIRECT } __attribute__((packed)) form;
    uint8_t offset, inner_offset;
};

struct wg_driver_call {
    uint8_t kind; // enum wg_call; a call of kind WG_CALL_OTHER is recorded only with --calls all
    bool per_thread_stream;
    struct wg_parameter stream, handle, bytes;
};

#include "nvidia_abi.h"

#pragma GCC visibility push(hidden)

// cupti.c: the one layer through which CUPTI is reached. Each function returns a CUptiResult.

#define WG_CUPTI_FUNCTIONS(F)                                                   \
    F(GetVersion, uint32_t *)                                                   \
    F(GetResultString, int, const char **)                                      \
    F(Subscribe, void **, void (*)(void *, int, uint32_t, const void *), void *) \
    F(Unsubscribe, void *)                                                      \
    F(EnableCallback, uint32_t, void *, int, uint32_t)                          \
    F(EnableDomain, uint32_t, void *, int)                                      \
    F(GetStreamIdEx, void *, void *, uint8_t, uint32_t *)                       \
    F(GetDeviceId, void *, uint32_t *)                                          \
    F(GetGraphNodeId, void *, uint64_t *)                                       \
    F(ActivityEnable, int)                                                      \
    F(ActivityDisable, int)                                                     \
    F(ActivitySetAttribute, int, size_t *, void *)                              \
    F(ActivityRegisterCallbacks, void *, void *)                                \
    F(ActivityRegisterTimestampCallback, int64_t (*)(void))                     \
    F(ActivityGetNextRecord, uint8_t *, size_t, void **)                        \
    F(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *)                 \
    F(ActivityFlushAll, uint32_t)

// These are needed only to sample, so they may be NULL.
#define WG_CUPTI_SAMPLING_FUNCTIONS(F)                                                \
    F(GetCubinCrc, struct CUpti_GetCubinCrcParams *)                                  \
    F(PCSamplingEnable, struct CUpti_PCSamplingEnableParams *)                        \
    F(PCSamplingStart, struct CUpti_PCSamplingStartParams *)                          \
    F(PCSamplingStop, struct CUpti_PCSamplingStopParams *)                            \
    F(PCSamplingDisable, struct CUpti_PCSamplingDisableParams *)                      \
    F(PCSamplingGetNumStallReasons, struct CUpti_PCSamplingGetNumStallReasonsParams *) \
    F(PCSamplingGetStallReasons, struct CUpti_PCSamplingGetStallReasonsParams *)      \
    F(PCSamplingSetConfigurationAttribute, struct CUpti_PCSamplingConfigurationInfoParams *) \
    F(PCSamplingGetData, struct CUpti_PCSamplingGetDataParams *)

extern struct wg_cupti {
#define F(name, ...) int (*name)(__VA_ARGS__);
    WG_CUPTI_FUNCTIONS(F)
    WG_CUPTI_SAMPLING_FUNCTIONS(F)
#undef F
} wg_cupti;

// Reports a result other than success as the given problem, and returns whether it was success.
bool wg_cupti_check(enum wg_problem problem, const char *function, int result);
#define WG_CUPTI_TRY(name, ...) wg_cupti_check(WG_PROBLEM_CUPTI_FAILED, "cupti" #name, wg_cupti.name(__VA_ARGS__))

// cuda_callbacks.c: calls, modules, graph nodes and devices.

bool wg_enable_callbacks(void *subscriber);
void wg_on_callback(void *unused, int domain, uint32_t id, const void *data);
// Changes when code is unloaded, after which handles and names may be reused.
extern uint64_t wg_code_generation;

// cuda_activity.c: the buffers in which CUPTI reports GPU work.

bool wg_enable_activity(void);
void wg_disable_activity(void);
// Moves finished work to the ring, and returns whether CUPTI holds more.
// Forcing also gives up on the work that is still running.
bool wg_collect_activity(bool force);

// Tells the recorder the name at an address that CUPTI gave, once.
void wg_send_cuda_name(const char *name);

// cuda_sampling.c: where the GPU's warps are, and why they wait.

void wg_start_sampling(void *context, const uint8_t device[16]);
void wg_sampling_forked(void);
// A NULL context means all.
void wg_stop_sampling(void *context);
void wg_collect_samples(void);
void wg_identify_sampled_code(const struct CUpti_ModuleResourceData *module);

#pragma GCC visibility pop
