// Each step uploads a batch from malloc'd memory, which the driver must stage while the host waits.
// The repair pins the memory. The copies then run at full speed, on their own stream beside the kernels.
#include "common.cuh"
#include <cstring>

constexpr size_t VALUES = 1 << 23, BYTES = VALUES * sizeof(float);

__global__ void filter(float *batch) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    batch[i] = relax(batch[i], 2000);
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 40);
    float *host, *batches[2] = {device_zeros<float>(VALUES), device_zeros<float>(VALUES)};
#ifdef REPAIRED
    CHECK(cudaMallocHost(&host, BYTES));
#else
    host = (float *)malloc(BYTES);
#endif
    memset(host, 1, BYTES);
    cudaStream_t uploads, kernels;
    cudaEvent_t uploaded, used[2];
    CHECK(cudaStreamCreate(&uploads));
    CHECK(cudaStreamCreate(&kernels));
    for (cudaEvent_t *event : {&uploaded, &used[0], &used[1]})
        CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming));

    for (int step = 0; step < steps; step++) {
        Range range("step");
        int turn = step % 2;
        {
            Range range("upload");
            CHECK(cudaStreamWaitEvent(uploads, used[turn]));
            CHECK(cudaMemcpyAsync(batches[turn], host, BYTES, cudaMemcpyHostToDevice, uploads));
            CHECK(cudaEventRecord(uploaded, uploads));
        }
        CHECK(cudaStreamWaitEvent(kernels, uploaded));
        filter<<<VALUES / 256, 256, 0, kernels>>>(batches[turn]);
        CHECK(cudaEventRecord(used[turn], kernels));
    }
    CHECK(cudaDeviceSynchronize());
    printf("ran filter %d\n", steps);
}
