package target

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for want, spellings := range map[string]string{
		"sm_90":                  "sm_90,SM_90, sm90 ,compute_90,9.0,90,sm-90",
		"sm_120f":                "sm_120f,12.0f,SM_120F",
		"gfx90a:sramecc+:xnack-": "GFX90A:xnack-:sramecc+,amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-",
		"gfx10-3-generic":        "gfx10-3-generic",
	} {
		for text := range strings.SplitSeq(spellings, ",") {
			if got, err := Parse(text); err != nil || got.String() != want {
				t.Errorf("%q gives %s, %v", text, got, err)
			}
		}
	}
	for text := range strings.SplitSeq(",h100,9,12,942,9.00,sm_,sm_90x,gfx,gfx94x,gfx90a:xnack,gfx90a:", ",") {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestCompatibility(t *testing.T) {
	const gpus = "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121 gfx906 gfx908 gfx90a gfx90a:xnack- gfx90a:xnack+ gfx942 gfx950"
	for _, c := range []struct{ built, runsOn, compilesFor string }{
		{"sm_80", "sm_80 sm_86 sm_89", "sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121"},
		{"sm_87", "sm_87", "sm_87 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121"},
		{"sm_90a", "sm_90", "sm_90"},
		{"sm_100", "sm_100 sm_103", "sm_100 sm_103 sm_110 sm_120 sm_121"},
		{"sm_100a", "sm_100", "sm_100"},
		{"sm_100f", "sm_100 sm_103", "sm_100 sm_103"},
		{"sm_121f", "sm_121", "sm_121"},
		{"gfx90a", "gfx90a gfx90a:xnack- gfx90a:xnack+", "gfx90a gfx90a:xnack- gfx90a:xnack+"},
		{"gfx90a:xnack+", "gfx90a gfx90a:xnack+", "gfx90a gfx90a:xnack+"},
		{"gfx9-generic", "gfx906", "gfx906"},
		{"gfx9-4-generic", "gfx942 gfx950", "gfx942 gfx950"},
		{"amdgcnspirv", "", "gfx906 gfx908 gfx90a gfx90a:xnack- gfx90a:xnack+ gfx942 gfx950"},
	} {
		built, _ := Parse(c.built)
		where := func(rule func(Target) bool) string {
			var names []string
			for name := range strings.FieldsSeq(gpus) {
				if gpu, _ := Parse(name); rule(gpu) {
					names = append(names, name)
				}
			}
			return strings.Join(names, " ")
		}
		if runs, compiles := where(built.RunsOn), where(built.CompilesFor); runs != c.runsOn || compiles != c.compilesFor {
			t.Errorf("%s runs on %q and compiles for %q", c.built, runs, compiles)
		}
	}
}
