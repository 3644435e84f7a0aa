package analysis

import (
	"strings"

	"github.com/warpglass/warpglass/trace"
)

// Some programs number every range, as in "aten::add, op_id = 81". The first exactNames names get a row
// each. Later ones share rows with their numbers replaced by #, and past twice as many, a single row.
const (
	exactNames = 50_000
	otherNames = "(other ranges)"
)

type rangeName struct{ name, domain string }

func (r rangeName) label() string {
	if r.domain == "" {
		return r.name
	}
	return r.domain + ":" + r.name
}

func (r rangeName) is(wanted string) bool {
	return wanted == r.name || r.domain != "" && wanted == r.label()
}

type rangeTotals struct {
	repeats
	group              rangeName    // its name, or the one that it shares with its numbered siblings
	leader             *rangeTotals // the one that stands for its group
	repeated, launches bool         // as far as the survey saw
	isMain             bool
	marks              int64
	launched           Launched
	credited           *scopeUse // last
}

// scopeKey is what the scopes that a report cannot tell apart have in common.
type scopeKey struct {
	totals   *rangeTotals
	parent   *scopeUse
	selected bool
}

type scopeUse struct {
	scopeKey
	launched Launched
	launches bool // as far as the survey saw
	// A step is the outermost range of the steps' name. It is in itself.
	isStep, inStep bool
}

// resolveScopes streams the table, so that each scope costs one pointer.
func (s *summary) resolveScopes(src *source) {
	src.scopes = byID[*scopeUse]{{scopeKey: scopeKey{selected: s.filter.Range == ""}}}
	limit := maxID(int(src.Scopes.Len()))
	for scope, err := range src.Scopes.All() {
		if err != nil {
			s.damage = append(s.damage, err)
		} else if id := int(scope.ID); id >= len(src.scopes) && id <= limit {
			src.scopes = src.scopes.with(id, s.resolveScope(scope, *src.scopes.at(scope.Parent)))
		}
	}
}

func (s *summary) resolveScope(scope trace.Scope, parent *scopeUse) *scopeUse {
	name := rangeName{scope.Name, scope.Domain}
	if s.ranges[name] == nil && len(s.ranges) >= exactNames && !s.wantsRange(name) {
		name.name = withoutNumbers(name.name)
		if s.ranges[name] == nil && len(s.ranges) >= 2*exactNames {
			name = rangeName{name: otherNames}
		}
	}
	wanted := s.wantsRange(name)
	s.foundRange = s.foundRange || wanted
	key := scopeKey{get(s.ranges, name), parent, wanted || parent.selected}
	use := get(s.scopes, key)
	if use.totals == nil {
		use.scopeKey, s.scopeOrder = key, append(s.scopeOrder, use)
	}
	return use
}

func (s *summary) wantsRange(r rangeName) bool {
	return s.filter.Range != "" && r.is(s.filter.Range)
}

func withoutNumbers(name string) string {
	var folded strings.Builder
	folded.Grow(len(name))
	inNumber := false
	for _, c := range []byte(name) {
		isDigit := '0' <= c && c <= '9'
		if !isDigit {
			folded.WriteByte(c)
		} else if !inNumber {
			folded.WriteByte('#')
		}
		inNumber = isDigit
	}
	return folded.String()
}

// creditRanges counts work for every range around its launch, and once for a name that is nested in itself.
func (s *summary) creditRanges() {
	for _, inner := range s.scopeOrder {
		if inner.launched == (Launched{}) {
			continue
		}
		for scope := inner; scope.totals != nil; scope = scope.parent {
			if scope.selected && scope.totals.credited != inner {
				scope.totals.credited = inner
				scope.totals.launched.add(inner.launched)
			}
		}
	}
}
