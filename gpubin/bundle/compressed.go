package bundle

import (
	"fmt"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

// CompressedMagic starts a compressed bundle.
const CompressedMagic = "CCOB"

// Compressed is the header of a compressed bundle.
type Compressed struct {
	Version    int
	Zstd       bool // otherwise zlib
	HeaderSize int
	TotalSize  uint64 // with the header; 0 in version 1, where the stream's end must be found
	Size       uint64 // of the plain bundle
}

// ReadCompressed reads the header at the start of data.
func ReadCompressed(data []byte) (Compressed, error) {
	const largestHeader = 32 // and no stream fits in the difference to the smallest
	if len(data) < largestHeader || !span.HasPrefix(data, CompressedMagic) {
		return Compressed{}, fmt.Errorf("truncated compressed bundle: %d bytes cannot hold its header", len(data))
	}
	method := le.Uint16(data[6:])
	c := Compressed{Version: int(le.Uint16(data[4:])), Zstd: method == 1}
	switch c.Version {
	case 1:
		c.HeaderSize, c.Size = 20, uint64(le.Uint32(data[8:]))
	case 2:
		c.HeaderSize, c.TotalSize, c.Size = 24, uint64(le.Uint32(data[8:])), uint64(le.Uint32(data[12:]))
	case 3:
		c.HeaderSize, c.TotalSize, c.Size = 32, le.Uint64(data[8:]), le.Uint64(data[16:])
	}
	if c.HeaderSize == 0 || method > 1 {
		return c, fmt.Errorf("compressed bundle of version %d and method %d; known are versions 1 to 3, zlib and zstd", c.Version, method)
	}
	return c, nil
}

// Plausible tells a compressed bundle from its magic number occurring in other data:
// a stream of the stated method follows the header. data starts with the header.
func (c Compressed) Plausible(data []byte) bool {
	stream := data[c.HeaderSize:]
	if c.Zstd {
		return span.HasPrefix(stream, "\x28\xb5\x2f\xfd")
	}
	return len(stream) >= 2 && stream[0]&0xf == 8 && (int(stream[0])<<8|int(stream[1]))%31 == 0
}
