// Package offload reads LLVM's offload binary, which wraps one image for the linker.
package offload

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

// Magic starts an offload binary of version 1.
const Magic = "\x10\xff\x10\xad\x01\x00\x00\x00"

const (
	headerSize = 32
	entrySize  = 40
	maxStrings = 64
)

var le = binary.LittleEndian

// Binary is a parsed offload binary.
type Binary struct {
	Size   int    // of the whole
	Arch   string // such as gfx90a:xnack+ or sm_90
	Offset int    // of Image
	Image  []byte
}

// Plausible tells an offload binary, sound or not, from its magic number occurring in other data.
func Plausible(data []byte) bool {
	return len(data) >= headerSize && le.Uint64(data[16:]) == headerSize && le.Uint64(data[24:]) == entrySize
}

// Parse reads the offload binary at the start of data.
func Parse(data []byte) (Binary, error) {
	if len(data) < headerSize || !span.HasPrefix(data, Magic) {
		return Binary{}, fmt.Errorf("truncated offload binary: %d bytes cannot hold its header", len(data))
	}
	whole, ok := span.At(data, 0, le.Uint64(data[8:]))
	if !ok {
		return Binary{}, fmt.Errorf("truncated or corrupt offload binary: it claims %d bytes, and %d are left", le.Uint64(data[8:]), len(data))
	}
	entry, ok := span.At(whole, le.Uint64(data[16:]), entrySize)
	if !ok {
		return Binary{}, errors.New("corrupt offload binary: its entry lies past its end")
	}
	pairs, hasStrings := span.Table(whole, le.Uint64(entry[8:]), min(le.Uint64(entry[16:]), maxStrings), 16)
	image, hasImage := span.At(whole, le.Uint64(entry[24:]), le.Uint64(entry[32:]))
	if !hasStrings || !hasImage {
		return Binary{}, errors.New("corrupt offload binary: its image or strings lie past its end")
	}
	b := Binary{Size: len(whole), Offset: int(le.Uint64(entry[24:])), Image: image}
	for ; len(pairs) > 0; pairs = pairs[16:] {
		if string(span.CString(whole, le.Uint64(pairs))) == "arch" {
			b.Arch = string(span.CString(whole, le.Uint64(pairs[8:])))
		}
	}
	return b, nil
}
