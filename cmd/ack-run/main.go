// Command ack-run starts a coding agent with a persona inside a sandbox that the kernel enforces.
package main

import "os"

func main() {
	os.Exit(dispatch(os.Args))
}
