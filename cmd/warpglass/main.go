// Command warpglass records what a program does on its GPUs and inspects GPU code.
package main

import (
	"os"

	"github.com/warpglass/warpglass/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr))
}
