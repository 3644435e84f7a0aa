package analysis

import (
	"math/bits"
	"slices"
)

// Timing sums up the durations of everything with one name.
type Timing struct {
	Name  string `json:"name"`
	Calls int64  `json:"calls"`
	Total int64  `json:"total_ns"`
	Mean  int64  `json:"mean_ns"`
	Min   int64  `json:"min_ns"`
	P50   int64  `json:"p50_ns"`
	P99   int64  `json:"p99_ns"`
	Max   int64  `json:"max_ns"`
}

const (
	// Up to exactDurations are kept as they are. Beyond that, memory stays flat: each power of two is
	// split into 1<<binBits bins, which puts a percentile within 0.1% of the exact one.
	exactDurations = 4096
	binBits        = 9
)

type durations struct {
	count, total, min, max int64
	exact                  []int64
	bins                   *[64 - binBits]*[1 << binBits]int64
}

func (d *durations) add(ns int64) {
	if d.count == 0 || ns < d.min {
		d.min = ns
	}
	d.max = max(d.max, ns)
	d.count++
	d.total += ns
	if d.bins != nil {
		d.bin(ns)
	} else if d.exact = append(d.exact, ns); len(d.exact) > exactDurations {
		d.bins = new([64 - binBits]*[1 << binBits]int64)
		for _, ns := range d.exact {
			d.bin(ns)
		}
		d.exact = nil
	}
}

func (d *durations) bin(ns int64) {
	value := uint64(max(ns, 0))
	octave := bits.Len64(value >> binBits)
	if d.bins[octave] == nil {
		d.bins[octave] = new([1 << binBits]int64)
	}
	d.bins[octave][value>>max(octave-1, 0)%(1<<binBits)]++
}

// percentile gives the lowest duration that at least this share of them do not exceed.
func (d *durations) percentile(percent int64) int64 {
	rank := (d.count*percent + 99) / 100
	if d.bins == nil {
		return d.exact[rank-1]
	}
	for octave, bins := range d.bins {
		if bins == nil {
			continue
		}
		for i, count := range bins {
			if rank -= count; rank > 0 {
				continue
			}
			value := int64(i)
			if octave > 0 {
				width := int64(1) << (octave - 1)
				value = (value+1<<binBits)*width + width/2
			}
			return min(max(value, d.min), d.max)
		}
	}
	return d.max
}

func (d *durations) timing(name string) Timing {
	if d.count == 0 {
		return Timing{Name: name}
	}
	slices.Sort(d.exact)
	return Timing{name, d.count, d.total, d.total / d.count, d.min, d.percentile(50), d.percentile(99), d.max}
}
