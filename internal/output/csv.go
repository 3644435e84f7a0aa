package output

import (
	"bytes"
	"encoding/csv"
	"io"
	"reflect"
	"strconv"
	"strings"
)

// WriteCSV prints structs under their JSON keys. Nested values are written as JSON.
func WriteCSV[T any](w io.Writer, rows []T) error {
	var header []string
	var fields [][]int
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
			header = append(header, key)
			fields = append(fields, field.Index)
		}
	}
	if err := csv.NewWriter(w).WriteAll([][]string{header}); err != nil {
		return err
	}
	return writeBlocks(w, blockCount(len(rows)), func(buffer *bytes.Buffer, block int) (err error) {
		writer, record, rows := csv.NewWriter(buffer), make([]string, len(fields)), blockOf(rows, block)
		for i := range rows {
			row := reflect.ValueOf(&rows[i]).Elem()
			for c, index := range fields {
				if record[c], err = csvCell(row.FieldByIndex(index)); err != nil {
					return err
				}
			}
			writer.Write(record)
		}
		writer.Flush()
		return writer.Error()
	})
}

func csvCell(v reflect.Value) (string, error) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return spreadsheetText(v.String()), nil
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), nil
	case kind == reflect.Bool:
		return strconv.FormatBool(v.Bool()), nil
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), nil
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return "", nil
	case kind == reflect.Pointer:
		return csvCell(v.Elem())
	}
	var text strings.Builder
	err := newEncoder(&text).Encode(v.Interface())
	return Text(strings.TrimSuffix(text.String(), "\n")), err
}

// spreadsheetText keeps a spreadsheet from running a name as a formula.
func spreadsheetText(s string) string {
	s = Text(s)
	if start := strings.TrimLeft(s, " "); start != "" && strings.IndexByte("=+-@", start[0]) >= 0 {
		return "'" + s
	}
	return s
}
