package amdisa

import "strings"

func (p *processor) appendImmediate(b []byte, value uint32, s style) []byte {
	switch s {
	case asInt32:
		return appendInt32(b, value)
	case asDecimal:
		return appendUint(b, value)
	case asScalarOffset:
		return p.appendScalarOffset(b, value)
	case asWaitCount:
		return p.appendWaitCount(b, value)
	case asDependencies:
		return p.appendDependencies(b, value)
	case asDelay:
		return appendDelay(b, value)
	case asHardwareRegister:
		return p.appendHardwareRegister(b, value)
	case asMessage:
		return p.appendMessage(b, value)
	case asIndexMode:
		return appendIndexMode(b, value)
	case asVersion:
		return appendVersion(b, value)
	case asExportTarget:
		return p.appendExportTarget(b, value)
	case asSlot:
		if value > 2 {
			b = append(b, "invalid_param_"...)
		}
		return append(b, named(value, "p10", "p20", "p0")...)
	case asAttribute:
		return append(appendUint(append(b, "attr"...), value&0xff), '.', "xyzw"[value>>8&3])
	}
	return appendHex(b, value)
}

func (p *processor) appendScalarOffset(b []byte, value uint32) []byte {
	offset := signExtend(value, 21)
	if p.generation == 8 {
		offset = int32(value & 0xfffff)
	} else if p.generation >= 12 {
		offset = signExtend(value, 24)
	}
	if offset < 0 {
		b, offset = append(b, '-'), -offset
	}
	return appendHex(b, uint32(offset))
}

// counter is a named part of an immediate. At its limit it waits for nothing.
type counter struct {
	name         string
	value, limit uint32
}

// appendCounters prints the counters that wait for something, or all if none does.
func appendCounters(b []byte, counters []counter) []byte {
	start, idle := len(b), true
	for _, c := range counters {
		idle = idle && c.value&c.limit == c.limit
	}
	for _, c := range counters {
		if idle || c.value&c.limit != c.limit {
			if len(b) > start {
				b = append(b, ' ')
			}
			b = appendCall(b, c.name, c.value&c.limit)
		}
	}
	return b
}

func (p *processor) appendWaitCount(b []byte, v uint32) []byte {
	counters := [...]counter{{"vmcnt", v&15 | v>>14<<4, 63}, {"expcnt", v >> 4, 7}, {"lgkmcnt", v >> 8, 15}}
	vector, export, scalar := &counters[0], &counters[1], &counters[2]
	switch p.generation {
	case 8:
		vector.limit = 15
	case 9:
	case 10:
		scalar.limit = 63
	default:
		vector.value, export.value, scalar.value, scalar.limit = v>>10, v, v>>4, 63
	}
	return appendCounters(b, counters[:])
}

func (p *processor) appendDependencies(b []byte, v uint32) []byte {
	counters, unused := []counter{
		{"depctr_hold_cnt", v >> 7, 1}, {"depctr_sa_sdst", v, 1}, {"depctr_va_vdst", v >> 12, 15}, {"depctr_va_sdst", v >> 9, 7},
		{"depctr_va_ssrc", v >> 8, 1}, {"depctr_va_vcc", v >> 1, 1}, {"depctr_vm_vsrc", v >> 2, 7},
	}, uint32(0x60)
	if !p.has(rdna2) {
		counters, unused = counters[1:], 0xe0
	}
	if v&unused != 0 {
		return appendHex(b, v)
	}
	return appendCounters(b, counters)
}

