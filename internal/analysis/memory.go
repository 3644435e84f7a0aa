package analysis

import (
	"cmp"
	"math"
	"slices"
)

type memoryChange struct {
	time, bytes int64
	process     processKey
	selected    bool
}

// memoryLevel follows how much of a GPU's memory is allocated.
type memoryLevel struct {
	pending      []memoryChange
	held         map[processKey]*holding
	nextExit     int64 // of those processes
	level        int64
	peak, peakAt int64
	entered      bool // the window
}

type holding struct{ bytes, until int64 }

func (m *memoryLevel) advance(horizon, from, to int64) {
	slices.SortStableFunc(m.pending, func(a, b memoryChange) int { return cmp.Compare(a.time, b.time) })
	n := 0
	for ; n < len(m.pending) && m.pending[n].time <= horizon; n++ {
		change := &m.pending[n]
		if change.time >= from {
			m.enter(from)
		}
		m.apply(change)
		if change.selected && change.time >= from && change.time < to {
			m.note(change.time)
		}
	}
	m.pending = slices.Delete(m.pending, 0, n)
	if horizon >= from {
		m.enter(from)
	}
}

// enter counts what was allocated before the window and is still held.
func (m *memoryLevel) enter(from int64) {
	if !m.entered {
		m.entered = true
		m.releaseExited(from)
		m.note(from)
	}
}

func (m *memoryLevel) note(time int64) {
	if m.level > m.peak {
		m.peak, m.peakAt = m.level, time
	}
}

func (m *memoryLevel) apply(change *memoryChange) {
	m.releaseExited(change.time)
	held := m.held[change.process]
	if held == nil {
		src := change.process.src
		held = &holding{until: src.endOf(src.Processes.Get(change.process.id))}
		m.held[change.process], m.nextExit = held, min(m.nextExit, held.until)
	}
	bytes := max(change.bytes, -held.bytes) // its allocation may have been dropped
	held.bytes += bytes
	m.level += bytes
}

// releaseExited takes back the memory of processes that ended without freeing it.
func (m *memoryLevel) releaseExited(time int64) {
	if time <= m.nextExit {
		return
	}
	m.nextExit = math.MaxInt64
	for process, held := range m.held {
		if held.until < time {
			m.level -= held.bytes
			delete(m.held, process)
		} else {
			m.nextExit = min(m.nextExit, held.until)
		}
	}
}
