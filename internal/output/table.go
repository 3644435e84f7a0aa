package output

import (
	"bytes"
	"io"
	"unicode/utf8"

	"github.com/warpglass/warpglass/internal/parallel"
)

// Column is one column of a table. Long names belong in the last one, which is not padded.
// Cell may be called from several goroutines at once.
type Column[T any] struct {
	Header string
	Right  bool
	Cell   func(*T) string
}

// Left makes a column of text.
func Left[T any](header string, cell func(*T) string) Column[T] {
	return Column[T]{Header: header, Cell: cell}
}

// Right makes a column of figures.
func Right[T any](header string, cell func(*T) string) Column[T] {
	return Column[T]{Header: header, Right: true, Cell: cell}
}

// WriteTable prints a header and aligned rows.
func WriteTable[T any](w io.Writer, columns []Column[T], rows []T) error {
	// A last column of text needs no width, so its long cells are neither measured nor kept.
	padded := columns
	if last := len(columns) - 1; last >= 0 && !columns[last].Right {
		padded = columns[:last]
	}
	blocks, blockWidths := make([]paddedCells, blockCount(len(rows))), make([][]int, blockCount(len(rows)))
	parallel.For(len(blocks), func(b int) {
		blocks[b], blockWidths[b] = measure(padded, blockOf(rows, b))
	})
	widths := make([]int, len(padded))
	for c, column := range padded {
		widths[c] = utf8.RuneCountInString(column.Header)
		for _, block := range blockWidths {
			widths[c] = max(widths[c], block[c])
		}
	}

	return writeBlocks(w, len(blocks)+1, func(buffer *bytes.Buffer, b int) error {
		if b == 0 {
			header := line{text: buffer}
			for c, column := range padded {
				header.pad([]byte(column.Header), widths[c], column.Right)
			}
			for _, column := range columns[len(padded):] {
				header.last(column.Header)
			}
			return buffer.WriteByte('\n')
		}
		cells, rows := blocks[b-1], blockOf(rows, b-1)
		for i := range rows {
			row := line{text: buffer}
			for c := range padded {
				row.pad(cells.next(), widths[c], padded[c].Right)
			}
			for _, column := range columns[len(padded):] {
				row.last(Text(column.Cell(&rows[i])))
			}
			buffer.WriteByte('\n')
		}
		return nil
	})
}

// paddedCells holds cells that each end in a line break, which Text has taken out of them.
type paddedCells []byte

func (p *paddedCells) next() []byte {
	end := 0
	for (*p)[end] != '\n' {
		end++
	}
	cell := (*p)[:end]
	*p = (*p)[end+1:]
	return cell
}

func measure[T any](columns []Column[T], rows []T) (paddedCells, []int) {
	cells, widths := make(paddedCells, 0, 6*len(columns)*len(rows)), make([]int, len(columns))
	for i := range rows {
		for c := range columns {
			cell := Text(columns[c].Cell(&rows[i]))
			cells, widths[c] = append(append(cells, cell...), '\n'), max(widths[c], utf8.RuneCountInString(cell))
		}
	}
	return cells, widths
}

// line writes one row. Spaces wait for the next text, so that no line ends in them.
type line struct {
	text *bytes.Buffer
	owed int
}

func (l *line) settle() {
	const spaces = "                                "
	for ; l.owed > 0; l.owed -= len(spaces) {
		l.text.WriteString(spaces[:min(l.owed, len(spaces))])
	}
	l.owed = 0
}

func (l *line) pad(cell []byte, width int, right bool) {
	padding := width - utf8.RuneCount(cell)
	if right {
		l.owed, padding = l.owed+padding, 0
	}
	if len(cell) > 0 {
		l.settle()
		l.text.Write(cell)
	}
	l.owed += padding + 2
}

func (l *line) last(cell string) {
	if cell != "" {
		l.settle()
		l.text.WriteString(cell)
	}
}
