package analysis

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warpglass/warpglass/trace"
)

type deviceTotals struct {
	Device
	first, last int64 // of its work, in and out of the window
	worked      bool
	busy        union
}

type kernelTotals struct {
	durations
	inGraphs int64
}

type copyName struct {
	direction trace.Direction
	host      trace.MemoryKind
}

type copyTotals struct {
	durations
	bytes int64
}

type callTotals struct {
	durations
	kind     trace.CallKind
	errors   int64
	launched Launched
}

// job reads one segment.
type job struct {
	earliest int64 // of its GPU work; math.MaxInt64 if it holds none
	run      func(busy map[*deviceTotals][]interval) error
	done     bool
}

// newJobs makes a job of each segment. Decoding is what takes the time, so batches are added up under a lock.
func newJobs[T trace.Row](src *source, table trace.Table[T], lock *sync.Mutex, isGPUWork bool, columns []string,
	add func(*source, []T, map[*deviceTotals][]interval),
) (jobs []job) {
	for _, segment := range table.Segments {
		j := job{earliest: math.MaxInt64, run: func(busy map[*deviceTotals][]interval) error {
			for batch, err := range segment.Batches(columns...) {
				if err != nil {
					return err
				}
				lock.Lock()
				add(src, batch, busy)
				lock.Unlock()
			}
			return nil
		}}
		if isGPUWork {
			j.earliest = segment.Earliest + src.offset
		}
		jobs = append(jobs, j)
	}
	return jobs
}

// scan adds up all events, in memory that does not grow with their number.
func (s *summary) scan() {
	// Columns that no filter looks at are not read.
	host := []string{"duration"}
	if s.filter.From > 0 || s.filter.To > 0 {
		host = append(host, "start")
	}
	if len(s.filter.PIDs) > 0 {
		host = append(host, "process")
	}
	calls := slices.Concat(host, []string{"api", "result"})
	if s.filter.Range != "" {
		calls = append(calls, "scope")
	}
	gpu := slices.Concat(host, []string{"start", "device", "api", "scope"})

	var jobs []job
	var gpuLock, callLock, rangeLock, jobLock sync.Mutex
	for _, src := range s.sources {
		jobs = append(jobs, newJobs(src, src.Kernels, &gpuLock, true, slices.Concat(gpu, []string{"function", "graph"}), s.addKernels)...)
		if s.filter.Kernels == nil {
			jobs = append(jobs, newJobs(src, src.Copies, &gpuLock, true, nil, s.addCopies)...)
		}
		jobs = append(jobs, newJobs(src, src.Calls, &callLock, false, calls, s.addCalls)...)
		jobs = append(jobs, newJobs(src, src.Ranges, &rangeLock, false, slices.Concat(host, []string{"scope", "kind"}), s.addRanges)...)
		jobs = append(jobs, newJobs(src, src.Allocations, &gpuLock, false, nil, s.addAllocations)...)
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.earliest, b.earliest) })

	var next atomic.Int64
	var workers sync.WaitGroup
	unfinished := 0 // the first such job
	for range min(runtime.GOMAXPROCS(0), 8, len(jobs)) {
		workers.Go(func() {
			busy := map[*deviceTotals][]interval{}
			for i := int(next.Add(1) - 1); i < len(jobs); i = int(next.Add(1) - 1) {
				err := jobs[i].run(busy)
				for device, intervals := range busy {
					busy[device] = coalesce(intervals)
				}
				jobLock.Lock()
				if err != nil {
					s.damage = append(s.damage, err)
				}
				for jobs[i].done = true; unfinished < len(jobs) && jobs[unfinished].done; {
					unfinished++
				}
				for device, intervals := range busy {
					if len(intervals) == 0 {
						delete(busy, device)
						continue
					}
					device.busy.add(intervals)
					busy[device] = intervals[:0]
					if unfinished < len(jobs) {
						device.busy.settle(jobs[unfinished].earliest)
					}
				}
				jobLock.Unlock()
			}
		})
	}
	workers.Wait()
}

func (s *summary) inWindow(src *source, start int64) bool {
	return s.whole || start+src.offset >= s.from && start+src.offset < s.to
}

// selects applies the filters that all events share, except time.
func (src *source) selects(process, scope int32) bool {
	return *src.processes.at(process) && (*src.scopes.at(scope)).selected
}

