package gpubin

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/warpglass/warpglass/gpubin/bundle"
	"github.com/warpglass/warpglass/gpubin/code"
	"github.com/warpglass/warpglass/gpubin/target"
)

// deviceEntries gives the GPU entries that lie in a bundle of at most size bytes, in
// order of offset and numbered from 1, and where the last entry ends.
func (c *carver) deviceEntries(at int, entries []bundle.Entry, tableSize int, size uint64) (sound []numberedEntry, end uint64) {
	numbered := make([]numberedEntry, len(entries))
	for i, e := range entries {
		numbered[i] = numberedEntry{e, i + 1}
	}
	slices.SortStableFunc(numbered, func(a, b numberedEntry) int { return cmp.Compare(a.Offset, b.Offset) })
	end = uint64(tableSize)
	for _, e := range numbered {
		switch {
		case e.Size == 0:
		case e.Offset > size || e.Size > size-e.Offset:
			c.fail(c.st, at, fmt.Errorf("truncated or corrupt offload bundle: %s claims %d bytes at %d, and the bundle ends by %d", e.ID, e.Size, e.Offset, size))
		case e.Offset < end:
			c.fail(c.st, at, fmt.Errorf("corrupt offload bundle: %s overlaps what comes before it", e.ID))
		default:
			if end = e.Offset + e.Size; !bundle.IsHost(e.ID) {
				sound = append(sound, e)
			}
		}
	}
	return sound, end
}

type numberedEntry struct {
	bundle.Entry
	number int
}

func (c *carver) carveBundle(at int) (int, error) {
	data := c.bytes[at:]
	if !bundle.Plausible(data) {
		if at > c.start { // section names, and every program that reads bundles, have this string
			return 0, nil
		}
		return 0, errors.New("truncated or corrupt offload bundle: it has no first entry")
	}
	entries, tableSize, err := bundle.Table(data)
	if err != nil {
		return 0, err
	}
	sound, end := c.deviceEntries(at, entries, tableSize, uint64(len(data)))
	container := c.newContainer(Bundle, at, int(end))
	for _, e := range sound {
		c.addLabelled(container, at+int(e.Offset), data[e.Offset:][:e.Size:e.Size], e.ID)
	}
	return int(end), nil
}

func (c *carver) addLabelled(container *Container, at int, data []byte, id string) {
	if kind, t, err := identify(data, bundle.TargetID(id)); err != nil {
		c.fail(c.st, at, err)
	} else {
		c.addPlain(container, at, data, kind, t)
	}
}

func (c *carver) carveCompressedBundle(at int) (int, error) {
	data := c.bytes[at:]
	header, err := bundle.ReadCompressed(data)
	if err != nil || !header.Plausible(data) {
		return 0, chance("a compressed bundle")
	}
	p := &packed{method: Zlib, stored: data[header.HeaderSize:], size: header.Size, shared: true}
	if header.Zstd {
		p.method = Zstd
	}
	if header.Version == 1 {
		if err := p.findEnd(); err != nil {
			return 0, err
		}
	} else if header.TotalSize > uint64(len(data)) || header.TotalSize <= uint64(header.HeaderSize) {
		return 0, fmt.Errorf("truncated or corrupt compressed bundle: it claims %d bytes, and %d are left", header.TotalSize, len(data))
	} else {
		p.stored = data[header.HeaderSize:header.TotalSize]
	}
	size := header.HeaderSize + len(p.stored)
	if err := p.check(); err != nil {
		return size, err
	}
	if c.only != nil && c.only.offset != int64(at) {
		return size, nil
	}
	return size, c.addCompressedEntries(c.newContainer(Bundle, at, size), p)
}

// addCompressedEntries unpacks only the table, unless an entry's ID leaves its kind open.
func (c *carver) addCompressedEntries(container *Container, p *packed) error {
	entries, tableSize, err := p.bundleTable()
	if err != nil {
		return err
	}
	var reader Reader
	defer reader.Close()
	sound, _ := c.deviceEntries(int(container.Offset), entries, tableSize, p.size)
	for _, e := range sound {
		image := &Image{Kind: code.AMDGPU, Offset: int64(e.Offset), Size: int64(e.Size), Compression: p.method, packed: p}
		image.Target, err = target.Parse(bundle.TargetID(e.ID))
		if err != nil || !bundle.IsCodeObject(e.ID) {
			plain, err := reader.unpack(p)
			if err != nil {
				return err
			}
			if image.Kind, image.Target, err = identify(plain[e.Offset:][:e.Size], bundle.TargetID(e.ID)); err != nil {
				c.fail(c.st, int(container.Offset), err)
				continue
			}
		}
		high, low := bits.Mul64(e.Size, uint64(len(p.stored)))
		share, _ := bits.Div64(high, low, p.size)
		image.StoredSize = int64(share)
		c.add(container, image, step{offset: container.Offset, size: container.Size, entry: e.number})
	}
	return nil
}
