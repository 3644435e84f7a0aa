package output

import (
	"bufio"
	"io"
	"unicode/utf8"
)

// Column is one column of a table. Long names belong in the last one, which is not padded.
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
	cells := make([]string, 0, (len(rows)+1)*len(columns))
	for _, column := range columns {
		cells = append(cells, column.Header)
	}
	for i := range rows {
		for _, column := range columns {
			cells = append(cells, Text(column.Cell(&rows[i])))
		}
	}
	widths := make([]int, len(columns))
	for i, cell := range cells {
		c := i % len(columns)
		widths[c] = max(widths[c], utf8.RuneCountInString(cell))
	}

	buffered := bufio.NewWriterSize(w, 1<<16)
	owed := 0 // spaces wait for the next text, so that no line ends in them
	for i, cell := range cells {
		c := i % len(columns)
		padding := widths[c] - utf8.RuneCountInString(cell)
		if columns[c].Right {
			owed, padding = owed+padding, 0
		}
		if cell != "" {
			for ; owed > 0; owed-- {
				buffered.WriteByte(' ')
			}
			buffered.WriteString(cell)
		}
		owed += padding + 2
		if c == len(columns)-1 {
			buffered.WriteByte('\n')
			owed = 0
		}
	}
	return buffered.Flush()
}
