package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// target is a processor in one wave size.
type target struct {
	name       string
	generation int
	wave       int
	features   map[string]bool
	predicates map[string]bool
}

var generations = map[string]int{
	"FeatureVolcanicIslands": 8, "FeatureGFX9": 9, "FeatureGFX10": 10, "FeatureGFX11": 11, "FeatureGFX12": 12,
}

// traits are the features that change how operands read, by their names in amdisa.
var traits = [][2]string{
	{"FeatureGFX90AInsts", "cdna2"}, {"FeatureGFX940Insts", "cdna3"}, {"FeatureGFX10_BEncoding", "rdna2"},
	{"FeatureUnpackedD16VMem", "unpackedD16"}, {"FeatureR128A16", "r128IsA16"}, {"FeatureG16", "g16"},
	{"FeaturePartialNSAEncoding", "partialNSA"}, {"FeatureGFX1250Insts", "gfx125"},
}

func (all records) targets() (targets []*target) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		r := all[name]
		if !r.is("Processor") || !strings.HasPrefix(r.text("Name"), "gfx") {
			continue
		}
		features := all.features(r.list("Features"), map[string]bool{})
		for feature, generation := range generations {
			if !features[feature] {
				continue
			}
			for _, wave := range []int{32, 64} {
				if wave == 32 && generation >= 10 || wave == 64 && !features["FeatureGFX1250Insts"] {
					t := &target{r.text("Name"), generation, wave, maps.Clone(features), map[string]bool{}}
					t.features[fmt.Sprint("FeatureWavefrontSize", wave)] = true
					targets = append(targets, t)
				}
			}
		}
	}
	slices.SortStableFunc(targets, func(a, b *target) int {
		if a.generation != b.generation {
			return a.generation - b.generation
		}
		return strings.Compare(a.name, b.name)
	})
	return targets
}

// namespace is a group of encodings, and the condition under which a target has it.
type namespace struct{ name, condition string }

// namespaces are in order of precedence among encodings of one size.
var namespaces = []namespace{
	{"GFX10_B", "FeatureGFX10_BEncoding"}, {"GFX80_UNPACKED", "FeatureUnpackedD16VMem"}, {"GFX950", "FeatureGFX950Insts"},
	{"GFX9_DL", "FeatureFmaMixInsts"}, {"GFX940", "FeatureGFX940Insts"}, {"GFX90A", "FeatureGFX90AInsts"},
	{"GFX8", "(any_of FeatureVolcanicIslands, FeatureGFX9)"}, {"AMDGPU", "(not None)"}, {"GFX9", "FeatureGFX9"},
	{"GFX10", "FeatureGFX10"}, {"GFX11", "FeatureGFX11"}, {"GFX11_FAKE16", "FeatureGFX11"}, {"GFX11W64", "FeatureGFX11"},
	{"GFX1250", "FeatureGFX1250Insts"}, {"GFX1250_FAKE16", "FeatureGFX1250Insts"},
	{"GFX12", "FeatureGFX12"}, {"GFX12_FAKE16", "FeatureGFX12"}, {"GFX12W64", "FeatureGFX12"},
}

func precedence(r *record) int {
	return slices.IndexFunc(namespaces, func(n namespace) bool { return n.name == r.text("DecoderNamespace") })
}

// has tells whether a target has an instruction.
func (all records) has(t *target, r *record) bool {
	conditions := []string{namespaces[precedence(r)].condition}
	for _, name := range r.list("Predicates") {
		if predicate := all[name]; predicate.set("AssemblerMatcherPredicate") {
			conditions = append(conditions, predicate.fields["AssemblerCondDag"])
		}
	}
	for _, condition := range conditions {
		met, known := t.predicates[condition]
		if !known {
			met = holds(condition, t.features)
			t.predicates[condition] = met
		}
		if !met {
			return false
		}
	}
	return true
}

func (t *target) traits() string {
	var names []string
	for _, trait := range traits {
		if t.features[trait[0]] {
			names = append(names, trait[1])
		}
	}
	if names == nil {
		return "0"
	}
	return strings.Join(names, " | ")
}
