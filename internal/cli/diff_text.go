package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/warpglass/warpglass/internal/analysis"
	"github.com/warpglass/warpglass/internal/output"
	"github.com/warpglass/warpglass/internal/symbol"
)

// shownLines is how many of a kernel's changed source lines a table shows.
const shownLines = 5

func printDiff(out io.Writer, d *analysis.Diff, dirs []string, top int) error {
	w := bufio.NewWriter(out)
	switch {
	case d.ScaledBy == "steps":
		printLine(w, "%s to %s: %s and %s × %s; times are for %[4]s.", dirs[0], dirs[1], output.Count(d.Old.Steps), output.Count(d.New.Steps), d.Step)
	case d.Scale != 1:
		printLine(w, "%s to %s: by their kernel counts, the new run did %.3g times the work, and times are for that. --same-work says otherwise.", dirs[0], dirs[1], d.Scale)
	default:
		printLine(w, "%s to %s, taken as equal work.", dirs[0], dirs[1])
	}
	for i, run := range []analysis.Run{d.Old, d.New} {
		for _, problem := range run.Problems {
			printLine(w, "INCOMPLETE: %s: %s", dirs[i], problem)
		}
	}
	if len(d.Old.GPUs) > 0 && len(d.New.GPUs) > 0 && !slices.Equal(d.Old.GPUs, d.New.GPUs) {
		printLine(w, "The GPUs differ: %s, then %s.", strings.Join(d.Old.GPUs, " and "), strings.Join(d.New.GPUs, " and "))
	}
	if d.GPU.Verdict.Real() {
		printLine(w, "GPU work got %s: %s (%s), from %s.", d.GPU.Verdict, relative(&d.GPU), signed(d.GPU.Delta), output.Duration(d.GPU.Baseline))
	} else if d.GPU.Baseline > 0 {
		printLine(w, "GPU work takes the same time in all, %s, within noise.", output.Duration(d.GPU.New.Total))
	}

	var quiet [2]int
	for _, section := range []struct {
		header  string
		changes []analysis.Change
	}{{"KERNEL", d.Kernels}, {"COPY", d.Copies}, {"RANGE", d.Ranges}} {
		var changed []analysis.Change
		for _, c := range section.changes {
			switch c.Verdict {
			case analysis.Same:
				quiet[0]++
			case analysis.Uncertain:
				quiet[1]++
			default:
				changed = append(changed, c)
			}
		}
		printChanges(w, section.header, top, changed)
	}
	if quiet != [2]int{} {
		fmt.Fprintf(w, "\nNot shown: %s within noise", output.Count(quiet[0]))
		if quiet[1] > 0 {
			fmt.Fprintf(w, ", and %s with too few samples or unequal work", output.Count(quiet[1]))
		}
		fmt.Fprintln(w, ".")
	}
	return w.Flush()
}

func printChanges(w *bufio.Writer, header string, top int, changes []analysis.Change) {
	mean := func(ns, calls int64) string {
		if calls == 0 {
			return "-"
		}
		return output.Duration(ns)
	}
	printRows(w, "diff", "changes", top, changes,
		output.Right("DELTA", func(c *analysis.Change) string { return signed(c.Delta) }),
		output.Right("CHANGE", relative),
		output.Right("OLD MEAN", func(c *analysis.Change) string { return mean(c.OldMean, c.Old.Calls) }),
		output.Right("NEW MEAN", func(c *analysis.Change) string { return mean(c.NewMean, c.New.Calls) }),
		output.Right("OLD COUNT", func(c *analysis.Change) string { return output.Count(c.Old.Calls) }),
		output.Right("NEW COUNT", func(c *analysis.Change) string { return output.Count(c.New.Calls) }),
		output.Left(header, func(c *analysis.Change) string {
			if why := why(c); why != "" {
				return c.Name + " (" + why + ")"
			}
			return c.Name
		}))
	for i, c := range changes {
		if k := c.Kernel; k != nil && (top == 0 || i < top) && (k.ShapeChanged || k.CodeChanged != nil && *k.CodeChanged) {
			printKernelChange(w, &c)
		}
	}
}

