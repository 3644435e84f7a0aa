package gpubin

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/warpglass/warpglass/gpubin/amdgpu"
	"github.com/warpglass/warpglass/gpubin/code"
	"github.com/warpglass/warpglass/gpubin/cubin"
	"github.com/warpglass/warpglass/gpubin/elf64"
	"github.com/warpglass/warpglass/gpubin/ptx"
	"github.com/warpglass/warpglass/internal/parallel"
)

// Parse reads one cubin, AMD code object or PTX module. The result refers to data.
func Parse(data []byte) (*code.Object, error) { return parse(data, code.Options{}) }

func parse(data []byte, options code.Options) (*code.Object, error) {
	header, _ := elf64.ReadHeader(data)
	kind := elfKind(header)
	if kind == "" {
		if _, ok := ptx.Target(data); !ok {
			return nil, errors.New("not a 64-bit cubin, an AMD code object or PTX")
		}
		return ptx.Parse(data)
	}
	f, err := elf64.Parse(data)
	if err != nil {
		return nil, err
	}
	if kind == code.Cubin {
		return cubin.Parse(f, options)
	}
	return amdgpu.Parse(f, options)
}

// Data gives the image's bytes, which must not be changed. To read many images, use a [Reader].
func (i *Image) Data() ([]byte, error) { return new(Reader).Data(i) }

// Object parses the image. Kinds that are not parsed, and obfuscated images, give an object with no functions.
func (i *Image) Object() (*code.Object, error) { return new(Reader).Object(i) }

// Parsable tells whether [Image.Object] can see the image's functions.
func (i *Image) Parsable() bool { return !i.Obfuscated && (i.Kind.Native() || i.Kind == code.PTX) }

func (i *Image) wrap(err error) error {
	return &Error{i.Container.Binary.Name, i.at.offset, fmt.Errorf("%s for %s: %w", i.Kind, i.Target, err)}
}

// Reader unpacks images into one buffer, and a compressed bundle only once for the
// images that follow each other in it. The bytes that it gives last until its next call.
// The zero Reader is ready for use.
type Reader struct {
	code.Options

	buffer *[]byte
	holds  *packed
	plain  []byte
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Close lets other readers use the buffer.
func (r *Reader) Close() {
	if r.buffer != nil {
		buffers.Put(r.buffer)
	}
	*r = Reader{Options: r.Options}
}

// Data is [Image.Data].
func (r *Reader) Data(i *Image) ([]byte, error) {
	if i.plain != nil {
		return i.plain, nil
	}
	if i.packed == nil {
		return nil, i.wrap(fs.ErrClosed)
	}
	data, err := r.unpack(i.packed)
	if err != nil {
		return nil, i.wrap(err)
	}
	if i.packed.shared {
		data = data[i.Offset:][:i.Size:i.Size]
	}
	return data, nil
}

// Object is [Image.Object].
func (r *Reader) Object(i *Image) (*code.Object, error) {
	data, err := r.Data(i)
	if err != nil {
		return nil, err
	}
	if !i.Parsable() {
		return &code.Object{Kind: i.Kind, Target: i.Target, Data: data}, nil
	}
	object, err := parse(data, r.Options)
	if err != nil {
		return nil, i.wrap(err)
	}
	object.Target, object.Data = i.Target, data // the container knows more of both
	return object, nil
}

func (r *Reader) unpack(p *packed) ([]byte, error) {
	if r.holds == p {
		return r.plain, nil
	}
	if r.buffer == nil {
		r.buffer = buffers.Get().(*[]byte)
	}
	if need, have := int(p.size)+unpackSlack, cap(*r.buffer); need > have {
		r.plain, *r.buffer = nil, nil
		*r.buffer = make([]byte, need+min(have, 8<<20)) // room to grow saves fresh pages for each larger image
	}
	var err error
	if r.plain, err = p.unpack(*r.buffer); err != nil {
		r.holds = nil
		return nil, err
	}
	r.holds = p
	return r.plain, nil
}

// ForEach calls visit for each image, on all cores, with a Reader that is its own for the call.
// Bytes from that Reader must not be touched after the call.
func ForEach(images []*Image, visit func(index int, r *Reader)) {
	// The images of one compressed bundle go to one reader.
	var starts []int
	var largest int
	for i, image := range images {
		if image.packed != nil {
			largest = max(largest, int(image.packed.size)+unpackSlack)
		}
		if i == 0 || image.packed == nil || image.packed != images[i-1].packed {
			starts = append(starts, i)
		}
	}
	starts = append(starts, len(images))
	parallel.Workers(len(starts)-1, func(share iter.Seq[int]) {
		var r Reader
		defer r.Close()
		if pages := reserve(largest); pages != nil {
			r.buffer = &pages
			defer func() { r.buffer = nil; unix.Munmap(pages) }()
		}
		for run := range share {
			for i := starts[run]; i < starts[run+1]; i++ {
				visit(i, &r)
			}
		}
	})
}

// reserve gives a large buffer that takes memory only as it is used, and gives it back
// at once. On the heap, the collector would keep outgrown ones and add its share on top.
// It gives nil where the heap is the better place.
func reserve(size int) []byte {
	const hugePage, adviseHugePages = 2 << 20, 14
	if size < hugePage {
		return nil
	}
	pages, _ := unix.Mmap(-1, 0, (size/hugePage+1)*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if runtime.GOOS == "linux" {
		unix.Madvise(pages, adviseHugePages)
	}
	return pages
}
