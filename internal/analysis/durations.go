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
		d.bin(ns, 1)
	} else if d.exact = append(d.exact, ns); len(d.exact) > exactDurations {
		d.startBins()
	}
}

func (d *durations) bin(ns, count int64) {
	value := uint64(max(ns, 0))
	octave := bits.Len64(value >> binBits)
	if d.bins[octave] == nil {
		d.bins[octave] = new([1 << binBits]int64)
	}
	d.bins[octave][value>>max(octave-1, 0)%(1<<binBits)] += count
}

func (d *durations) startBins() {
	d.bins = new([64 - binBits]*[1 << binBits]int64)
	for _, ns := range d.exact {
		d.bin(ns, 1)
	}
	d.exact = nil
}

func (d *durations) merge(more *durations) {
	if more.bins == nil {
		for _, ns := range more.exact {
			d.add(ns)
		}
		return
	}
	if d.bins == nil {
		d.startBins()
	}
	if d.count == 0 || more.min < d.min {
		d.min = more.min
	}
	d.max, d.count, d.total = max(d.max, more.max), d.count+more.count, d.total+more.total
	for _, v := range more.values() {
		d.bin(v.ns, v.count)
	}
}

// counted is a duration and how often it came.
type counted struct{ ns, count int64 }

// values gives the durations in rising order.
func (d *durations) values() []counted {
	if d.bins == nil {
		slices.Sort(d.exact)
		values := make([]counted, len(d.exact))
		for i, ns := range d.exact {
			values[i] = counted{ns, 1}
		}
		return values
	}
	var values []counted
	for octave, bins := range d.bins {
		for i := 0; bins != nil && i < len(bins); i++ {
			if bins[i] == 0 {
				continue
			}
			value := int64(i)
			if octave > 0 {
				width := int64(1) << (octave - 1)
				value = (value+1<<binBits)*width + width/2
			}
			values = append(values, counted{min(max(value, d.min), d.max), bins[i]})
		}
	}
	return values
}

func (d *durations) timing(name string) Timing {
	if d.count == 0 {
		return Timing{Name: name}
	}
	values := d.values()
	// A percentile is the lowest duration that at least this share of them do not exceed.
	percentile := func(percent int64) int64 {
		rank := (d.count*percent + 99) / 100
		for _, v := range values {
			if rank -= v.count; rank <= 0 {
				return v.ns
			}
		}
		return d.max
	}
	return Timing{name, d.count, d.total, d.total / d.count, d.min, percentile(50), percentile(99), d.max}
}
