// A fixed block shape, and arguments past 4 KiB, which have an attribute of their own.
struct Large { char bytes[20000]; };

extern "C" __global__ void __block_size__((64, 2, 1)) large(int i, Large large, int *p) { *p = large.bytes[i]; }
