// One launch among many writes far outside its array. The report names the error, and what was in flight.
#include "common.cuh"

constexpr int THREADS = 1 << 16;

__global__ void settle(float *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = relax(values[i], 1000);
}

__global__ void scatter(float *values, long stride) { values[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }

int main() {
    float *values = device_zeros<float>(THREADS);
    for (int step = 0; step < 10; step++) {
        Range range("step");
        for (int i = 0; i < 5; i++)
            settle<<<THREADS / 256, 256>>>(values);
#ifdef REPAIRED
        scatter<<<THREADS / 256, 256>>>(values, 1);
#else
        scatter<<<THREADS / 256, 256>>>(values, step < 9 ? 1 : 1L << 30);
#endif
        settle<<<THREADS / 256, 256>>>(values);
        CHECK(cudaDeviceSynchronize());
    }
}
