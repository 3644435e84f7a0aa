package trace

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A journal holds the rows of a segment that is not sealed yet. It is a run of frames:
// a length and a CRC-32C, four bytes each, then a small Parquet file.
const frameHeaderSize = 8

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func appendFrame(journal, payload []byte) []byte {
	journal = binary.LittleEndian.AppendUint32(journal, uint32(len(payload)))
	journal = binary.LittleEndian.AppendUint32(journal, checksum(payload))
	return append(journal, payload...)
}

// readFrames returns the payloads up to the first bad frame. A last frame that is cut short is no
// error: that is how a journal looks while it is written, and after a kill.
func readFrames(journal []byte) ([][]byte, error) {
	var payloads [][]byte
	for rest := journal; len(rest) >= frameHeaderSize; {
		size := uint64(binary.LittleEndian.Uint32(rest))
		if size > uint64(len(rest)-frameHeaderSize) {
			break
		}
		payload := rest[frameHeaderSize:][:size]
		if size == 0 || checksum(payload) != binary.LittleEndian.Uint32(rest[4:]) {
			return payloads, fmt.Errorf("the frame at offset %d fails its checksum", len(journal)-len(rest))
		}
		payloads = append(payloads, payload)
		rest = rest[frameHeaderSize+size:]
	}
	return payloads, nil
}
