package cli

import (
	"bufio"

	"github.com/warpglass/warpglass/internal/analysis"
	"github.com/warpglass/warpglass/internal/output"
)

func (v reportView) printStacks(w *bufio.Writer, r *analysis.Report) {
	var total int64
	for _, path := range r.CallPaths {
		total += path.GPUTime
	}
	printSection(w, "lines", v.top, r.OwnLines,
		output.Right("GPU TIME", func(l *analysis.OwnLine) string { return launchedTime(l.Launched) }),
		output.Right("SHARE", func(l *analysis.OwnLine) string { return output.Percent(l.GPUTime, total) }),
		output.Right("LAUNCHES", func(l *analysis.OwnLine) string { return output.Count(l.Kernels + l.Copies) }),
		output.Right("WAITS", func(l *analysis.OwnLine) string { return output.Count(l.Waits) }),
		output.Right("WAITED", func(l *analysis.OwnLine) string {
			if l.Waits == 0 {
				return "-"
			}
			return output.Duration(l.WaitTime)
		}),
		output.Left("YOUR LINE", func(l *analysis.OwnLine) string { return l.Place() + " in " + l.Function }))
	printSection(w, "call paths", v.top, r.CallPaths,
		output.Right("GPU TIME", func(p *analysis.CallPath) string { return output.Duration(p.GPUTime) }),
		output.Right("SHARE", func(p *analysis.CallPath) string { return output.Percent(p.GPUTime, total) }),
		output.Right("LAUNCHES", func(p *analysis.CallPath) string { return output.Count(p.Kernels + p.Copies) }),
		output.Left("CALL PATH", func(p *analysis.CallPath) string { return p.Name }))
}
