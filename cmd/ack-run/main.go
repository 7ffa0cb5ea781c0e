// Command ack-run starts a coding agent with a persona inside a sandbox that the kernel enforces.
package main

import (
	"os"

	"ack-run/sandbox"
)

func main() {
	if sandbox.IsInit() {
		sandbox.Init()
	}
	os.Exit(dispatch(os.Args))
}
