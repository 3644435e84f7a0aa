// One kernel for each resource that gpubin reports.
struct Pair { double a; int b; };

__device__ __noinline__ float helper(float x, int n) {
  for (int i = 0; i < n; i++) x = x * x + 1;
  return x;
}

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

template <int N> __global__ void __launch_bounds__(128) tile(float *p, Pair pair) {
  __shared__ float s[N];
  s[threadIdx.x % N] = p[threadIdx.x];
  __syncthreads();
  p[threadIdx.x] = s[pair.b];
}
template __global__ void tile<100>(float *, Pair);
template __global__ void tile<8192>(float *, Pair);

// Both instances compile to the same instructions.
template <class T> __global__ void fill(T *p) { p[threadIdx.x] = 7; }
template __global__ void fill(int *);
template __global__ void fill(unsigned *);

extern "C" __global__ void stack(float *p, int n) {
  volatile float a[64];
  for (int i = 0; i < n; i++) a[i & 63] = p[i];
  p[0] = helper(a[n & 63], n);
}

extern "C" __global__ void __launch_bounds__(1024) spill(volatile float *p) {
  float a[80];
#pragma unroll
  for (int i = 0; i < 80; i++) a[i] = p[i];
#pragma unroll
  for (int i = 0; i < 80; i++) p[i] = a[i];
}
