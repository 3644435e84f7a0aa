// What the examples share. Each has one planted fault, which -DREPAIRED takes out:
//
//     nvcc -arch=native -lineinfo -o faulty NAME.cu && warpglass record -- ./faulty [STEPS]
#pragma once
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvToolsExt.h>

#define CHECK(call)                                                    \
    if (cudaError_t error = (call)) {                                  \
        fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
        exit(1);                                                       \
    }

struct Range {
    explicit Range(const char *name) { nvtxRangePushA(name); }
    ~Range() { nvtxRangePop(); }
};

inline int argument(int argc, char **argv, int otherwise) { return argc > 1 ? atoi(argv[1]) : otherwise; }

template <typename T> T *device_zeros(size_t count) {
    T *memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    CHECK(cudaMemset(memory, 0, count * sizeof(T)));
    CHECK(cudaDeviceSynchronize());
    return memory;
}

// relax is a kernel's worth of arithmetic, whose length is set by rounds.
__device__ inline float relax(float x, int rounds) {
    for (int i = 0; i < rounds; i++)
        x = x * 0.999f + 0.001f;
    return x;
}
