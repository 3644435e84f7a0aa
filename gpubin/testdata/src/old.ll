; LLVM 14 is the last to write code object versions 2 and 3.
@tile = internal addrspace(3) global [100 x i32] undef

define amdgpu_kernel void @store(i32 addrspace(1)* %p, i32 %v) {
  %slot = getelementptr [100 x i32], [100 x i32] addrspace(3)* @tile, i32 0, i32 %v
  %x = load volatile i32, i32 addrspace(3)* %slot
  store i32 %x, i32 addrspace(1)* %p
  ret void
}
