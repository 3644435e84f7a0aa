// Package bundle reads clang's offload bundles, plain and compressed.
package bundle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

// Magic starts a bundle. It also starts the name of a section that holds one target's code.
const Magic = "__CLANG_OFFLOAD_BUNDLE__"

// Limits on a bundle's table, far above what clang writes.
const (
	MaxEntries   = 1024
	maxIDLength  = 256
	MaxTableSize = len(Magic) + 8 + MaxEntries*(24+maxIDLength)
)

// ErrShort says that the table goes on past the bytes given.
var ErrShort = errors.New("truncated offload bundle: its table is cut short")

var le = binary.LittleEndian

// Entry is one target's code. Offset and Size are as the table claims them.
type Entry struct {
	ID           string // such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+
	Offset, Size uint64
}

// Plausible tells a bundle, sound or not, from its magic string occurring in other data:
// the first entry has an ID of the form kind-triple.
func Plausible(data []byte) bool {
	const firstID = len(Magic) + 8 + 24
	if len(data) < firstID || !span.HasPrefix(data, Magic) {
		return false
	}
	for _, kind := range []string{"host-", "hip-", "hipv4-", "openmp-", "cuda-", "sycl-", "hcc-"} {
		if span.HasPrefix(data[firstID:], kind) {
			return true
		}
	}
	return false
}

// Table reads the entries of the bundle at the start of data, and gives the table's length.
func Table(data []byte) (entries []Entry, length int, err error) {
	length = len(Magic) + 8
	if len(data) < length {
		return nil, 0, ErrShort
	}
	if !span.HasPrefix(data, Magic) {
		return nil, 0, errors.New("no offload bundle's magic string")
	}
	count := le.Uint64(data[len(Magic):])
	if count == 0 || count > MaxEntries {
		return nil, 0, fmt.Errorf("corrupt offload bundle: it claims %d entries, and the limit is %d", count, MaxEntries)
	}
	for i := range count {
		raw := data[length:]
		if len(raw) < 24 {
			return nil, 0, ErrShort
		}
		idLength := le.Uint64(raw[16:])
		if idLength == 0 || idLength > maxIDLength {
			return nil, 0, fmt.Errorf("corrupt offload bundle: entry %d claims an ID of %d bytes", i, idLength)
		}
		id, ok := span.At(raw, 24, idLength)
		if !ok {
			return nil, 0, ErrShort
		}
		entries = append(entries, Entry{string(id), le.Uint64(raw), le.Uint64(raw[8:])})
		length += 24 + len(id)
	}
	return entries, length, nil
}

// IsHost tells whether an ID names the host's entry, which holds no GPU code.
func IsHost(id string) bool { return strings.HasPrefix(id, "host-") }

// IsCodeObject tells whether an ID promises an AMD code object. Other entries may be bitcode.
func IsCodeObject(id string) bool { return strings.HasPrefix(id, "hipv4-amdgcn-") }

// TargetID gives the part of an ID that follows the triple, such as gfx90a:xnack+.
func TargetID(id string) string {
	for _, start := range []string{"-gfx", "-sm_", "-amdgcnspirv"} {
		if i := strings.Index(id, start); i >= 0 {
			return id[i+1:]
		}
	}
	return ""
}
