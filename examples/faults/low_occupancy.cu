// A kernel asks for far more shared memory than it uses, so few of its small blocks fit on a multiprocessor.
// The repair asks for what it needs.
#include "common.cuh"

constexpr int VALUES = 1 << 24, BLOCK = 64;
#ifdef REPAIRED
constexpr int SHARED_BYTES = BLOCK * sizeof(float);
#else
constexpr int SHARED_BYTES = 48 << 10;
#endif

__global__ void reverse_blocks(float *values) {
    extern __shared__ float block[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    block[threadIdx.x] = values[i];
    __syncthreads();
    values[i] = block[BLOCK - 1 - threadIdx.x];
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 40);
    float *values = device_zeros<float>(VALUES);
    for (int step = 0; step < steps; step++) {
        Range range("step");
        reverse_blocks<<<VALUES / BLOCK, BLOCK, SHARED_BYTES>>>(values);
    }
    CHECK(cudaDeviceSynchronize());
    printf("ran reverse_blocks %d\n", steps);
}
