package amdgpu

import (
	"bytes"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/warpglass/warpglass/gpubin/code"
)

// yamlKernel is what version 2 metadata adds to a kernel's header.
type yamlKernel struct {
	Name  string `yaml:"Name"`
	Attrs struct {
		RequiredThreads []int `yaml:"ReqdWorkGroupSize"`
	} `yaml:"Attrs"`
	Args []struct {
		Name  string `yaml:"Name"`
		Size  uint32 `yaml:"Size"`
		Align uint32 `yaml:"Align"`
		Kind  string `yaml:"ValueKind"`
	} `yaml:"Args"`
	Code struct {
		MaxThreads   int  `yaml:"MaxFlatWorkGroupSize"`
		ScalarSpills int  `yaml:"NumSpilledSGPRs"`
		VectorSpills int  `yaml:"NumSpilledVGPRs"`
		DynamicStack bool `yaml:"IsDynamicCallStack"`
	} `yaml:"CodeProps"`
}

func readYAML(note []byte, kernels map[string]*code.Kernel) error {
	var metadata struct {
		Kernels []yamlKernel `yaml:"Kernels"`
	}
	if err := yaml.Unmarshal(bytes.TrimRight(note, "\x00"), &metadata); err != nil {
		return err
	}
	for _, m := range metadata.Kernels {
		k := kernels[m.Name]
		if k == nil {
			continue
		}
		k.MaxThreads, k.Spills, k.DynamicStack = m.Code.MaxThreads, m.Code.ScalarSpills+m.Code.VectorSpills, m.Code.DynamicStack
		copy(k.RequiredThreads[:], m.Attrs.RequiredThreads)
		end := 0
		for _, arg := range m.Args {
			align := max(int(arg.Align), 1)
			offset := (end + align - 1) / align * align
			k.Args = append(k.Args, code.Arg{Offset: offset, Size: int(arg.Size), Kind: snakeCase(arg.Kind), Name: arg.Name})
			end = offset + int(arg.Size)
		}
		k.ArgCount = len(k.Args)
	}
	return nil
}

// snakeCase spells GlobalBuffer as later versions do: global_buffer.
func snakeCase(name string) string {
	var snake strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			snake.WriteByte('_')
		}
		snake.WriteRune(unicode.ToLower(r))
	}
	return snake.String()
}
