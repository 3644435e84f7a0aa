// Each step logs its loss. That reads four bytes back, which waits for the GPU, so the host prepares the
// next batch while the GPU has nothing to do. The repair keeps the losses on the GPU until the end.
#include "common.cuh"
#include <vector>

constexpr int WEIGHTS = 1 << 22;

__global__ void train(float *weights, float *loss) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    weights[i] = relax(weights[i], 6000);
    if (i == 0)
        *loss = 1 - weights[0];
}

void prepare_batch() {
    Range range("prepare batch");
    auto done = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    while (std::chrono::steady_clock::now() < done) {
    }
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 100);
    float *weights = device_zeros<float>(WEIGHTS), *losses = device_zeros<float>(steps);
    std::vector<float> log(steps);
    for (int step = 0; step < steps; step++) {
        Range range("step");
        prepare_batch();
        train<<<WEIGHTS / 256, 256>>>(weights, losses + step);
#ifndef REPAIRED
        Range logging("log loss");
        CHECK(cudaMemcpy(&log[step], losses + step, sizeof(float), cudaMemcpyDeviceToHost));
#endif
    }
    CHECK(cudaMemcpy(log.data(), losses, steps * sizeof(float), cudaMemcpyDeviceToHost));
    printf("ran train %d\n", steps);
}
