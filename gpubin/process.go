package gpubin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"github.com/warpglass/warpglass/gpubin/fatbin"
	"github.com/warpglass/warpglass/gpubin/internal/span"
)

// readProcess copies a range of a live process. A range that holds a fatbin's wrapper,
// which is what the CUDA runtime is handed, stands for that fatbin.
func readProcess(pid int, at step) (*stream, error) {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no process %d; a memory:// URI lasts only while its process runs, on Linux", pid)
	} else if err != nil {
		return nil, fmt.Errorf("%w; reading a process takes the right to trace it (the same user, and see kernel.yama.ptrace_scope)", err)
	}
	defer memory.Close()
	data, err := readRange(memory, at.offset, at.size)
	if err == nil && at.size == wrapperSize && binary.LittleEndian.Uint32(data) == cudaWrapperMagic {
		at.offset = int64(binary.LittleEndian.Uint64(data[wrapperPointer:]))
		data, err = readFatbin(memory, at.offset)
		at.size = int64(len(data))
	}
	uri := at.after("memory://" + strconv.Itoa(pid))
	return &stream{data: data, name: uri, base: fmt.Sprintf("process-%d-%#x", pid, at.offset), uri: uri, inside: uri}, err
}

func readFatbin(memory *os.File, address int64) ([]byte, error) {
	header, err := readRange(memory, address, fatbin.HeaderSize)
	if err != nil {
		return nil, err
	}
	if !span.HasPrefix(header, fatbin.Magic) {
		return nil, fmt.Errorf("the wrapper points to %#x, where there is no fatbin", address)
	}
	return readRange(memory, address, int64(fatbin.Size(header)))
}

func readRange(memory *os.File, address, size int64) ([]byte, error) {
	if size > MaxImageSize {
		return nil, fmt.Errorf("%w: a range of %d bytes, where %d are allowed", ErrLimit, size, int64(MaxImageSize))
	}
	data := make([]byte, size)
	if n, err := memory.ReadAt(data, address); err != nil {
		return nil, fmt.Errorf("the process has no readable memory at %#x: %w", address+int64(n), err)
	}
	return data, nil
}
