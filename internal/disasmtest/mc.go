// Package disasmtest runs the disassemblers that tests and benchmarks compare with. It is never shipped.
package disasmtest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/warpglass/warpglass/amdisa"
)

// Plain drops comments, and the spaces that they leave.
func Plain(text string) string {
	if !strings.ContainsAny(text, "/;\t") && !strings.Contains(text, "  ") {
		return strings.TrimSpace(text)
	}
	text, _, _ = strings.Cut(text, "//")
	text, _, _ = strings.Cut(text, ";")
	for {
		before, rest, found := strings.Cut(text, "/*")
		if !found {
			return strings.Join(strings.Fields(text), " ")
		}
		_, after, _ := strings.Cut(rest, "*/")
		text = before + after
	}
}

// Decoded is what a disassembler makes of some bytes. Bytes that it refuses have the zero value.
type Decoded struct {
	Text string
	Size int
}

// Ours decodes the first instruction of an encoding.
func Ours(d *amdisa.Decoder, encoding []byte) Decoded {
	inst, err := d.Decode(encoding, 0)
	if err != nil {
		return Decoded{}
	}
	return Decoded{Plain(inst.String()), inst.Size}
}

// LLVM decodes the first instruction of each encoding with llvm-objdump. Each gets a symbol of its own,
// at which the disassembler starts afresh, and is padded with zeros to amdisa.MaxSize.
func LLVM(target string, wave int, encodings [][]byte) ([]Decoded, error) {
	folder, err := os.MkdirTemp("", "warpglass-oracle")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	var source bytes.Buffer
	for i, encoding := range encodings {
		padded := Padded(encoding)
		fmt.Fprintf(&source, ".type e%d,@function\ne%d: .long ", i, i)
		for at := 0; at < len(padded); at += 4 {
			fmt.Fprintf(&source, "%d,", binary.LittleEndian.Uint32(padded[at:]))
		}
		source.WriteString("0\n")
	}
	object := filepath.Join(folder, "encodings.o")
	assemble := exec.Command("llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "--amdhsa-code-object-version=6", "-mcpu="+target, "-filetype=obj", "-o", object)
	assemble.Stdin = &source
	if output, err := assemble.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("llvm-mc: %w: %s", err, output)
	}
	decoded := make([]Decoded, len(encodings))
	return decoded, Objdump(object, wave, func(address uint64, d Decoded) {
		if address%(amdisa.MaxSize+4) == 0 && !strings.HasPrefix(d.Text, ".long") {
			decoded[address/(amdisa.MaxSize+4)] = d
		}
	})
}

// Padded gives an encoding as LLVM sees it.
func Padded(encoding []byte) []byte {
	padded := make([]byte, amdisa.MaxSize)
	copy(padded, encoding)
	return padded
}

// Objdump calls visit with each line that llvm-objdump prints for a code object, without comments.
func Objdump(path string, wave int, visit func(address uint64, d Decoded)) error {
	command := exec.Command("llvm-objdump-22", "--disassemble", "--disassemble-zeroes", fmt.Sprint("--mattr=+wavefrontsize", wave), path)
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(output)
	lines.Buffer(make([]byte, 1<<16), 1<<24)
	for lines.Scan() {
		text, comment, found := strings.Cut(lines.Text(), "// ")
		hex, words, _ := strings.Cut(comment, ": ")
		if address, err := strconv.ParseUint(hex, 16, 64); found && err == nil {
			words, _, _ = strings.Cut(words, " <")
			words, _, _ = strings.Cut(words, " ;")
			visit(address, Decoded{Plain(text), (len(words) + 1) / 9 * 4})
		}
	}
	if err := command.Wait(); err != nil {
		return fmt.Errorf("llvm-objdump %s: %w", path, err)
	}
	return lines.Err()
}
