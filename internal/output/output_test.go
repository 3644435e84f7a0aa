package output

import (
	"strings"
	"testing"
)

type row struct {
	Name  string   `json:"name"`
	Count int      `json:"count"`
	Rank  *int     `json:"rank"`
	Args  []string `json:"args,omitempty"`
}

func TestListKeepsNamesAsText(t *testing.T) {
	rows := []row{{Name: "=cmd|'x'", Count: -1200}, {Name: "a<b>\x1b[2J\xff\u202e", Count: 3, Rank: new(7), Args: []string{"x y"}}}
	columns := []Column[row]{
		Right("COUNT", func(r *row) string { return Count(r.Count) }),
		Left("NAME", func(r *row) string { return r.Name }),
	}
	for format, want := range map[Format]string{
		Table: " COUNT  NAME\n-1,200  =cmd|'x'\n     3  a<b>\\x1b[2J\\xff\\u202e\n",
		CSV:   "name,count,rank,args\n'=cmd|'x',-1200,,\na<b>\\x1b[2J\\xff\\u202e,3,7,\"[\"\"x y\"\"]\"\n",
		JSON:  "{\"name\":\"=cmd|'x'\",\"count\":-1200,\"rank\":null}\n{\"name\":\"a<b>\\u001b[2J\\ufffd\u202e\",\"count\":3,\"rank\":7,\"args\":[\"x y\"]}\n",
	} {
		var got strings.Builder
		if err := List(&got, format, columns, rows); err != nil || got.String() != want {
			t.Errorf("%s: got %q, %v\nwant %q", format, got.String(), err, want)
		}
	}
}

func TestUnits(t *testing.T) {
	for _, c := range [][2]string{
		{Duration(999), "999 ns"}, {Duration(999_600), "1.00 ms"}, {Duration(12_340), "12.3 µs"},
		{Duration(4e12), "4000 s"}, {Bytes(-1536), "-1.50 KiB"}, {Count(-123456), "-123,456"},
		{Bandwidth(25.3e9), "25.3 GB/s"}, {Percent(1, 8), "12.5%"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