// busyRun collects a batch's intervals without a map look-up for each.
type busyRun struct {
	all       map[*deviceTotals][]interval
	device    *deviceTotals
	intervals []interval
}

func (b *busyRun) switchTo(device *deviceTotals) {
	if b.device != nil {
		b.all[b.device] = b.intervals
	}
	b.device, b.intervals = device, b.all[device]
}

// occupy notes a device's work, and says whether it starts in the window.
func (s *summary) occupy(b *busyRun, device *deviceTotals, start, duration int64) bool {
	end := start + duration
	if !device.worked {
		device.first, device.last, device.worked = start, end, true
	}
	device.first, device.last = min(device.first, start), max(device.last, end)
	if clipped := (interval{max(start, s.from), min(end, s.to)}); clipped.start < clipped.end {
		if device != b.device {
			b.switchTo(device)
		}
		b.intervals = append(b.intervals, clipped)
	}
	return start >= s.from && start < s.to
}

func (l *Launched) add(more Launched) {
	l.Kernels += more.Kernels
	l.Copies += more.Copies
	l.GPUTime += more.GPUTime
}

func (src *source) credit(api, scope int32, work Launched) {
	(*src.apis.at(api)).launched.add(work)
	(*src.scopes.at(scope)).launched.add(work)
}

func (s *summary) addKernels(src *source, batch []trace.Kernel, busy map[*deviceTotals][]interval) {
	run := busyRun{all: busy}
	defer run.switchTo(nil)
	for i := range batch {
		k := &batch[i]
		device, function := *src.devices.at(k.Device), src.functions.at(k.Function)
		if device == nil || function.totals == nil || !src.selects(k.Process, k.Scope) || !s.occupy(&run, device, k.Start+src.offset, k.Duration) {
			continue
		}
		function.ran = true
		function.totals.add(k.Duration)
		if k.Graph != 0 {
			function.totals.inGraphs++
		}
		src.credit(k.API, k.Scope, Launched{Kernels: 1, GPUTime: k.Duration})
	}
}

func (s *summary) addCopies(src *source, batch []trace.Copy, busy map[*deviceTotals][]interval) {
	run := busyRun{all: busy}
	defer run.switchTo(nil)
	for i := range batch {
		c := &batch[i]
		device := *src.devices.at(c.Device)
		if device == nil || !src.selects(c.Process, c.Scope) || !s.occupy(&run, device, c.Start+src.offset, c.Duration) {
			continue
		}
		name := copyName{direction: c.Direction}
		switch c.Direction {
		case trace.HostToDevice:
			name.host = c.Source
		case trace.DeviceToHost:
			name.host = c.Destination
		}
		totals := get(s.copies, name)
		totals.add(c.Duration)
		totals.bytes += c.Bytes
		src.credit(c.API, c.Scope, Launched{Copies: 1, GPUTime: c.Duration})
	}
}

func (s *summary) addCalls(src *source, batch []trace.Call, _ map[*deviceTotals][]interval) {
	for i := range batch {
		if c := &batch[i]; src.selects(c.Process, c.Scope) && s.inWindow(src, c.Start) {
			totals := *src.apis.at(c.API)
			totals.add(c.Duration)
			if c.Result != 0 {
				totals.errors++
			}
		}
	}
}

func (s *summary) addRanges(src *source, batch []trace.Range, _ map[*deviceTotals][]interval) {
	for i := range batch {
		r := &batch[i]
		switch totals := (*src.scopes.at(r.Scope)).totals; {
		case totals == nil || !src.selects(r.Process, r.Scope) || !s.inWindow(src, r.Start):
		case r.Kind == trace.Mark:
			totals.marks++
		default:
			totals.add(r.Duration)
		}
	}
}

func (s *summary) addAllocations(src *source, batch []trace.Allocation, _ map[*deviceTotals][]interval) {
	for _, a := range batch {
		if *src.devices.at(a.Device) == nil || !src.selects(a.Process, a.Scope) || !s.inWindow(src, a.Start) {
			continue
		}
		if totals := get(s.memory, a.Memory); a.Bytes < 0 {
			totals.Frees++
			totals.Freed -= a.Bytes
		} else {
			totals.Allocations++
			totals.Allocated += a.Bytes
		}
	}
}
