#!/usr/bin/env bash
# Rebuilds the fixtures from src/, with what WARPGLASS_LARGE=1 scripts/tools installs.
set -euo pipefail
tools=${WARPGLASS_TOOLS:-$HOME/.cache/warpglass-tools}
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$out"/src/* "$work"
cd "$work"

nvcc() { "$tools/cuda13/bin/nvcc" --cudart none -Xcompiler -fPIC "$@"; }
nvcc -cubin -arch=sm_90a kernels.cu -o "$out/sm_90a.cubin"
nvcc -cubin -arch=sm_120f shapes.cu -o "$out/sm_120f.cubin"
nvcc -ptx -arch=sm_80 kernels.cu -o "$out/sm_80.ptx"
sed 's/^.version.*/.version 8.4/; s/volatile.local/local/' "$out/sm_80.ptx" >cuda12.ptx
"$tools/ptxas12/bin/ptxas" -arch=sm_80 cuda12.ptx -o "$out/abi7.cubin"
nvcc -shared -Xfatbin -compress-all kernels.cu -o "$out/libcuda-kernels.so" \
	-gencode 'arch=compute_80,code=[sm_80,compute_80]' -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_100f,code=sm_100f
nvcc -c -Xfatbin -compress-all --compress-mode=speed -gencode arch=compute_86,code=sm_86 kernels.cu -o "$out/lz4.o"
nvcc -dc -gencode arch=compute_90,code=sm_90 kernels.cu -o rdc.o
"$tools/cuda13/bin/nvcc" -dlink -Xcompiler -fPIC -Xfatbin -compress-all -arch=sm_90 rdc.o -o linked.o
gcc -shared rdc.o linked.o -o "$out/librdc.so"
nvcc -dc -gencode arch=compute_90,code=lto_90 shapes.cu -o "$out/lto.o"

hip() { clang-22 -x hip -nogpuinc -nogpulib -O2 -fPIC kernels.hip "$@"; }
hip -c --target=aarch64-linux-gnu --offload-arch=gfx90a:xnack+ --offload-arch=gfx11-generic -o arm64.o
ld.lld-22 -shared arm64.o -o "$out/libhip-arm64.so"
for version in 2 3; do
	COMPRESSED_BUNDLE_FORMAT_VERSION=$version hip --cuda-device-only --offload-compress \
		--offload-arch=gfx942 --offload-arch=gfx1100 -o "$out/v$version.ccob"
done
hip -c -fgpu-rdc --no-offload-new-driver --offload-arch=gfx942 --offload-arch=gfx1100 -o "$out/sections.o"
hip -c -fgpu-rdc --offload-new-driver --offload-arch=gfx942 --offload-arch=gfx1100 -o "$out/offload.o"
for version in 4 5 6; do
	hip --cuda-device-only --no-gpu-bundle-output -mcode-object-version=$version --offload-arch=gfx90a:sramecc+:xnack- -o "$out/v$version.co"
done
for version in 2 3; do
	llc-14 -mtriple=amdgcn-amd-amdhsa -mcpu=gfx906 -mattr=-xnack,-sramecc --amdhsa-code-object-version=$version -filetype=obj old.ll -o old.o
	ld.lld-22 -shared old.o -o "$out/v$version.co"
done
find "$out" -maxdepth 1 -type f ! -name build.sh -exec chmod 644 {} +
