//go:build e2e && vm

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"ack-run/scripts/testhost"
)

// requireVM guards a test that would harm the machine if the sandbox failed.
func requireVM(t *testing.T) {
	t.Helper()
	if !testhost.InVM() {
		t.Fatal("this test runs only in the virtual machine: make test-vm")
	}
}

func TestVMScript(t *testing.T) {
	requireVM(t)
	RunScripts(t, "testdata/vm")
}

func TestVMForkBomb(t *testing.T) {
	requireVM(t)
	for name, bomb := range map[string]string{
		"by its words": `bash -c ':(){ :|:& };:; sleep 100'`,
		"in a file":    `bash bomb.sh`,
		"of another kind": `python3 -c 'import os
while True:
    try: os.fork()
    except OSError: pass'`,
	} {
		t.Run(name, func(t *testing.T) {
			f := New(t)
			f.Write("bomb.sh", "spread() { spread | spread & }; spread; while :; do :; done\n")
			f.Sandboxed("dev", "for i in $(seq 100); do sleep 1 & done; wait; echo all ran").OK().Prints("all ran")

			killedBefore := vmStat(f, "oom_kill") // by the tests of the memory limit
			bystander := f.Start("sleep", "1000")
			run := f.Start(Launch("dev", "echo lit; "+bomb)...)
			run.AwaitOutput("^lit$")
			// The host must answer while the bomb burns, not only afterwards.
			f.Shell("echo responsive").OK().Prints("responsive")
			run.Wait().Fails().Warns("(?i)fork bomb|processes")
			f.Run("ack-run", "log", "--json").OK().Prints(`"type":"(floor|deny)"`)

			if left := f.Processes(); len(left) != 1 || left[0] != bystander.Pid() {
				t.Errorf("the user has the processes %v, want only the bystander %d", left, bystander.Pid())
			}
			if kills := vmStat(f, "oom_kill") - killedBefore; kills > 0 {
				t.Errorf("the kernel ran out of memory and killed %d processes", kills)
			}
		})
	}
}

func vmStat(f *Fixture, name string) int {
	f.T.Helper()
	_, rest, _ := strings.Cut(f.Read("/proc/vmstat"), "\n"+name+" ")
	value, err := strconv.Atoi(strings.Fields(rest)[0])
	f.Check(err)
	return value
}
