# The agent's compiler, the headers that its tables come from, and the trace's oracle.
debian gcc g++ libc6-dev
conda_env zig zig=0.15.2
conda_env duckdb duckdb-cli=1.5.1
conda_env cuda13 cuda-nvcc-tools=13.2.51 cuda-nvcc-impl=13.2.51 cuda-nvtx-dev=13.2.20 \
	cuda-cupti-dev=13.2.23 cuda-driver-dev=13.2.51 cuda-cudart-dev=13.2.51
conda_env cupti12 --no-deps cuda-cupti=12.4.127 cuda-cupti-dev=12.4.127