var (
	delayCauses = []string{
		"", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3",
		"FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
	}
	delaySkips = []string{"", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"}
)

func appendDelay(b []byte, v uint32) []byte {
	separator := ""
	part := func(name string, value uint32, names []string) {
		if value >= uint32(len(names)) {
			b, separator = concat(b, separator, name, "/* invalid: ", named(value), " */)"), " | "
		} else if value != 0 {
			b, separator = concat(b, separator, name, names[value], ")"), " | "
		}
	}
	part("instid0(", v&15, delayCauses)
	part("instskip(", v>>4&7, delaySkips)
	part("instid1(", v>>7&15, delayCauses)
	if separator == "" {
		b = append(b, '0')
	}
	return b
}

// symbol is a number's name in a range of versions, as processor.version counts them.
type symbol struct {
	number      uint32
	first, last int
	name        string
}

// version orders processors by the names they know: 94 from gfx942, 103 from gfx1030,
// 125 from gfx1250, and otherwise ten times the generation.
func (p *processor) version() int {
	switch {
	case p.has(cdna3):
		return 94
	case p.generation == 10 && p.has(rdna2):
		return 103
	case p.has(gfx125):
		return 125
	}
	return 10 * int(p.generation)
}

func (p *processor) lookUp(symbols []symbol, number uint32) string {
	version := p.version()
	for _, s := range symbols {
		if s.number == number && s.first <= version && version <= s.last {
			return s.name
		}
	}
	return ""
}

var hardwareRegisters = []symbol{
	{1, 80, 110, "MODE"}, {2, 80, 110, "STATUS"}, {3, 80, 110, "TRAPSTS"}, {4, 80, 94, "HW_ID"},
	{5, 80, 110, "GPR_ALLOC"}, {6, 80, 110, "LDS_ALLOC"}, {7, 80, 125, "IB_STS"}, {15, 90, 110, "SH_MEM_BASES"},
	{16, 90, 103, "TBA_LO"}, {17, 90, 103, "TBA_HI"}, {18, 90, 103, "TMA_LO"}, {19, 90, 103, "TMA_HI"},

	{20, 94, 94, "XCC_ID"}, {21, 94, 94, "SQ_PERF_SNAPSHOT_DATA"}, {22, 94, 94, "SQ_PERF_SNAPSHOT_DATA1"},
	{23, 94, 94, "SQ_PERF_SNAPSHOT_PC_LO"}, {24, 94, 94, "SQ_PERF_SNAPSHOT_PC_HI"},

	{20, 100, 110, "FLAT_SCR_LO"}, {21, 100, 110, "FLAT_SCR_HI"}, {22, 100, 100, "XNACK_MASK"}, {23, 100, 110, "HW_ID1"},
	{24, 100, 110, "HW_ID2"}, {25, 100, 103, "POPS_PACKER"}, {29, 103, 110, "SHADER_CYCLES"},
	{18, 110, 110, "PERF_SNAPSHOT_PC_LO"}, {19, 110, 110, "PERF_SNAPSHOT_PC_HI"}, {27, 110, 110, "PERF_SNAPSHOT_DATA"},

	{1, 120, 125, "WAVE_MODE"}, {2, 120, 125, "WAVE_STATUS"}, {4, 120, 125, "WAVE_STATE_PRIV"},
	{5, 120, 125, "WAVE_GPR_ALLOC"}, {6, 120, 125, "WAVE_LDS_ALLOC"}, {10, 120, 125, "PERF_SNAPSHOT_DATA"},
	{11, 120, 125, "PERF_SNAPSHOT_PC_LO"}, {12, 120, 125, "PERF_SNAPSHOT_PC_HI"}, {15, 120, 125, "PERF_SNAPSHOT_DATA1"},
	{16, 120, 125, "PERF_SNAPSHOT_DATA2"}, {17, 120, 125, "WAVE_EXCP_FLAG_PRIV"}, {18, 120, 125, "WAVE_EXCP_FLAG_USER"},
	{19, 120, 125, "WAVE_TRAP_CTRL"}, {20, 120, 125, "WAVE_SCRATCH_BASE_LO"}, {21, 120, 125, "WAVE_SCRATCH_BASE_HI"},
	{23, 120, 125, "WAVE_HW_ID1"}, {24, 120, 125, "WAVE_HW_ID2"}, {26, 120, 125, "WAVE_SCHED_MODE"},
	{29, 120, 125, "SHADER_CYCLES_LO"}, {30, 120, 125, "SHADER_CYCLES_HI"},
	{31, 120, 125, "WAVE_DVGPR_ALLOC_LO"}, {32, 120, 125, "WAVE_DVGPR_ALLOC_HI"},
	{28, 125, 125, "IB_STS2"}, {33, 125, 125, "XNACK_STATE_PRIV"}, {34, 125, 125, "XNACK_MASK"},
}

func (p *processor) appendHardwareRegister(b []byte, v uint32) []byte {
	number, offset, width := v&63, v>>6&31, v>>11&31+1
	if name := p.lookUp(hardwareRegisters, number); name != "" {
		b = concat(b, "hwreg(HW_REG_", name)
	} else {
		b = concat(b, "hwreg(", named(number))
	}
	if offset != 0 || width != 32 {
		b = concat(b, ", ", named(offset), ", ", named(width))
	}
	return append(b, ')')
}

var (
	messages = []symbol{
		{1, 80, 125, "INTERRUPT"}, {2, 80, 103, "GS"}, {2, 110, 125, "HS_TESSFACTOR"}, {3, 80, 103, "GS_DONE"},
		{3, 110, 125, "DEALLOC_VGPRS"}, {4, 80, 103, "SAVEWAVE"}, {5, 90, 110, "STALL_WAVE_GEN"}, {6, 90, 110, "HALT_WAVES"},
		{7, 90, 103, "ORDERED_PS_DONE"}, {8, 90, 103, "EARLY_PRIM_DEALLOC"}, {9, 90, 125, "GS_ALLOC_REQ"},
		{10, 90, 103, "GET_DOORBELL"}, {11, 100, 103, "GET_DDID"}, {15, 80, 125, "SYSMSG"},
		{128, 110, 125, "RTN_GET_DOORBELL"}, {129, 110, 125, "RTN_GET_DDID"}, {130, 110, 125, "RTN_GET_TMA"},
		{131, 110, 125, "RTN_GET_REALTIME"}, {132, 110, 125, "RTN_SAVE_WAVE"}, {133, 110, 125, "RTN_GET_TBA"},
		{134, 110, 125, "RTN_GET_TBA_TO_PC"}, {135, 120, 125, "RTN_GET_SE_AID_ID"},
		{10, 125, 125, "SAVEWAVE_HAS_TDM"}, {136, 125, 125, "RTN_GET_CLUSTER_BARRIER_STATE"},
	}
	systemOperations = []symbol{{1, 80, 125, "ECC_ERR_INTERRUPT"}, {2, 80, 125, "REG_RD"}, {3, 80, 80, "HOST_TRAP_ACK"}, {4, 80, 125, "TTRACE_PC"}}
)

func (p *processor) appendMessage(b []byte, v uint32) []byte {
	number, operation, stream := v&15, v>>4&7, v>>8&3
	if p.generation >= 11 {
		number, operation, stream = v&255, 0, 0
	}
	switch name := p.lookUp(messages, number); {
	case name == "":
	case name == "SYSMSG":
		if system := p.lookUp(systemOperations, operation); system != "" && stream == 0 {
			return concat(b, "sendmsg(MSG_SYSMSG, SYSMSG_OP_", system, ")")
		}
	case name == "GS" || name == "GS_DONE":
		if operation >= 1 && operation <= 3 {
			return concat(b, "sendmsg(MSG_", name, ", GS_OP_", named(operation, "", "CUT", "EMIT", "EMIT_CUT"), ", ", named(stream), ")")
		} else if name == "GS_DONE" && operation == 0 && stream == 0 {
			return append(b, "sendmsg(MSG_GS_DONE, GS_OP_NOP)"...)
		}
	case operation == 0 && stream == 0:
		return concat(b, "sendmsg(MSG_", name, ")")
	}
	if number|operation<<4|stream<<8 != v {
		return appendUint(b, v)
	}
	return concat(b, "sendmsg(", named(number), ", ", named(operation), ", ", named(stream), ")")
}

// setNames gives the names of a value's set bits.
func setNames(value uint32, names ...string) (set []string) {
	for bit, name := range names {
		if value>>bit&1 != 0 {
			set = append(set, name)
		}
	}
	return set
}

func appendIndexMode(b []byte, v uint32) []byte {
	if v > 15 {
		return appendHex(b, v)
	}
	return concat(b, "gpr_idx(", strings.Join(setNames(v, "SRC0", "SRC1", "SRC2", "DST"), ","), ")")
}

func appendVersion(b []byte, v uint32) []byte {
	if v&0x1f00 != 0 {
		return appendHex(b, v)
	}
	text := named(v&255, "UC_VERSION_GFX7", "", "", "", "UC_VERSION_GFX10", "", "UC_VERSION_GFX11", "", "", "UC_VERSION_GFX12")
	for n, flag := range setNames(v>>13, "UC_VERSION_W64_BIT", "UC_VERSION_W32_BIT", "UC_VERSION_MDP_BIT") {
		if n > 0 {
			text = "(" + text + ")"
		}
		text += "|" + flag
	}
	return append(b, text...)
}

var exportTargets = []symbol{
	{8, 80, 125, "mrtz"}, {9, 80, 103, "null"}, {16, 100, 125, "pos4"}, {20, 100, 125, "prim"},
	{21, 110, 125, "dual_src_blend0"}, {22, 110, 125, "dual_src_blend1"},
}

func (p *processor) appendExportTarget(b []byte, v uint32) []byte {
	switch name := p.lookUp(exportTargets, v); {
	case name != "":
		return append(b, name...)
	case v < 8:
		return concat(b, "mrt", named(v))
	case v >= 12 && v < 16:
		return concat(b, "pos", named(v-12))
	case v >= 32 && p.generation < 11:
		return concat(b, "param", named(v-32))
	}
	return concat(b, "invalid_target_", named(v))
}
