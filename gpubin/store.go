package gpubin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// Small streams stay on the heap while they are few, and then share temporary files,
// as a process can map only so many. Each large one gets a temporary file of its own.
const (
	smallStreamSize = 4 << 20
	heapStreamsSize = 32 << 20
	sharedFileSize  = 64 << 20
)

// ErrLimit matches the errors for input that is past one of the package's limits.
var ErrLimit = errors.New("over the limit")

// allowance gives how far stored bytes may expand.
func allowance(stored int, most int64) int64 { return min(RatioAllowance+MaxRatio*int64(stored), most) }

// store keeps the streams that are unpacked from one file, within the limits.
type store struct {
	limit          int64
	unpacked, heap atomic.Int64

	mu       sync.Mutex
	shared   *os.File
	unused   []byte // the rest of its mapping
	mappings mappings
}

func newStore(fileSize int) *store { return &store{limit: allowance(fileSize, MaxStreamsSize)} }

func (s *store) close() error {
	s.shared.Close()
	return s.mappings.release()
}

func (s *store) exceeded() error {
	return fmt.Errorf("%w: the file unpacks to more than %d bytes", ErrLimit, s.limit)
}

// Write counts bytes that were unpacked.
func (s *store) Write(p []byte) (int, error) {
	if s.unpacked.Add(int64(len(p))) > s.limit {
		return 0, s.exceeded()
	}
	return len(p), nil
}

// hold reads a stream into bytes that last until held is released. claimed is its size, if stated.
func (s *store) hold(r io.Reader, claimed uint64, held *mappings) ([]byte, error) {
	if claimed > uint64(max(s.limit-s.unpacked.Load(), 0)) {
		return nil, s.exceeded()
	}
	r = io.TeeReader(r, s)
	var head bytes.Buffer
	if claimed < smallStreamSize {
		head.Grow(int(claimed) + bytes.MinRead)
		if _, err := head.ReadFrom(io.LimitReader(r, smallStreamSize)); err != nil {
			return nil, err
		}
		if head.Len() < smallStreamSize {
			return s.holdSmall(head.Bytes(), held)
		}
	}
	file, err := temporaryFile()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Hiding ReadFrom and WriteTo keeps the large buffer in use, which saves system calls.
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{io.MultiReader(&head, r)}, make([]byte, 256<<10)); err != nil {
		return nil, err
	}
	return held.mapFile(file)
}

func (s *store) holdSmall(data []byte, held *mappings) ([]byte, error) {
	if size := int64(cap(data)); s.heap.Load()+size <= heapStreamsSize {
		s.heap.Add(size)
		*held = append(*held, func() error { s.heap.Add(-size); return nil })
		return data, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(data) >= len(s.unused) {
		if err := s.startSharedFile(); err != nil {
			return nil, err
		}
	}
	if _, err := s.shared.WriteAt(data, int64(sharedFileSize-len(s.unused))); err != nil {
		return nil, err
	}
	data, s.unused = s.unused[:len(data):len(data)], s.unused[len(data):]
	return data, nil
}

func (s *store) startSharedFile() (err error) {
	s.shared.Close()
	s.unused = nil
	if s.shared, err = temporaryFile(); err != nil {
		return err
	}
	if err = s.shared.Truncate(sharedFileSize); err == nil {
		s.unused, err = s.mappings.mapFile(s.shared)
	}
	return err
}

// temporaryFile has no name, so nothing is left behind however the process ends.
func temporaryFile() (*os.File, error) {
	file, err := os.CreateTemp("", "warpglass-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder with room", err)
	}
	os.Remove(file.Name())
	return file, nil
}
