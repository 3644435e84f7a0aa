// A kernel waits for a flag that the host sets only after waiting for that kernel. The repair sets it first.
// Interrupt or kill the program, or report on it while it runs. The kernel gives up after 20 seconds.
#include "common.cuh"
#include <cuda/std/chrono>

constexpr int VALUES = 1 << 22, WARM_UPS = 10;

__global__ void produce(float *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = relax(values[i], 4000);
}

__global__ void wait_for_flag(volatile int *flag, int seconds) {
    using clock = cuda::std::chrono::system_clock;
    for (auto limit = clock::now() + cuda::std::chrono::seconds(seconds); !*flag && clock::now() < limit;) {
    }
}

int main(int argc, char **argv) {
    float *values = device_zeros<float>(VALUES);
    int *flag;
    CHECK(cudaMallocHost(&flag, sizeof *flag));
    *flag = 0;
    for (int i = 0; i < WARM_UPS; i++)
        produce<<<VALUES / 256, 256>>>(values);
    printf("ran produce %d\n", WARM_UPS);
    fflush(stdout);

    Range range("handshake");
    wait_for_flag<<<1, 1>>>(flag, argument(argc, argv, 20));
    produce<<<VALUES / 256, 256>>>(values);
#ifdef REPAIRED
    *(volatile int *)flag = 1;
#endif
    CHECK(cudaDeviceSynchronize());
    *(volatile int *)flag = 1;
}
