package analysis

import (
	"cmp"
	"slices"
)

type interval struct{ start, end int64 }

// union measures the time that a set of intervals covers, holding only those that later ones could overlap.
type union struct {
	settled int64
	pending []interval // sorted and disjoint
}

// coalesce sorts intervals and joins those that touch.
func coalesce(intervals []interval) []interval {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	joined := intervals[:0]
	for _, next := range intervals {
		joined = extend(joined, next)
	}
	return joined
}

// extend adds an interval that starts no earlier than the last one.
func extend(joined []interval, next interval) []interval {
	if last := len(joined) - 1; last >= 0 && next.start <= joined[last].end {
		joined[last].end = max(joined[last].end, next.end)
		return joined
	}
	return append(joined, next)
}

// add takes coalesced intervals.
func (u *union) add(more []interval) {
	merged, old := make([]interval, 0, len(u.pending)+len(more)), u.pending
	for len(old)+len(more) > 0 {
		if len(old) == 0 || len(more) > 0 && more[0].start < old[0].start {
			old, more = more, old
		}
		merged, old = extend(merged, old[0]), old[1:]
	}
	u.pending = merged
}

// settle is told that no interval still to come starts before the given time.
func (u *union) settle(before int64) {
	for len(u.pending) > 0 && u.pending[0].end <= before {
		u.settled += u.pending[0].end - u.pending[0].start
		u.pending = u.pending[1:]
	}
}
