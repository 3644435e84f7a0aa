// Each step launches 50 kernels that are shorter than their launches. The repair replays them as a graph.
#include "common.cuh"

constexpr int CELLS = 1 << 16, SWEEPS = 50;

__global__ void sweep(float *cells) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    cells[i] = relax(cells[i], 8);
}

int main(int argc, char **argv) {
    int steps = argument(argc, argv, 100);
    float *cells = device_zeros<float>(CELLS);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    auto sweeps = [&] {
        for (int i = 0; i < SWEEPS; i++)
            sweep<<<CELLS / 256, 256, 0, stream>>>(cells);
    };
#ifdef REPAIRED
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    sweeps();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&replay, graph, 0));
#endif
    for (int step = 0; step < steps; step++) {
        Range range("step");
#ifdef REPAIRED
        CHECK(cudaGraphLaunch(replay, stream));
#else
        sweeps();
#endif
    }
    CHECK(cudaStreamSynchronize(stream));
    printf("ran sweep %d\n", steps * SWEEPS);
}
