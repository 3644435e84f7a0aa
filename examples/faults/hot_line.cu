// One line takes its sine in double precision. Record it with --sample, and 'warpglass hot' names that line.
#include "common.cuh"

constexpr int THREADS = 1 << 20, HARMONICS = 32;

__global__ void synthesize(float *wave) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float phase = i * 1e-6f, sum = 0;
#pragma unroll 1
    for (int k = 1; k <= HARMONICS; k++) {
#ifdef REPAIRED
        float harmonic = __sinf(phase * k);
#else
        float harmonic = sin(6.283 * phase * k) / (0.5 + k); // the hot line
#endif
        sum += harmonic;
    }
    wave[i] = relax(sum, 1600);
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 1000);
    float *wave = device_zeros<float>(THREADS);
    for (int step = 0; step < steps; step++)
        synthesize<<<THREADS / 256, 256>>>(wave);
    CHECK(cudaDeviceSynchronize());
    printf("ran synthesize %d\n", steps);
}
