package output

import (
	"bytes"
	"io"
	"runtime"

	"github.com/warpglass/warpglass/internal/parallel"
)

// blockRows rows are formatted at a time by one core. Lists can have hundreds of thousands.
const blockRows = 128

func blockCount(rows int) int { return (rows + blockRows - 1) / blockRows }

func blockOf[T any](rows []T, block int) []T {
	return rows[block*blockRows : min((block+1)*blockRows, len(rows))]
}

// writeBlocks formats blocks on all cores, a few at a time, and writes them in order.
func writeBlocks(w io.Writer, blocks int, format func(buffer *bytes.Buffer, block int) error) error {
	buffers := make([]bytes.Buffer, min(4*runtime.GOMAXPROCS(0), blocks))
	failures := make([]error, len(buffers))
	for first := 0; first < blocks; first += len(buffers) {
		n := min(len(buffers), blocks-first)
		parallel.For(n, func(i int) {
			buffers[i].Reset()
			failures[i] = format(&buffers[i], first+i)
		})
		for i := range n {
			if failures[i] != nil {
				return failures[i]
			}
			if _, err := w.Write(buffers[i].Bytes()); err != nil {
				return err
			}
		}
	}
	return nil
}
