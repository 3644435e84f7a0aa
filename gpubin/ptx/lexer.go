package ptx

import (
	"bytes"
	"strconv"

	"github.com/warpglass/warpglass/gpubin/internal/span"
)

type lexer struct {
	text []byte
	at   int
}

var (
	endsWord     = byteSet(" \t\r\n{}()[],;\"/")
	mattersBlock = byteSet("{}\"/")
)

func byteSet(members string) (set [256]bool) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

// next gives a word or a punctuation mark, and nil at the end. Comments and strings are dropped.
func (l *lexer) next() []byte {
	for l.at < len(l.text) {
		start := l.at
		if c := l.text[start]; c == ' ' || c == '\t' || c == '\r' || c == '\n' {
			l.at++
		} else if !l.skipOpaque() {
			for l.at++; !endsWord[c] && l.at < len(l.text) && !endsWord[l.text[l.at]]; {
				l.at++
			}
			return l.text[start:l.at]
		}
	}
	return nil
}

// skipOpaque passes over a comment or a string, if one starts here.
func (l *lexer) skipOpaque() bool {
	var open, end string
	switch rest := l.text[l.at:]; {
	case span.HasPrefix(rest, "//"):
		open, end = "//", "\n"
	case span.HasPrefix(rest, "/*"):
		open, end = "/*", "*/"
	case rest[0] == '"':
		open, end = `"`, `"`
	default:
		return false
	}
	_, rest, _ := bytes.Cut(l.text[l.at+len(open):], []byte(end))
	l.at = len(l.text) - len(rest)
	return true
}

// skipBlock passes the brace that closes the one just read, and tells whether there is one.
func (l *lexer) skipBlock() bool {
	for depth := 1; depth > 0; {
		text, at := l.text, l.at
		for at < len(text) && !mattersBlock[text[at]] {
			at++
		}
		if l.at = at; at == len(text) {
			return false
		}
		if l.skipOpaque() {
			continue
		}
		switch l.at++; text[at] {
		case '{':
			depth++
		case '}':
			depth--
		}
	}
	return true
}

func (l *lexer) accept(token string) bool {
	ahead := *l
	if string(ahead.next()) != token {
		return false
	}
	*l = ahead
	return true
}

func (l *lexer) number() int {
	n, _ := strconv.ParseUint(string(l.next()), 0, 16)
	return int(n)
}
