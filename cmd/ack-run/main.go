// Command ack-run starts a coding agent with a persona inside a sandbox that the kernel enforces.
//
// The one binary has several roles. A launch starts as root, starts a second copy of itself as the monitor, drops
// to the user's ids and goes on as the supervisor. commands.go lists the sub-commands, with the rights that each
// runs with. Inside a run, the binary also serves as the harness's hook. docs/architecture.md describes the
// processes and defines the terms that the code uses.
package main

import (
	"os"

	"ack-run/sandbox/monitor"
	"ack-run/supervisor/console/job"
	"ack-run/supervisor/containers/engine"
)

func main() {
	if monitor.IsMonitor() {
		monitor.Main()
	}
	if engine.IsEngine() {
		engine.Main()
	}
	if job.IsHangUpWatcher() {
		job.AwaitHangUp()
		return
	}
	os.Exit(dispatch(os.Args))
}
