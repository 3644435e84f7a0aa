// The AMD counterpart of kernels.cu. It needs no HIP headers.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

struct Pair { double a; int b; };

__device__ __attribute__((noinline)) float helper(float x, int n) {
  for (int i = 0; i < n; i++) x = x * x + 1;
  return x;
}

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  if (THREAD < n) y[THREAD] = a * x[THREAD] + y[THREAD];
}

template <int N> __global__ __attribute__((amdgpu_flat_work_group_size(1, 128))) void tile(float *p, Pair pair) {
  __shared__ float s[N];
  s[THREAD % N] = p[THREAD];
  __builtin_amdgcn_s_barrier();
  p[THREAD] = s[pair.b];
}
template __global__ void tile<100>(float *, Pair);
template __global__ void tile<8192>(float *, Pair);

template <class T> __global__ void fill(T *p) { p[THREAD] = 7; }
template __global__ void fill(int *);
template __global__ void fill(unsigned *);

extern "C" __global__ void stack(float *p, int n) {
  volatile float a[64];
  for (int i = 0; i < n; i++) a[i & 63] = p[i];
  p[0] = helper(a[n & 63], n);
}

extern "C" __global__ __attribute__((amdgpu_num_vgpr(24))) void spill(volatile float *p) {
  float a[64];
#pragma unroll
  for (int i = 0; i < 64; i++) a[i] = p[i];
#pragma unroll
  for (int i = 0; i < 64; i++) p[i] = a[i];
}
