package analysis

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/warpglass/warpglass/trace"
)

// describe fills in what the manifests and entities say, and whether the trace is whole.
func (s *summary) describe(report *Report) {
	report.Problems, report.Gaps = []string{}, []Gap{}
	report.Processes, report.CodeObjects = []Process{}, []CodeObject{}
	problem := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(report.Problems, text) {
			report.Problems = append(report.Problems, text)
		}
	}
	for _, src := range s.sources {
		report.Notes = append(report.Notes, src.Notes...)
		report.Dropped += src.Dropped
		report.Invalid += src.Invalid
		report.Waits += src.Waits
		report.WaitTime += src.WaitTime
		report.Duration = max(report.Duration, src.Latest.Time+src.offset)
		switch {
		case src.Live():
			report.Live = true
			problem("it is still being recorded")
		case src.Error != "":
			problem("the recorder could not go on writing: %s", src.Error)
		case !src.Closed:
			problem("the recorder was killed, so the last second may be missing")
		}
		s.damage = append(s.damage, src.Damage...)
		s.describeProcesses(report, src)
	}
	s.describeUnfinished(report)

	// Ranks tend to fail alike, so each reason is given once.
	sharing := map[string]int{}
	for _, gap := range report.Gaps {
		sharing[gap.Reason]++
	}
	for _, gap := range report.Gaps {
		switch n := sharing[gap.Reason]; {
		case n == 1:
			problem("process %d: %s", gap.PID, gap.Reason)
		case n > 1:
			problem("process %d and %d more: %s", gap.PID, n-1, gap.Reason)
		}
		delete(sharing, gap.Reason)
	}
	if report.Dropped > 0 {
		problem("%d records were dropped", report.Dropped)
	}
	const listed = 20
	for _, err := range s.damage[:min(len(s.damage), listed)] {
		problem("damaged: %v", err)
	}
	if len(s.damage) > listed {
		problem("%d more files are damaged", len(s.damage)-listed)
	}
	report.Complete = len(report.Problems) == 0
}

func (s *summary) describeProcesses(report *Report, src *source) {
	pid, since := src.pid, src.since
	runtimes := map[int32][]trace.Runtime{}
	for _, runtime := range src.Runtimes {
		runtimes[runtime.Process] = append(runtimes[runtime.Process], runtime)
	}
	for _, p := range src.Processes {
		report.UsedGPU = report.UsedGPU || p.UsedGPU
		if s.filter.selectsPID(p.PID) {
			report.Processes = append(report.Processes, Process{
				PID: p.PID, Parent: p.Parent, Argv: orEmpty(p.Argv), Rank: p.Rank, Host: src.Host, Environment: orEmpty(p.Environment),
				Start: since(p.Start), End: since(p.End), Ending: p.Ending, Status: p.Status, Runtimes: orEmpty(runtimes[p.ID]),
			})
		}
	}
	for _, gap := range src.Gaps {
		report.Gaps = append(report.Gaps, Gap{pid(gap.Process), since(gap.Start), gap.Reason})
	}
	unloaded := map[int32]*int64{}
	for _, unload := range src.Unloads {
		unloaded[unload.CodeObject] = new(since(unload.Start))
	}
	for i, c := range src.CodeObjects {
		if !*src.processes.at(c.Process) {
			continue
		}
		object := CodeObject{
			URI: s.codeURI(&src.CodeObjects[i]), LoadedFrom: c.LoadedFrom, Target: c.Target, Size: c.Size, PID: pid(c.Process),
			Start: since(c.Start), End: unloaded[c.ID], LoadBase: uint64(c.LoadBase), LoadSize: c.LoadSize, LoadDelta: c.LoadDelta,
		}
		if device := src.Devices.Get(c.Device); device != nil {
			object.Device = &device.Index
		}
		report.CodeObjects = append(report.CodeObjects, object)
	}
}

func (src *source) pid(process int32) int32 {
	if p := src.Processes.Get(process); p != nil {
		return p.PID
	}
	return 0
}

// since gives a time of the recorder's as one since the trace began.
func (src *source) since(time int64) int64 { return max(0, time+src.offset) }

// codeURI is empty for a row whose hash is not one.
func (s *summary) codeURI(object *trace.CodeObject) string {
	path, err := s.trace.CodePath(object)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: "file", Path: path}).String()
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
