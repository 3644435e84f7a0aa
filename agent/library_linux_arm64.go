package agent

import _ "embed"

// Library is the agent's shared object for this processor.
//
//go:embed lib/agent-arm64.so
var Library []byte
