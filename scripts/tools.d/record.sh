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

# debian_suite NAME SUITE PACKAGE... unpacks packages of another Debian release into $tools/NAME, without what they depend on.
debian_suite() {
	local prefix=$tools/$1 suite=$2 apt=$tools/.apt-$2 mirror
	shift 2
	[ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
	if ! mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null | grep -m 1 '/debian/$'); then
		unavailable "$* without a Debian mirror in apt's sources"
		return
	fi
	echo "installing $*" >&2
	rm -rf "$prefix"
	mkdir -p "$prefix" "$apt/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
	local options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists="$apt/lists"
		-o Dir::State::Status=/dev/null -o Dir::Cache="$apt" -o APT::Sandbox::User=root)
	if (cd "$prefix" && apt-get "${options[@]}" update && apt-get "${options[@]}" download "$@" &&
		for package in *.deb; do dpkg -x "$package" . && rm "$package"; done) >&2; then
		echo "$*" >"$prefix/.installed"
	else
		unavailable "$*"
	fi
}

# AMD's real runtimes, which the tests run over a simulated driver, and the headers of their tables.
debian libamdhip64-dev libhsa-runtime-dev libdrm-dev clang-22 lld-22
conda_env hip6 hip-runtime-amd=6.3.3
debian_suite hip-headers forky libamdhip64-dev
debian_suite roctx trixie libroctx64-4
