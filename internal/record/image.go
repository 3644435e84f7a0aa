package record

import (
	"strings"

	"github.com/warpglass/warpglass/internal/record/cuda"
	"github.com/warpglass/warpglass/internal/record/events"
	"github.com/warpglass/warpglass/internal/record/ring"
)

// maxDescription bounds the command line and the environment that are held for one process.
const maxDescription = 8 << 20

// image reads the ring of one program, from its start or fork to its exec or death.
type image struct {
	p    *events.Process
	ring *ring.Reader
	cuda *cuda.Decoder

	arguments   []byte
	environment map[string]string
	described   int // bytes of both
	fresh       bool
	libraries   []string
	refusals    []string // why copies of CUPTI would not do

	exitTime, exitStatus int64
	counted              struct{ dropped, waits, waitTime, invalid int64 }
}

func newImage(p *events.Process, reader *ring.Reader) *image {
	return &image{p: p, ring: reader, cuda: cuda.NewDecoder(p), environment: map[string]string{}}
}

// drain returns how many bytes it consumed.
func (m *image) drain(dead bool) int {
	wasBroken := m.ring.Broken
	consumed := m.ring.Drain(dead, m.dispatch)
	if m.ring.Broken && !wasBroken {
		m.p.Gap(m.p.Now, "it overwrote the agent's memory, and was not recorded from then on")
	}
	if m.fresh {
		m.fresh = false
		kept, rank := keep(m.environment)
		m.p.Describe(maskSecrets(strings.Split(strings.TrimSuffix(string(m.arguments), "\x00"), "\x00")), kept, rank)
	}
	dropped, waits, waitTime := m.ring.Counters()
	c := &m.counted
	m.p.CountRing(max(0, dropped-c.dropped), max(0, waits-c.waits), max(0, waitTime-c.waitTime))
	m.p.CountInvalid(m.ring.Invalid - c.invalid)
	c.dropped, c.waits, c.waitTime, c.invalid = max(c.dropped, dropped), max(c.waits, waits), max(c.waitTime, waitTime), m.ring.Invalid
	return consumed
}

func (m *image) dispatch(header ring.Header, record []byte) {
	valid := false
	switch header.Type {
	case ring.RecordEnter:
		enter, _ := ring.As[ring.Enter](record)
		valid = enter != nil && m.cuda.Enter(enter)
	case ring.RecordReturn:
		if ret, _ := ring.As[ring.Return](record); ret != nil {
			m.cuda.Return(ret)
			valid = true
		}
	case ring.RecordCode:
		if code, bytes := ring.As[ring.Code](record); code != nil {
			piece := events.CodePiece{Key: code.Key, Address: code.Address, Size: code.Size, Offset: code.Offset, Time: code.Time, Bytes: bytes}
			if load := m.p.AddCode(header.Thread, piece); load != nil {
				m.cuda.Loaded(header.Thread, piece.Time, load)
			}
			valid = true
		}
	case ring.RecordCUDADevice:
		if device, name := ring.As[ring.CUDADevice](record); device != nil {
			m.cuda.Device(device, ring.Text(name))
			valid = true
		}
	case ring.RecordCUDAFunction:
		if link, name := ring.As[ring.Link](record); link != nil {
			m.cuda.Function(link, ring.Text(name))
			valid = true
		}
	case ring.RecordCUDANode:
		if link, _ := ring.As[ring.Link](record); link != nil {
			m.cuda.Node(link)
			valid = true
		}
	default:
		event, rest := ring.As[ring.Event](record)
		valid = event != nil && m.event(header, event.Time, event.Key, rest)
	}
	if !valid {
		m.p.CountInvalid(1)
	}
}

func (m *image) event(header ring.Header, time int64, key uint64, rest []byte) bool {
	switch p, thread := m.p, header.Thread; header.Type {
	case ring.RecordPush:
		p.Push(thread, time, key, ring.Text(rest))
	case ring.RecordPop:
		p.Pop(thread, time, key)
	case ring.RecordStart:
		p.Start(thread, time, key, ring.Text(rest))
	case ring.RecordEnd:
		p.Finish(time, key)
	case ring.RecordMark:
		p.Mark(thread, time, ring.Text(rest))
	case ring.RecordCUDAActivity:
		return m.cuda.Activity(rest, key != 0)
	case ring.RecordName:
		m.cuda.Name(key, ring.Text(rest))
	case ring.RecordDelivered:
		p.Delivered(min(int64(key), time))
	case ring.RecordUnload:
		m.cuda.Unloaded(p.Unload(key))
	case ring.RecordThread:
		p.NameThread(int32(key), time, events.Text(ring.Text(rest)))
	case ring.RecordLost:
		p.Lost(thread)
	case ring.RecordMain:
		if key != 0 {
			p.EnterMain(thread, time)
		} else {
			p.LeaveMain(time)
		}
	case ring.RecordExit:
		m.exitTime, m.exitStatus = time, int64(key&0xff)
	case ring.RecordArguments, ring.RecordVariable, ring.RecordLibrary:
		m.describe(header.Type, key, rest)
	case ring.RecordCUPTIRequest:
		m.findCUPTI(key)
	case ring.RecordRuntime:
		m.runtime(events.Text(ring.Text(rest)), key)
	case ring.RecordProblem:
		return m.problem(time, key, string(ring.Text(rest)))
	default:
		return false
	}
	return true
}

func (m *image) describe(kind uint16, size uint64, text []byte) {
	if m.described += len(text); m.described > maxDescription {
		return
	}
	switch kind {
	case ring.RecordArguments:
		m.arguments, m.fresh = append(m.arguments, text[:min(size, uint64(len(text)))]...), true
	case ring.RecordVariable:
		name, value, _ := strings.Cut(string(ring.Text(text)), "=")
		m.environment[name], m.fresh = value, true
	case ring.RecordLibrary:
		m.libraries = append(m.libraries, string(ring.Text(text)))
	}
}
