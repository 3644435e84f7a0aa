// Package examples holds the programs that 'warpglass demo' records, and a trace of one of them.
package examples

import "embed"

// Trace is the folder in Files that holds pipeline.cu's trace, recorded on an H100.
const Trace = "h100-trace"

// Files holds the programs' sources and the trace.
//
//go:embed pipeline.cu train.py faults/*.cu faults/*.cuh h100-trace
var Files embed.FS
