// Package cuda turns the agent's NVIDIA records into events, and finds the CUPTI that suits a process.
package cuda

import (
	"fmt"
	"regexp"

	"github.com/warpglass/warpglass/internal/record/events"
	"github.com/warpglass/warpglass/internal/record/ring"
	"github.com/warpglass/warpglass/trace"
)

// Decoder follows one process's use of CUDA.
type Decoder struct {
	p *events.Process

	correlation int64 // the latest, without CUPTI's wrap at 32 bits
	symbols     map[uint64]*events.Symbol
	byName      map[string]*events.Symbol
	apis        []*events.API // by the agent's key
	kinds       []uint16
	devices     map[uint32]int32

	// A launch names a function, which is in a module, which is one of the loads.
	functions map[uint64]*events.Function
	modules   map[uint64]*events.Load
	nodes     events.Cache[uint64, *events.Function]
	threads   map[int32]*sinceLastCall
}

// sinceLastCall is what happened on a thread since one of its calls last returned.
type sinceLastCall struct {
	load     *events.Load
	loadTime int64
	node     uint64
}

// NewDecoder decodes into p.
func NewDecoder(p *events.Process) *Decoder {
	return &Decoder{
		p: p, symbols: map[uint64]*events.Symbol{}, byName: map[string]*events.Symbol{}, devices: map[uint32]int32{},
		functions: map[uint64]*events.Function{}, modules: map[uint64]*events.Load{}, threads: map[int32]*sinceLastCall{},
	}
}

// unwrap widens a correlation id to the value nearest the latest one.
func (d *Decoder) unwrap(correlation uint32) int64 {
	if d.correlation == 0 {
		return int64(correlation)
	}
	return d.correlation + int64(int32(correlation-uint32(d.correlation)))
}

// Name learns the name of an API function or a kernel.
func (d *Decoder) Name(key uint64, name []byte) { d.symbols[key] = d.symbol(name) }

func (d *Decoder) symbol(name []byte) *events.Symbol {
	symbol := d.byName[string(name)]
	if symbol == nil {
		symbol = events.NewSymbol(name)
		d.byName[string(name)] = symbol
	}
	return symbol
}

var callKinds = [...]trace.CallKind{
	ring.CallOther:       trace.OtherCall,
	ring.CallLaunch:      trace.LaunchCall,
	ring.CallGraphLaunch: trace.GraphLaunchCall,
	ring.CallCopy:        trace.CopyCall,
	ring.CallFill:        trace.FillCall,
	ring.CallAllocate:    trace.AllocateCall,
	ring.CallFree:        trace.FreeCall,
	ring.CallMap:         trace.AllocateCall,
	ring.CallUnmap:       trace.FreeCall,
	ring.CallSynchronize: trace.SynchronizeCall,
	ring.CallEventRecord: trace.EventRecordCall,
	ring.CallStreamWait:  trace.StreamWaitCall,
	ring.CallLoad:        trace.LoadCall,
	ring.CallAddNode:     trace.OtherCall,
}

// abiSuffix is what the headers' macros add to the name that a programmer writes.
var abiSuffix = regexp.MustCompile(`(_v\d+|_pt[sd][sz])+$`)

// Enter decodes the start of a call, and says whether it made sense.
func (d *Decoder) Enter(enter *ring.Enter) bool {
	key, kind := int(enter.API), enter.Kind
	if key >= len(d.apis) || d.apis[key] == nil {
		name := d.symbols[uint64(key)]
		if name == nil || int(kind) >= len(callKinds) {
			return false
		}
		if missing := key + 1 - len(d.apis); missing > 0 {
			d.apis, d.kinds = append(d.apis, make([]*events.API, missing)...), append(d.kinds, make([]uint16, missing)...)
		}
		d.apis[key], d.kinds[key] = d.p.API(abiSuffix.ReplaceAllString(name.Name, ""), callKinds[kind]), kind
	}
	correlation := d.unwrap(enter.Correlation)
	d.correlation = max(d.correlation, correlation)
	d.p.Enter(enter.Header.Thread, enter.Time, d.apis[key], correlation)
	return true
}

