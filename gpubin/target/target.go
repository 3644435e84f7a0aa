// Package target names the GPUs that code is built for, and holds the vendors'
// rules for which code runs on which GPU.
package target

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Vendor is the maker of a GPU.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "NVIDIA"
	AMD    Vendor = "AMD"
)

// Setting is the state of an AMD target feature.
type Setting byte

// Code that is built for Any runs with the feature on or off.
const (
	Any Setting = 0
	On  Setting = '+'
	Off Setting = '-'
)

// Target is a processor with its options, such as sm_90a or gfx90a:xnack+.
// Targets can be compared with ==.
type Target struct {
	Vendor    Vendor
	Processor string // "sm_90", "gfx942", "gfx11-generic"

	SM     int  // NVIDIA: ten times the compute capability
	Suffix byte // NVIDIA: 'a' for one architecture only, 'f' for one family, or 0

	SRAMECC, XNACK Setting // AMD
}

// PortableSPIRV is the processor of SPIR-V that AMD's runtime compiles for whatever GPU it finds.
const PortableSPIRV = "amdgcnspirv"

// SM makes an NVIDIA target.
func SM(number int, suffix byte) Target {
	return Target{Vendor: NVIDIA, Processor: "sm_" + strconv.Itoa(number), SM: number, Suffix: suffix}
}

// String gives the vendor's spelling.
func (t Target) String() string {
	name := cmp.Or(t.Processor, "unknown")
	if t.Suffix != 0 {
		name += string(t.Suffix)
	}
	if t.SRAMECC != Any {
		name += ":sramecc" + string(t.SRAMECC)
	}
	if t.XNACK != Any {
		name += ":xnack" + string(t.XNACK)
	}
	return name
}

// MarshalText makes a target a string in JSON.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Parse reads a target in any case: sm_90a, sm90, compute_90, 9.0, 90, gfx90a:xnack+,
// or AMD's full amdgcn-amd-amdhsa--gfx90a.
func Parse(text string) (Target, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	name = strings.TrimPrefix(name, "amdgcn-amd-amdhsa--")
	parse := parseNVIDIA
	if strings.HasPrefix(name, "gfx") || name == PortableSPIRV {
		parse = parseAMD
	}
	t, ok := parse(name)
	if !ok {
		return Target{}, fmt.Errorf("%q is not a target; targets look like sm_90, 9.0, sm_100f, gfx942 or gfx90a:xnack+", text)
	}
	return t, nil
}

func parseNVIDIA(name string) (Target, bool) {
	for _, prefix := range []string{"sm", "compute", "_", "-"} {
		name = strings.TrimPrefix(name, prefix)
	}
	var suffix byte
	if strings.HasSuffix(name, "a") || strings.HasSuffix(name, "f") {
		name, suffix = name[:len(name)-1], name[len(name)-1]
	}
	if major, minor, dotted := strings.Cut(name, "."); dotted && len(minor) == 1 {
		name = major + minor
	}
	// "12" and "942" are not compute capabilities, and guessing what they mean would give wrong answers.
	number, err := strconv.ParseUint(name, 10, 8)
	return SM(int(number), suffix), err == nil && number >= 20
}

func parseAMD(name string) (Target, bool) {
	parts := strings.Split(name, ":")
	t := Target{Vendor: AMD, Processor: parts[0]}
	for _, feature := range parts[1:] {
		switch feature {
		case "xnack+", "xnack-":
			t.XNACK = Setting(feature[len(feature)-1])
		case "sramecc+", "sramecc-":
			t.SRAMECC = Setting(feature[len(feature)-1])
		default:
			return t, false
		}
	}
	digits := strings.TrimPrefix(t.Processor, "gfx")
	numbered := (len(digits) == 3 || len(digits) == 4) && strings.Trim(digits, "0123456789abcdef") == ""
	return t, numbered || t.Generic() || t.Processor == PortableSPIRV
}

// Generic tells whether the target stands for a group of AMD processors.
func (t Target) Generic() bool { return strings.HasSuffix(t.Processor, "-generic") }

// Selects tells whether t, as a filter, picks code built for other. Options that t leaves out match anything.
func (t Target) Selects(other Target) bool {
	return t.Processor == other.Processor &&
		(t.Suffix == 0 || t.Suffix == other.Suffix) &&
		(t.XNACK == Any || t.XNACK == other.XNACK) &&
		(t.SRAMECC == Any || t.SRAMECC == other.SRAMECC)
}

// Compare orders targets by vendor and then from old to new.
func Compare(a, b Target) int {
	return cmp.Or(
		cmp.Compare(b.Vendor, a.Vendor),
		cmp.Compare(len(a.Processor), len(b.Processor)),
		cmp.Compare(a.Processor, b.Processor),
		cmp.Compare(a.Suffix, b.Suffix),
		cmp.Compare(a.SRAMECC, b.SRAMECC),
		cmp.Compare(a.XNACK, b.XNACK),
	)
}

// Names gives the distinct names of targets, in the order of [Compare].
func Names(targets []Target) []string {
	names := make([]string, 0, len(targets))
	for _, t := range slices.Compact(slices.SortedFunc(slices.Values(targets), Compare)) {
		names = append(names, t.String())
	}
	return names
}
