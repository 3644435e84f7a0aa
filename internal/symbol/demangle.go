// Package symbol turns kernel symbols into names that people can read.
package symbol

import "github.com/ianlancetaylor/demangle"

// Substitutions let a short symbol expand exponentially; names stop at 2^16 bytes.
var lengthLimit = demangle.MaxLength(16)

// Demangle gives the full signature of a C++ or Rust symbol, and any other symbol unchanged.
func Demangle(symbol string) string {
	return demangle.Filter(symbol, lengthLimit)
}

// Family gives the qualified name without template arguments and parameters,
// which all instances of one template share.
func Family(symbol string) string {
	return demangle.Filter(symbol, lengthLimit, demangle.NoParams, demangle.NoTemplateParams)
}