// Return decodes the end of a call.
func (d *Decoder) Return(ret *ring.Return) {
	key, thread := int(ret.API), ret.Header.Thread
	if key >= len(d.apis) || d.apis[key] == nil {
		return
	}
	outcome := events.Outcome{Time: ret.Time, Result: ret.Result, Stream: int32(ret.Stream)}
	var since sinceLastCall
	if len(d.threads) > 0 && d.threads[thread] != nil && d.kinds[key] != ring.CallOther {
		since = *d.threads[thread]
		delete(d.threads, thread)
	}
	switch kind := d.kinds[key]; kind {
	case ring.CallLaunch, ring.CallAddNode:
		outcome.Function = d.functions[ret.Handle]
		if since.node != 0 {
			d.nodes.Put(since.node, outcome.Function)
		}
	case ring.CallLoad:
		d.claim(ret.Handle, since.load)
	case ring.CallSynchronize, ring.CallEventRecord, ring.CallStreamWait:
		outcome.Event = int64(ret.Handle)
	case ring.CallMap, ring.CallUnmap:
		// CUPTI has no records for virtual memory, which PyTorch's expandable segments use.
		if call := d.p.OpenCall(thread); call != nil && ret.Result == 0 {
			d.allocation(trace.Allocation{
				Start: ret.Time, Correlation: call.Correlation, Address: int64(ret.Handle), Bytes: int64(ret.Bytes),
				Device: d.device(ret.Device), Memory: trace.DeviceMemory,
			}, kind == ring.CallUnmap)
		}
	}
	d.p.Return(thread, d.apis[key], outcome)
}

func (d *Decoder) allocation(change trace.Allocation, freed bool) {
	if freed {
		change.Bytes = -change.Bytes
	}
	d.p.Allocation(change)
}

func (d *Decoder) since(thread int32) *sinceLastCall {
	if d.threads[thread] == nil {
		d.threads[thread] = new(sinceLastCall)
	}
	return d.threads[thread]
}

// Loaded notes a module that a thread loaded.
func (d *Decoder) Loaded(thread int32, time int64, load *events.Load) {
	since := d.since(thread)
	since.load, since.loadTime = load, time
}

// Unloaded forgets a module, whose handle the driver may use again.
func (d *Decoder) Unloaded(load *events.Load) {
	for handle, module := range d.modules {
		if module == load {
			delete(d.modules, handle)
		}
	}
}

func (d *Decoder) claim(module uint64, load *events.Load) {
	if module != 0 && load != nil {
		load.Claimed = true
		d.modules[module] = load
	}
}

// Function learns which module a launched function is in. CUPTI does not say which load a module is.
func (d *Decoder) Function(link *ring.Link, name []byte) {
	symbol := d.symbol(name)
	if d.modules[link.To] == nil {
		lazyLoad := d.p.Now + 1e9
		if since := d.threads[link.Header.Thread]; since != nil && since.load != nil {
			lazyLoad = since.loadTime
		}
		d.claim(link.To, d.p.Unclaimed(symbol, lazyLoad))
	}
	d.functions[link.From] = &events.Function{Symbol: symbol.Name, Load: d.modules[link.To]}
}

// Node learns of a graph node, which is a clone or is made by the call that its thread is in.
func (d *Decoder) Node(link *ring.Link) {
	if link.To != 0 {
		if function := d.nodes.Get(link.To); function != nil {
			d.nodes.Put(link.From, function)
		}
	} else if call := d.p.OpenCall(link.Header.Thread); call != nil {
		call.Captured = true
		d.since(link.Header.Thread).node = link.From
	}
}

// Device learns of a GPU.
func (d *Decoder) Device(device *ring.CUDADevice, name []byte) {
	limit, uuid := &device.Attributes, device.UUID
	d.devices[uint32(device.Ordinal)] = d.p.Device(trace.Device{
		Index:  device.Ordinal,
		UUID:   fmt.Sprintf("GPU-%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:]),
		Name:   events.Text(name),
		Target: fmt.Sprintf("sm_%d%d", limit[_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR], limit[_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR]),
		Memory: int64(device.Memory),
		// Clocks are in kilohertz and the bus is in bits, and memory moves data twice a cycle.
		Bandwidth: int64(limit[_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE]) * 1000 * 2 * int64(limit[_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH]) / 8,
		Clock:     int64(limit[_CU_DEVICE_ATTRIBUTE_CLOCK_RATE]) * 1000,
		L2Cache:   limit[_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE],
		Units:     limit[_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT],
		WarpSize:  limit[_CU_DEVICE_ATTRIBUTE_WARP_SIZE],

		ThreadsPerBlock:        limit[_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK],
		ThreadsPerUnit:         limit[_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR],
		BlocksPerUnit:          limit[_CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR],
		RegistersPerBlock:      limit[_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK],
		RegistersPerUnit:       limit[_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR],
		SharedPerBlock:         limit[_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN],
		SharedPerUnit:          limit[_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR],
		ReservedSharedPerBlock: limit[_CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK],
	})
}

// device is 0 for an ordinal that was never described, as pinned host memory can have.
func (d *Decoder) device(ordinal uint32) int32 { return d.devices[ordinal] }

// Version gives a CUDA version, such as 13000, as people write it.
func Version(version uint64) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// CUPTIVersion gives CUPTI's own version, which before CUDA 13 was a running number.
func CUPTIVersion(version uint64) string {
	if version < 10000 {
		return fmt.Sprintf("12 (API %d)", version)
	}
	return fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)
}