func signed(ns int64) string {
	if ns < 0 {
		return "-" + output.Duration(-ns)
	}
	return "+" + output.Duration(ns)
}

func relative(c *analysis.Change) string {
	if c.Verdict == analysis.Added || c.Baseline <= 0 {
		return string(analysis.Added)
	} else if c.Verdict == analysis.Removed {
		return string(c.Verdict)
	}
	return fmt.Sprintf("%+.1f%%", 100*float64(c.Delta)/float64(c.Baseline))
}

// why names what changed besides the time.
func why(c *analysis.Change) string {
	var causes []string
	if c.CountChanged {
		causes = append(causes, "count")
	}
	k := c.Kernel
	if k != nil && k.ShapeChanged {
		causes = append(causes, "launch shape")
	}
	if k != nil && k.CodeChanged != nil && *k.CodeChanged {
		causes = append(causes, "code")
	}
	switch {
	case len(causes) > 0:
		return strings.Join(causes, " and ") + " changed"
	case k == nil:
		return ""
	case k.CodeChanged == nil:
		return "same launch shape; code not in the trace"
	}
	return "same launch shape and code: look at its data, its neighbours or the clocks"
}

func printKernelChange(w *bufio.Writer, c *analysis.Change) {
	k := c.Kernel
	fmt.Fprintln(w)
	printLine(w, "%s:", c.Name)
	if c.OldSymbol != "" {
		printWrapped(w, "  was           ", symbol.Demangle(c.OldSymbol))
	}
	if k.ShapeChanged {
		printWrapped(w, "  launch        ", fmt.Sprintf("%s → %s", k.Old.Shape, k.New.Shape))
	}
	figure := func(name string, show func(*analysis.Variant) string) {
		if old, now := show(&k.Old), show(&k.New); old != now {
			printLine(w, "  %-13s %s → %s", name, old, now)
		}
	}
	figure("registers", func(v *analysis.Variant) string { return fmt.Sprint(v.Registers) })
	if k.Old.CodeSize > 0 && k.New.CodeSize > 0 {
		figure("spills", func(v *analysis.Variant) string { return fmt.Sprint(v.Spills) })
		figure("stack", func(v *analysis.Variant) string { return output.Bytes(v.Stack) })
		figure("shared", func(v *analysis.Variant) string { return output.Bytes(v.Shared) })
		figure("code size", func(v *analysis.Variant) string { return output.Bytes(v.CodeSize) })
	}
	if k.Old.Occupancy > 0 && k.New.Occupancy > 0 {
		figure("occupancy", func(v *analysis.Variant) string { return fmt.Sprintf("%.0f%%", 100*v.Occupancy) })
	}
	if k.NoListing != "" {
		printWrapped(w, "  instructions  ", "not compared: "+k.NoListing)
	}

	growth := map[string]int{}
	for class, n := range k.New.Mix {
		growth[class] = n
	}
	for class, n := range k.Old.Mix {
		growth[class] = max(growth[class]-n, n-growth[class])
	}
	var mix []string
	for _, class := range slices.SortedFunc(maps.Keys(growth), func(a, b string) int { return cmp.Or(growth[b]-growth[a], cmp.Compare(a, b)) }) {
		if growth[class] > 0 {
			mix = append(mix, fmt.Sprintf("%s %d → %d", class, k.Old.Mix[class], k.New.Mix[class]))
		}
	}
	if len(mix) > 0 {
		printWrapped(w, "  instructions  ", strings.Join(mix, ", "))
	}
	for _, line := range k.Lines[:min(len(k.Lines), shownLines)] {
		text := fmt.Sprintf("%s:%d: %d → %d instructions", line.File, cmp.Or(line.Line, line.OldLine), line.OldInstructions, line.Instructions)
		if line.OldSpills != line.Spills {
			text += fmt.Sprintf(", of which %d → %d spill", line.OldSpills, line.Spills)
		}
		if line.Line == 0 {
			text += " (a line of the old file)"
		}
		printLine(w, "  %s", text)
	}
}
