package analysis

import (
	"slices"
	"strings"

	"github.com/warpglass/warpglass/internal/symbol"
)

// matchKernels pairs kernels by symbol. Those left over are paired by less and less of their names, where that is unambiguous:
// an anonymous namespace, a parameter, a template argument or a generated number may have changed.
func matchKernels(sides [2]*summary, left [2][]Kernel) []Change {
	changes := []Change{}
	for _, key := range []func(*Kernel) string{
		func(k *Kernel) string { return k.Symbol },
		func(k *Kernel) string { return k.Demangled },
		func(k *Kernel) string { return k.Demangled[:strings.LastIndex(k.Demangled, ">(")+1] },
		func(k *Kernel) string { return symbol.Family(k.Symbol) },
		func(k *Kernel) string { return strings.TrimRight(symbol.Family(k.Symbol), "0123456789") },
	} {
		groups := map[string]*[2][]Kernel{}
		for side, kernels := range left {
			for _, k := range kernels {
				group := get(groups, key(&k))
				group[side] = append(group[side], k)
			}
		}
		left = [2][]Kernel{}
		for name, group := range groups {
			if name == "" || len(group[0]) != 1 || len(group[1]) != 1 {
				left[0], left[1] = append(left[0], group[0]...), append(left[1], group[1]...)
				continue
			}
			old, now := group[0][0].Symbol, group[1][0].Symbol
			c := Change{Name: group[1][0].Name, Symbol: now, oldKernel: sides[0].kernels[old], newKernel: sides[1].kernels[now]}
			if old != now {
				c.OldSymbol = old
			}
			changes = append(changes, c)
		}
	}
	for _, k := range left[0] {
		changes = append(changes, Change{Name: k.Name, Symbol: k.Symbol, oldKernel: sides[0].kernels[k.Symbol], newKernel: new(kernelTotals)})
	}
	for _, k := range left[1] {
		changes = append(changes, Change{Name: k.Name, Symbol: k.Symbol, oldKernel: new(kernelTotals), newKernel: sides[1].kernels[k.Symbol]})
	}
	return changes
}

// usualRatio is the median ratio of the counts of the kernels that repeat and take some of the time.
func usualRatio(kernels []Change) (float64, bool) {
	var total int64
	for _, k := range kernels {
		total += k.oldKernel.total
	}
	var ratios []float64
	for _, k := range kernels {
		old, now := k.oldKernel, k.newKernel
		if min(old.count, now.count) > 0 && max(old.count, now.count) >= fewestSamples && old.total >= total/100 {
			ratios = append(ratios, float64(now.count)/float64(old.count))
		}
	}
	if len(ratios) == 0 {
		return 0, false
	}
	slices.Sort(ratios)
	return min(max(1, ratios[(len(ratios)-1)/2]), ratios[len(ratios)/2]), true // of two, the one nearer to equal work
}
