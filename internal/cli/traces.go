package cli

import "github.com/spf13/cobra"

// traceCommands are the commands that write or read a trace.
func traceCommands() []*cobra.Command {
	return []*cobra.Command{recordCommand(), reportCommand(), hotCommand(), diffCommand(), demoCommand(), doctorCommand()}
}
