// Package output prints results as aligned tables, JSON or CSV. Names that come
// from programs and binaries pass through it and stay text.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// Format is the value of --format.
type Format string

// The formats of every command that prints results.
const (
	Table Format = "table"
	JSON  Format = "json"
	CSV   Format = "csv"
)

func (f *Format) String() string { return string(*f) }

// Type names the value in help texts.
func (f *Format) Type() string { return "format" }

// Set parses a format's name, in any case.
func (f *Format) Set(s string) error {
	switch v := Format(strings.ToLower(strings.TrimSpace(s))); v {
	case Table, JSON, CSV:
		*f = v
		return nil
	}
	return errors.New("the formats are table, json and csv")
}

// List prints rows: as a table of the given columns, as one JSON object a line,
// or as CSV with the JSON keys for its header.
func List[T any](w io.Writer, format Format, columns []Column[T], rows []T) error {
	switch format {
	case JSON:
		return writeBlocks(w, blockCount(len(rows)), func(buffer *bytes.Buffer, block int) error {
			encoder, rows := newEncoder(buffer), blockOf(rows, block)
			for i := range rows {
				if err := encoder.Encode(&rows[i]); err != nil {
					return err
				}
			}
			return nil
		})
	case CSV:
		return WriteCSV(w, rows)
	}
	return WriteTable(w, columns, rows)
}

// Document prints one indented JSON document.
func Document(w io.Writer, document any) error {
	encoder := newEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // template arguments should stay readable
	return encoder
}
