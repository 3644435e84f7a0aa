// A small image pipeline: upload, blur, threshold and count, first launch by launch and then as a graph.
//
//     nvcc -arch=native -lineinfo -o pipeline pipeline.cu && warpglass record -- ./pipeline
#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvToolsExt.h>
#include <vector>

#define CHECK(call)                                                        \
    if (cudaError_t error = (call)) {                                      \
        fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));     \
        exit(1);                                                           \
    }

constexpr int SIDE = 2048, PIXELS = SIDE * SIDE, FRAMES = 50;

struct Range {
    explicit Range(const char *name) { nvtxRangePushA(name); }
    ~Range() { nvtxRangePop(); }
};

template <int Radius> __global__ void blur(const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = -Radius; dy <= Radius; dy++)
        for (int dx = -Radius; dx <= Radius; dx++)
            sum += in[(y + dy + SIDE) % SIDE * SIDE + (x + dx + SIDE) % SIDE];
    out[y * SIDE + x] = sum / ((2 * Radius + 1) * (2 * Radius + 1));
}

__global__ void count_bright(const float *image, float threshold, unsigned *count) {
    int bright = __syncthreads_count(image[blockIdx.x * blockDim.x + threadIdx.x] > threshold);
    if (threadIdx.x == 0)
        atomicAdd(count, bright);
}

int main() {
    std::vector<float> frame(PIXELS);
    for (int i = 0; i < PIXELS; i++)
        frame[i] = i < PIXELS / 2;
    float *image, *scratch;
    unsigned *count, *result;
    cudaStream_t stream;
    CHECK(cudaMalloc(&image, sizeof(float) * PIXELS));
    CHECK(cudaMalloc(&scratch, sizeof(float) * PIXELS));
    CHECK(cudaMalloc(&count, sizeof *count));
    CHECK(cudaMallocHost(&result, sizeof *result));
    CHECK(cudaStreamCreate(&stream));

    auto process = [&] {
        dim3 block(32, 8), grid(SIDE / 32, SIDE / 8);
        CHECK(cudaMemsetAsync(count, 0, sizeof *count, stream));
        blur<1><<<grid, block, 0, stream>>>(image, scratch);
        blur<7><<<grid, block, 0, stream>>>(scratch, image);
        count_bright<<<PIXELS / 256, 256, 0, stream>>>(image, 0.5f, count);
        CHECK(cudaMemcpyAsync(result, count, sizeof *count, cudaMemcpyDeviceToHost, stream));
    };
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    process();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));

    for (int i = 0; i < 2 * FRAMES; i++) {
        Range whole("frame");
        {
            Range upload("upload");
            CHECK(cudaMemcpyAsync(image, frame.data(), sizeof(float) * PIXELS, cudaMemcpyHostToDevice, stream));
        }
        if (i < FRAMES) {
            Range launches("launch by launch");
            process();
        } else {
            Range replay("as a graph");
            CHECK(cudaGraphLaunch(executable, stream));
        }
        CHECK(cudaStreamSynchronize(stream));
    }
    printf("%d frames, %d kernels, %u bright pixels\n", 2 * FRAMES, 6 * FRAMES, *result);
    return *result != PIXELS / 2;
}
