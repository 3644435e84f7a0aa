package disasm

import (
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/warpglass/warpglass/internal/analysis"
	"github.com/warpglass/warpglass/internal/listing"
	"github.com/warpglass/warpglass/trace"
)

// sampledCode is a trace's samples, by the file name of each saved code object.
type sampledCode map[string]listing.Samples

// samplesOf gives the samples of an image that lies in a sampled trace, or nil.
func (j *Job) samplesOf(uri string) listing.Samples {
	parsed, err := url.Parse(uri)
	if err != nil {
		return nil
	}
	dir := path.Dir(path.Dir(parsed.Path))
	read, _ := j.sampled.LoadOrStore(dir, sync.OnceValue(func() sampledCode { return j.readSamples(dir) }))
	return read.(func() sampledCode)()[path.Base(parsed.Path)]
}

func (j *Job) readSamples(dir string) sampledCode {
	t, err := trace.Open(dir)
	if err != nil {
		return nil
	}
	profile, err := analysis.Hot(t, analysis.Filter{})
	if err != nil {
		if err != analysis.ErrNotSampled {
			j.notes.add(err.Error())
		}
		return nil
	}
	for _, problem := range profile.Problems {
		j.notes.add(problem)
	}
	for place, text := range profile.Source {
		j.traced.Supply(place.File, uint32(place.Line), text)
	}
	code := sampledCode{}
	for _, spot := range profile.Instructions {
		file := spot.URI[strings.LastIndexByte(spot.URI, '/')+1:]
		if code[file] == nil {
			code[file] = listing.Samples{}
		}
		code[file][listing.SampledAt{Function: spot.Kernel, At: uint32(*spot.Address)}] = listing.Sampled{
			Samples: spot.Samples, Stalls: spot.Stalls, Share: spot.Share, Reason: spot.Reason,
		}
	}
	return code
}
