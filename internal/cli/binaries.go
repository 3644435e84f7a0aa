package cli

import "github.com/spf13/cobra"

// binaryCommands are the commands that inspect GPU code.
func binaryCommands() []*cobra.Command {
	return nil
}
