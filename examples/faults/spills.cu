// A launch bound that asks for eight blocks on each multiprocessor leaves 32 registers for 48 values.
// Record both forms, and 'warpglass diff repaired faulty' shows what that one change did.
#include "common.cuh"

#ifdef REPAIRED
constexpr int RESIDENT_BLOCKS = 2;
#else
constexpr int RESIDENT_BLOCKS = 8;
#endif
constexpr int THREADS = 1 << 19, TAPS = 48;

__global__ void __launch_bounds__(256, RESIDENT_BLOCKS) mix(float *signal, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float taps[TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; t++)
        taps[t] = signal[t * THREADS + i];
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int t = 0; t < TAPS; t++)
            taps[t] = taps[t] * 0.5f + taps[(t + 7) % TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; t++)
        signal[t * THREADS + i] = taps[t];
}

__global__ void damp(float *signal) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    signal[i] = relax(signal[i], 400);
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 40);
    float *signal = device_zeros<float>(THREADS * TAPS);
    for (int step = 0; step < steps; step++) {
        Range range("step");
        mix<<<THREADS / 256, 256>>>(signal, 100);
        damp<<<THREADS * TAPS / 256, 256>>>(signal);
        CHECK(cudaDeviceSynchronize());
    }
    printf("ran mix %d\nran damp %d\n", steps, steps);
}
