package cuda

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestChoiceOfCUPTI(t *testing.T) {
	root := filepath.Join(t.TempDir(), "a [b]")
	const (
		site    = "/venv/lib/python3.12/site-packages"
		wheel12 = site + "/nvidia/cuda_cupti/lib/libcupti.so.12"
		toolkit = "/cuda/extras/CUPTI/lib64/libcupti.so.13"
	)
	for _, path := range []string{wheel12, toolkit, "/old/libcupti.so.11"} {
		os.MkdirAll(filepath.Dir(root+path), 0o777)
		os.WriteFile(root+path, nil, 0o666)
	}
	for name, c := range map[string]struct {
		loaded, variable string
		driver           int
		first, refused   string
	}{
		"the driver's version":    {"", "VIRTUAL_ENV=/venv", 13, toolkit, ""},
		"the runtime's version":   {site + "/nvidia/cuda_runtime/lib/libcudart.so.12", "", 13, wheel12, ""},
		"too new for the driver":  {site + "/x.so", "", 12, wheel12, "supports only CUDA 12"},
		"a loaded copy":           {"/torch/libcupti-ae79a72e.so.12", "WARPGLASS_CUPTI=" + toolkit, 13, "/torch/libcupti-ae79a72e.so.12", ""},
		"a loaded copy too old":   {"/old/libcupti.so.11.8", "", 13, "", "is CUPTI 11"},
		"the user's choice":       {"", "WARPGLASS_CUPTI=/mine.so", 13, "/mine.so", ""},
		"the user names a folder": {"", "WARPGLASS_CUPTI=" + filepath.Dir(wheel12), 13, wheel12, ""},
	} {
		env := map[string]string{"CUDA_HOME": root + "/cuda"}
		if variable, value, ok := strings.Cut(c.variable, "="); ok {
			env[variable] = root + value
		}
		paths, refused := Search{Getenv: func(name string) string { return env[name] }, Loaded: []string{root + c.loaded}}.CUPTI(c.driver)
		if first := strings.TrimPrefix(append(paths, "")[0], root); first != c.first {
			t.Errorf("%s: %q comes first, want %q", name, first, c.first)
		}
		if c.refused != "" && !slices.ContainsFunc(refused, func(why string) bool { return strings.Contains(why, c.refused) }) {
			t.Errorf("%s: refused %q", name, refused)
		}
	}
}

func TestMaySample(t *testing.T) {
	const restricted, open = "ResmanDebugLevel: 1\nRmProfilingAdminOnly: 1\n", "RmProfilingAdminOnly: 0\n"
	if MaySample(restricted, 1<<20) || !MaySample(restricted, 1<<21) || !MaySample(open, 0) || !MaySample("", 0) {
		t.Error("only a restricted driver refuses, and only those who are no administrators")
	}
}
