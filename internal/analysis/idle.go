package analysis

import "math"

// cause is why a GPU had nothing to do.
type cause uint8

const (
	lateLaunch cause = iota
	blockingWait
	pageableCopy
	allocation
	codeLoad
	streamWait
	dispatch
	filteredOut
	unknownCause
	causeCount
)

const (
	// launchLatency is how long after its call has returned some work may still be on its way to a GPU.
	launchLatency = 10_000
	// A gap up to shortGap is the price of a launch and of the framework around it. A longer one is other work on the host.
	shortGap = 200_000
	// queueDepth is about how many launches a host can be ahead of its GPU.
	queueDepth = 1024
)

// blame is a gap's cause, and where the host was.
type blame struct {
	cause cause
	in    *rangeTotals
	call  *callTotals
}

// gap is a time in which a GPU ran nothing.
type gap struct {
	from   int64
	next   *event // the work that ends it
	run    *run
	scope  *scopeUse
	launch *event // of that work
	// The first run of a kernel and the first step are the warm-up.
	firstRun, firstStep bool
}

// hostPart is the time that a thread spent in one function during a gap.
type hostPart struct {
	blame
	time int64
	// lead is how long it had been waiting for the GPU when the gap began. The host could have been that far ahead.
	lead int64
}

type threadKey struct {
	process *hostProcess
	id      int32
}

// blameFor gives a gap its one cause.
func (d *deviceTotals) blameFor(g *gap) blame {
	p, launch, from, to := g.run.process, g.launch, g.from, g.next.start
	length := to - from
	if launch == nil && (g.next.correlation == 0 || g.next.correlation > p.forgotten) {
		return blame{cause: unknownCause, in: g.scope.totals}
	}
	sameGraph := g.run.key.kind == graphLane && d.previousProcess == p && d.previousCorrelation == g.next.correlation
	if launch == nil || launch.end+launchLatency < from || sameGraph && launch.end < from ||
		to-max(launch.end, from) > max(length/2, 5*launchLatency) {
		// The host had done its part.
		if wait := g.run.stream.waitBefore(g.next.correlation); wait != nil {
			return blame{streamWait, g.scope.totals, *p.src.apis.at(wait.what)}
		}
		return blame{cause: dispatch, in: g.scope.totals}
	}

	// The host had not: it was in calls that kept it, or it had lost its lead, or it was just late.
	th, idle := p.thread(launch.where), &d.idle
	parts := idle.parts[:0]
	if idle.carried != nil {
		parts = append(parts, idle.carried[threadKey{p, th.id}]...)
	}
	if len(th.calls.events) > 0 {
		for i := th.calls.seek(from-launchLatency, byEnd); i < len(th.calls.events) && th.calls.events[i].start <= min(to, launch.start); i++ {
			parts = d.account(parts, p, &th.calls.events[i], g)
		}
	}
	if g.firstRun {
		// A driver loads a kernel during its first launch.
		parts = append(parts, hostPart{blame: blame{codeLoad, g.scope.totals, *p.src.apis.at(launch.what)}, time: launch.overlap(from, to)})
	}

	late := blame{cause: lateLaunch, in: g.scope.totals}
	if len(parts) > 0 {
		idle.parts = parts
		if b, ok := idle.weigh(parts, length, g.firstRun); ok {
			idle.lead -= length
			return b
		} else if length > shortGap && b.call != nil {
			late = b
		}
	}
	if 2*idle.lead >= length && idle.leadGaps < queueDepth {
		idle.lead -= length
		idle.leadGaps++
		return idle.leadLost
	}
	idle.lead = 0
	if length > shortGap && late.call == nil {
		late.in = p.rangeDuring(th, g.scope, from, to)
	}
	return late
}

// weigh finds the kind of call that fills half of a gap. Failing that, it gives any other function that does.
func (idle *idleTotals) weigh(parts []hostPart, length int64, firstRun bool) (b blame, found bool) {
	var times [causeCount]int64
	var longest [causeCount]*hostPart
	var compiled *hostPart
	for i := range parts {
		part := &parts[i]
		times[part.cause] += part.time
		if longest[part.cause] == nil || part.time > longest[part.cause].time {
			longest[part.cause] = part
		}
		if part.lead > 0 {
			idle.lead, idle.leadGaps, idle.leadLost = part.lead, 0, part.blame
		}
		if part.call.role == loadsImage && firstRun {
			compiled = part
		}
	}
	best := blockingWait
	for c := blockingWait; c <= codeLoad; c++ {
		if times[c] > times[best] {
			best = c
		}
	}
	switch blocked := times[blockingWait] + times[pageableCopy] + times[allocation] + times[codeLoad]; {
	case blocked > 0 && 2*blocked >= length:
		return longest[best].blame, true
	case compiled != nil:
		// A compiler makes no call of its own, but it ends by loading what it made, which then runs.
		return compiled.blame, true
	case longest[lateLaunch] != nil && 2*longest[lateLaunch].time >= length:
		return longest[lateLaunch].blame, false
	}
	return blame{}, false
}

// account adds a call to the parts of the gap that is open on this GPU. g is nil while its end is not known.
func (d *deviceTotals) account(parts []hostPart, p *hostProcess, call *event, g *gap) []hostPart {
	from, to := d.until, int64(math.MaxInt64)
	if g != nil {
		to = g.next.start
	}
	part := hostPart{blame: blame{lateLaunch, (*p.src.scopes.at(call.where)).totals, *p.src.apis.at(call.what)}, time: call.overlap(from, to)}
	waited := false
	switch part.call.role {
	case waits:
		part.cause, waited = blockingWait, true
	case allocates:
		part.cause = allocation
	case frees:
		part.cause, waited = allocation, call.end >= from
	case loads, loadsImage:
		part.cause = codeLoad
	case copies:
		if d.previousProcess == p && call.correlation == d.previousCorrelation {
			part.cause = copyCause(d.previousKind, call.end >= from)
		} else if g != nil && call.correlation == g.next.correlation {
			part.cause = copyCause(g.run.key.kind, call.end >= g.next.end)
		}
		waited = part.cause != lateLaunch
	}
	if waited {
		part.lead = max(0, from-call.start)
	}
	for i := range parts {
		if old := &parts[i]; old.call == part.call && old.cause == part.cause {
			if part.time+part.lead > old.time+old.lead {
				old.in = part.in
			}
			old.time, old.lead = old.time+part.time, max(old.lead, part.lead)
			return parts
		}
	}
	return append(parts, part)
}

// copyCause tells a call that waited for its copy from one that only queued it.
func copyCause(kind laneKind, outlasted bool) cause {
	switch {
	case kind == pageableLane:
		return pageableCopy
	case kind == hostCopyLane && outlasted:
		return blockingWait
	}
	return lateLaunch
}

// carry keeps a call's part in the open gap, so that the call can be forgotten.
func (d *deviceTotals) carry(p *hostProcess, th *thread, call *event) {
	if d.idle.carried == nil {
		d.idle.carried = map[threadKey][]hostPart{}
	}
	key := threadKey{p, th.id}
	d.idle.carried[key] = d.account(d.idle.carried[key], p, call, nil)
}
