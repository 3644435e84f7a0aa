package amd

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ToolsVariable lists the libraries that AMD's SDK is to load.
const ToolsVariable = "ROCP_TOOL_LIBRARIES"

// UsableTools sorts out that list, because the SDK kills a program for each entry that it cannot use.
func UsableTools(list string) (usable, refused []string) {
	for _, tool := range filepath.SplitList(list) {
		if tool == "" {
			continue
		}
		if err := checkTool(tool); err != nil {
			refused = append(refused, fmt.Sprintf("%s names %s, which is left out: %v", ToolsVariable, tool, err))
		} else {
			usable = append(usable, tool)
		}
	}
	return usable, refused
}

func checkTool(path string) error {
	if !strings.Contains(path, "/") {
		folders := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), "/opt/rocm/lib", "/usr/local/lib", "/usr/lib64", "/usr/lib", "/usr/lib/x86_64-linux-gnu")
		if i := slices.IndexFunc(folders, func(folder string) bool { _, err := os.Stat(filepath.Join(folder, path)); return err == nil }); i >= 0 {
			path = filepath.Join(folders[i], path)
		}
	}
	library, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer library.Close()
	symbols, _ := library.DynamicSymbols()
	if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "rocprofiler_configure" && s.Section != elf.SHN_UNDEF }) {
		return errors.New("it has no rocprofiler_configure")
	}
	return nil
}
