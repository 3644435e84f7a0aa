# The agent's compiler, the headers that its tables come from, and the trace's oracle.
debian gcc g++ libc6-dev
conda_env zig zig=0.15.2
conda_env duckdb duckdb-cli=1.5.1
conda_env cuda13 cuda-nvcc-tools=13.2.51 cuda-nvcc-impl=13.2.51 cuda-nvtx-dev=13.2.20 \
	cuda-cupti-dev=13.2.23 cuda-driver-dev=13.2.51 cuda-cudart-dev=13.2.51
conda_env cupti12 --no-deps cuda-cupti=12.4.127 cuda-cupti-dev=12.4.127
# The layouts of Python's frames, and the oracle for --stacks.
for version in 3.10.19 3.11.14 3.12.12 3.13.11 3.14.2 3.15.0; do
	conda_env "python${version%.*}" "python=$version"
done

# AMD's real runtimes, which the tests run over a simulated driver, and the headers of their tables.
debian libamdhip64-dev libhsa-runtime-dev libdrm-dev clang-22 lld-22
conda_env hip6 hip-runtime-amd=6.3.3
debian_suite hip-headers forky libamdhip64-dev
debian_suite roctx trixie libroctx64-4
