// Package span slices untrusted data without overflow or panic.
package span

import "bytes"

// At gives size bytes at offset, if data holds them.
func At(data []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset : offset+size : offset+size], true
}

// Table gives count records of the given size at offset, if data holds them.
func Table(data []byte, offset, count, size uint64) ([]byte, bool) {
	if count > uint64(len(data))/size {
		return nil, false
	}
	return At(data, offset, count*size)
}

// CString gives the bytes from offset to the next NUL, or to the end of data.
func CString(data []byte, offset uint64) []byte {
	if offset >= uint64(len(data)) {
		return nil
	}
	text := data[offset:]
	if end := bytes.IndexByte(text, 0); end >= 0 {
		return text[:end]
	}
	return text
}

// HasPrefix tells whether data starts with prefix.
func HasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}
