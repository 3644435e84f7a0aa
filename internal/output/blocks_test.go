package output

import (
	"fmt"
	"strings"
	"testing"
)

func TestLongListsKeepOrderAndAlignment(t *testing.T) {
	rows := make([]row, 5000)
	table, lines := "   N  NAME\n", ""
	for i := range rows {
		rows[i] = row{Name: "x", Count: i}
		table += fmt.Sprintf("%4d  x\n", i)
		lines += fmt.Sprintf(`{"name":"x","count":%d,"rank":null}`+"\n", i)
	}
	columns := []Column[row]{Right("N", func(r *row) string { return fmt.Sprint(r.Count) }), Left("NAME", func(r *row) string { return r.Name })}
	for format, want := range map[Format]string{Table: table, JSON: lines} {
		var got strings.Builder
		if err := List(&got, format, columns, rows); err != nil || got.String() != want {
			t.Errorf("%s differs: %v", format, err)
		}
	}
}

func TestEveryByteAtEveryPlaceIsJudged(t *testing.T) {
	for place := range 11 {
		for c := range 256 {
			text := []byte("~ ~ ~ ~ ~ ~")
			text[place] = byte(c)
			if printableASCII(string(text)) != (' ' <= c && c <= '~') {
				t.Fatalf("%q is misjudged", text)
			}
		}
	}
}
