package binscan

import (
	"sync"

	"github.com/warpglass/warpglass/internal/symbol"
)

// Name is a function's symbol. A library has each for many targets, so a scan
// keeps one copy, and demangles and matches it at most once.
type Name struct {
	Symbol string

	scan                               *Scan
	demangled, family                  string
	selected                           bool
	demangleOnce, familyOnce, pickOnce sync.Once
}

// Name gives the scan's copy of a symbol.
func (s *Scan) Name(symbol string) *Name {
	name, ok := s.names.Load(symbol)
	if !ok {
		name, _ = s.names.LoadOrStore(symbol, &Name{Symbol: symbol, scan: s})
	}
	return name.(*Name)
}

// Demangled gives the full signature.
func (n *Name) Demangled() string {
	n.demangleOnce.Do(func() { n.demangled = symbol.Demangle(n.Symbol) })
	return n.demangled
}

// Family gives the name that all instances of a template share.
func (n *Name) Family() string {
	n.familyOnce.Do(func() { n.family = symbol.Family(n.Symbol) })
	return n.family
}

// Selected tells whether the scan's pattern matches the name, mangled or not.
func (n *Name) Selected() bool {
	n.pickOnce.Do(func() {
		pattern := n.scan.Kernel
		n.selected = pattern == nil || pattern.MatchString(n.Symbol) || pattern.MatchString(n.Demangled())
	})
	return n.selected
}
