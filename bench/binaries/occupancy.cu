// Asks the CUDA occupancy API about kernels that each run short of another resource.
// Prints: kernel, registers, block size, dynamic shared bytes, blocks per SM.
#include <cstdio>
#include <cstdlib>

template <int Live, int Shared, int LastBarrier> __device__ __forceinline__ void work(volatile float *p) {
  float a[Live];
#pragma unroll
  for (int i = 0; i < Live; i++) a[i] = p[i];
  if constexpr (Shared > 0) {
    __shared__ volatile char s[Shared];
    s[threadIdx.x % Shared] = a[0];
    a[0] = s[blockIdx.x % Shared];
  }
  if constexpr (LastBarrier >= 0) asm volatile("bar.sync %0;" ::"n"(LastBarrier));
#pragma unroll
  for (int i = 0; i < Live; i++) p[i] = a[i];
}

#define KERNELS(X)                                                                                   \
  X(plain, 1, 0, -1) X(regs40, 34, 0, -1) X(regs70, 64, 0, 0) X(regs130, 124, 0, 0)                  \
  X(regs250, 244, 0, -1) X(shared400, 1, 400, 0) X(shared7k, 1, 7169, 0) X(shared48k, 1, 49152, 0)   \
  X(barriers3, 1, 0, 2) X(barriers16, 1, 0, 15) X(mixed, 50, 20000, 4)

#define DEFINE(name, ...) extern "C" __global__ void name(float *p) { work<__VA_ARGS__>(p); }
KERNELS(DEFINE)

extern "C" __global__ void __launch_bounds__(256) bounded(float *p) { work<90, 0, 0>(p); }

extern "C" __global__ void dynamic(float *p) {
  extern __shared__ float s[];
  s[threadIdx.x] = p[0];
  __syncthreads();
  p[1] = s[blockIdx.x];
}

static void must(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  exit(1);
}

static void ask(const char *name, void (*kernel)(float *)) {
  cudaFuncAttributes attributes;
  int mostShared;
  must(cudaFuncGetAttributes(&attributes, kernel));
  must(cudaDeviceGetAttribute(&mostShared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  mostShared -= attributes.sharedSizeBytes;
  must(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, mostShared));
  for (int block : {32, 96, 128, 200, 256, 640, 1024}) {
    for (int dynamic : {0, 6200, 57000, 150000}) {
      int blocks;
      if (block > attributes.maxThreadsPerBlock || dynamic > mostShared) continue;
      must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, block, dynamic));
      printf("%s,%d,%d,%d,%d\n", name, attributes.numRegs, block, dynamic, blocks);
    }
  }
}

int main() {
#define ASK(name, ...) ask(#name, name);
  KERNELS(ASK) ASK(bounded) ASK(dynamic)
}
