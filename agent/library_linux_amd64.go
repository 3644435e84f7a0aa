package agent

import _ "embed"

// Library is the agent's shared object for this processor.
//
//go:embed lib/agent-amd64.so
var Library []byte
