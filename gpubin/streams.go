package gpubin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

const (
	zipMagic  = "PK\x03\x04"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

func startsZstd(data []byte) bool {
	skippableFrame := len(data) > 8 && data[0]&0xf0 == 0x50 && string(data[1:4]) == "\x2a\x4d\x18" // as pzstd writes
	return span.HasPrefix(data, zstdMagic) || skippableFrame
}

var zstdStreams = sync.Pool{New: func() any {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	return decoder
}}

// readZstd lends read a reader of the stream in r.
func readZstd(r io.Reader, read func(io.Reader) error) error {
	decoder := zstdStreams.Get().(*zstd.Decoder)
	defer zstdStreams.Put(decoder)
	defer decoder.Reset(nil)
	if err := decoder.Reset(r); err != nil {
		return err
	}
	return read(decoder)
}

func (s *scanner) unpackZstd(packed *stream) (*stream, error) {
	st := packed.child("", packed.uri)
	st.inside = step{unpack: true}.after(packed.inside)
	st.compression, st.storedSize = Zstd, int64(len(packed.data))
	var header zstd.Header
	header.Decode(packed.data) // the decoder reports a bad one
	err := readZstd(bytes.NewReader(packed.data), func(r io.Reader) (err error) {
		st.data, err = s.store.hold(r, header.FrameContentSize, &s.held)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot unpack the zstd stream: %w", err)
	}
	return st, nil
}

type zipMember struct {
	*zip.File
	at step
}

func zipMembers(st *stream) ([]zipMember, error) {
	reader, err := zip.NewReader(bytes.NewReader(st.data), int64(len(st.data)))
	if err != nil {
		return nil, fmt.Errorf("truncated or corrupt zip: %w", err)
	}
	var members []zipMember
	seen := make(map[string]int, len(reader.File))
	for _, file := range reader.File {
		if file.UncompressedSize64 > 0 && file.Name != "" {
			seen[file.Name]++
			members = append(members, zipMember{file, step{member: file.Name, nth: seen[file.Name]}})
		}
	}
	return members, nil
}

func (m zipMember) stream(archive *stream) *stream {
	return archive.child(m.Name, m.at.after(archive.inside))
}

func (s *scanner) scanZip(archive *stream) {
	members, err := zipMembers(archive)
	if err != nil {
		s.fail(archive, 0, err)
	}
	s.each(len(members), func(part *scanner, i int) {
		part.scanUnpacked(members[i].stream(archive), func(st *stream) (*stream, error) {
			return st, part.unpackMember(archive, members[i], st)
		})
	})
}

func (s *scanner) findMember(archive *stream, at step) (*stream, error) {
	members, err := zipMembers(archive)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.at == at {
			st := m.stream(archive)
			return st, s.unpackMember(archive, m, st)
		}
	}
	return nil, fmt.Errorf("the zip has no member %q", at.member)
}

// unpackMember gives st its bytes.
func (s *scanner) unpackMember(archive *stream, m zipMember, st *stream) error {
	const encrypted = 1
	if m.Flags&encrypted != 0 {
		return errors.New("the zip member is encrypted")
	}
	if offset, err := m.DataOffset(); err == nil && m.Method == zip.Store {
		var ok bool
		if st.data, ok = span.At(archive.data, uint64(offset), m.CompressedSize64); !ok {
			return errors.New("truncated or corrupt zip: the member runs past its end")
		}
		_, err := s.store.Write(st.data) // members can overlap
		return err
	}
	r, err := m.Open()
	if err == nil {
		defer r.Close()
		st.compression, st.storedSize = Deflate, int64(m.CompressedSize64)
		st.data, err = s.store.hold(r, m.UncompressedSize64, &s.held)
	}
	if err != nil {
		return fmt.Errorf("cannot unpack the zip member: %w", err)
	}
	return nil
}
