package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warpglass/warpglass/internal/analysis"
	"github.com/warpglass/warpglass/internal/output"
	"github.com/warpglass/warpglass/internal/record/cuda"
	"github.com/warpglass/warpglass/trace"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [flags] OLD NEW",
		Short: "Say what got slower or faster between two traces, and why",
		Long: "Compare the kernels, copies and ranges of two traces for equal work, tell changes from noise,\n" +
			"and say whether a kernel's launch shape or its code changed.",
		Example: "  warpglass diff before after\n  warpglass diff before after --fail-over 5%",
		Args:    cobra.ExactArgs(2),
	}
	parseFilter := filterFlags(cmd)
	flags := cmd.Flags()
	var limit percentage
	flags.Var(&limit, "fail-over", "exit with status 1 if anything that matters got slower by more than this `percentage`, such as 5%")
	sameWork := flags.Bool("same-work", false, "take the runs to have done equal work, whatever their counts of steps and kernels")
	nvdisasm := flags.String("nvdisasm", "", "`path` of nvdisasm, which compares NVIDIA instructions (default: as disasm finds it)")
	parseTop := topFlag(cmd)
	format := formatFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := parseFilter()
		top, topErr := parseTop()
		if err = errors.Join(err, topErr); err != nil {
			return err
		}
		var traces [2]*trace.Trace
		for i, dir := range args {
			if traces[i], err = trace.Open(dir); err != nil {
				return err
			}
		}
		diff, err := analysis.Compare(traces[0], traces[1], analysis.DiffOptions{
			Filter: filter, SameWork: *sameWork, Nvdisasm: cuda.Nvdisasm(*nvdisasm),
		})
		if err != nil {
			return err
		}
		result := gatedDiff{Diff: diff}
		if flags.Changed("fail-over") {
			result.Gate = &gate{float64(limit), gateFailures(diff, float64(limit), args)}
		}
		switch w := cmd.OutOrStdout(); *format {
		case output.JSON:
			err = output.Document(w, result)
		case output.CSV:
			err = output.WriteCSV(w, flattenDiff(diff))
		default:
			err = printDiff(w, diff, args, top)
		}
		if err != nil || result.Gate == nil || len(result.Gate.Failures) == 0 {
			return err
		}
		for _, failure := range result.Gate.Failures[:min(len(result.Gate.Failures), summaryRows)] {
			warn(cmd, "--fail-over %s: %s", &limit, failure)
		}
		return exitStatus(exitFailure)
	}
	return cmd
}

type gatedDiff struct {
	*analysis.Diff
	Gate *gate `json:"gate,omitempty"`
}

type gate struct {
	Percent  float64  `json:"percent"`
	Failures []string `json:"failures"`
}

// gateFailures lets no trace pass that may lack the work which got slower.
func gateFailures(d *analysis.Diff, percent float64, dirs []string) []string {
	failures := []string{}
	for i, run := range []analysis.Run{d.Old, d.New} {
		if !run.Complete {
			failures = append(failures, fmt.Sprintf("%s is incomplete: %s", dirs[i], run.Problems[0]))
		}
	}
	if d.GPU.New.Calls == 0 && d.GPU.Old.Calls > 0 {
		failures = append(failures, dirs[1]+" has no GPU work")
	}
	for _, c := range d.Regressions(percent / 100) {
		failures = append(failures, fmt.Sprintf("%s got slower: %s (%s)", c.Name, relative(&c), signed(c.Delta)))
	}
	return failures
}

// percentage takes 5% and 5 alike.
type percentage float64

func (p *percentage) Type() string { return "percentage" }

func (p *percentage) String() string {
	if *p == 0 {
		return "0"
	}
	return fmt.Sprintf("%g%%", float64(*p))
}

func (p *percentage) Set(text string) error {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0):
		return errors.New("give a percentage, such as 5% or 2.5%")
	case !marked && value > 0 && value < 1:
		return fmt.Errorf("that could be a fraction or a percentage: write %.6g%% or %g%%", 100*value, value)
	}
	*p = percentage(value)
	return nil
}

type flatChange struct {
	Section  string           `json:"section"`
	Name     string           `json:"name"`
	Verdict  analysis.Verdict `json:"verdict"`
	Delta    int64            `json:"delta_ns"`
	Baseline int64            `json:"baseline_ns"`
	OldCalls int64            `json:"old_calls"`
	NewCalls int64            `json:"new_calls"`
	OldTotal int64            `json:"old_total_ns"`
	NewTotal int64            `json:"new_total_ns"`
	Why      string           `json:"why"`
}

func flattenDiff(d *analysis.Diff) []flatChange {
	var rows []flatChange
	for _, problem := range slices.Concat(d.Old.Problems, d.New.Problems) {
		rows = append(rows, flatChange{Section: "problem", Name: problem})
	}
	add := func(section string, changes ...analysis.Change) {
		for _, c := range changes {
			rows = append(rows, flatChange{section, c.Name, c.Verdict, c.Delta, c.Baseline, c.Old.Calls, c.New.Calls, c.Old.Total, c.New.Total, why(&c)})
		}
	}
	add("gpu", d.GPU)
	add("kernel", d.Kernels...)
	add("copy", d.Copies...)
	add("range", d.Ranges...)
	return rows
}
