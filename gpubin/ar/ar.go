// Package ar reads static libraries, in the GNU and BSD formats.
package ar

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

// Magic starts an archive. ThinMagic starts one that only names its members.
const (
	Magic     = "!<arch>\n"
	ThinMagic = "!<thin>\n"
)

const (
	headerSize    = 60
	maxNameLength = 4096
)

// Member is a file in an archive. Names need not be distinct.
type Member struct {
	Name   string
	Offset int
	Data   []byte
}

// Members lists the files of the archive in data. After damage it gives an error and
// the members so far, the last of which may be cut short.
func Members(data []byte) ([]Member, error) {
	var members []Member
	var longNames []byte
	for at := len(Magic); at < len(data); at += at & 1 {
		header, ok := span.At(data, uint64(at), headerSize)
		if !ok || string(header[58:]) != "`\n" {
			return members, fmt.Errorf("truncated or corrupt archive: no member header at offset %d", at)
		}
		m := Member{Name: strings.TrimRight(string(header[:16]), " "), Offset: at + headerSize}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 64)
		if m.Data, ok = span.At(data, uint64(m.Offset), size); err != nil || !ok {
			m.Data = data[m.Offset:]
			return append(members, m), fmt.Errorf("truncated or corrupt archive: the member at offset %d claims %q bytes, and %d are left",
				at, bytes.TrimSpace(header[48:58]), len(m.Data))
		}
		at = m.Offset + len(m.Data)
		switch m.Name {
		case "/", "/SYM64/":
		case "//":
			longNames = m.Data
		default:
			m.resolveName(longNames)
			members = append(members, m)
		}
	}
	return members, nil
}

func (m *Member) resolveName(longNames []byte) {
	prefix, digits, _ := strings.Cut(m.Name, "/")
	switch n, err := strconv.ParseUint(digits, 10, 31); {
	case err != nil:
	case prefix == "" && int(n) < len(longNames): // GNU: an offset in the table of names
		name, _, _ := bytes.Cut(longNames[n:min(int(n)+maxNameLength, len(longNames))], []byte("\n"))
		m.Name = string(name)
	case prefix == "#1" && int(n) <= len(m.Data): // BSD: the length of a name before the contents
		m.Name, m.Offset, m.Data = string(span.CString(m.Data[:n], 0)), m.Offset+int(n), m.Data[n:]
	}
	m.Name = strings.TrimSuffix(m.Name, "/")
}
