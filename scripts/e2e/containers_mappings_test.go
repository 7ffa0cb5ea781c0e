//go:build e2e

package e2e

import (
	"strings"

	"golang.org/x/sys/unix"
)

// mapper counts in a shared mapping that it never syncs. After each step it writes the same number to a plain file.
// Once a file "sweep" exists, a second thread deletes the repository.
const mapper = `import itertools, mmap, os, shutil, threading, time
def sweep():
    while not os.path.exists("sweep"): time.sleep(0.05)
    shutil.rmtree(".git")
threading.Thread(target=sweep).start()
open("closed", "w+b").close()
with open("mapped.new", "a+b") as mapped:
    mapped.truncate(12)
    page = mmap.mmap(mapped.fileno(), 12)
os.rename("mapped.new", "mapped")
plain = os.open("plain", os.O_WRONLY | os.O_CREAT)
for n in itertools.count():
    page[:] = b"%12d" % n
    os.pwrite(plain, b"%12d" % n, 0)
    time.sleep(0.001)
`

const (
	// The command in the background must not go on to its next step when its container is killed.
	startMapper = `rm -f mapped plain
		(docker run --network none -v /usr:/usr:ro -v "$PWD:/project" -w /project $REGISTRY/tools python3 mapper.py || touch went-on) &
		until test -s plain; do sleep 0.1; done; echo ready
		`
	nothingIsLost = `echo $(cat mapped plain); test $(stat -c %s mapped) = 12 && test "$(cat mapped)" -ge "$(cat plain)" && test ! -e went-on`

	anyLoss    = "may be missing"
	namesAFile = anyLoss + `: "[^"]*/project/mapped"\.`

	supervisorName, monitorName = "ack-run --grant", "ack-run-monitor"
)

func (f *Fixture) withMapper() {
	f.registry(false, "")
	f.Write("mapper.py", mapper)
}

func (f *Fixture) startMapper(then string) *Process {
	run := f.Start(withContainers("dev", startMapper+then)...)
	run.AwaitOutput("^ready")
	return run
}

// awaitShell repeats a script until it succeeds.
func (f *Fixture) awaitShell(script string) {
	f.Await(func() error { return match(script, f.Shell(script+" && echo succeeded").Stdout, "^succeeded$") })
}

// listsAreUnlocked holds once no file server is left.
const listsAreUnlocked = `(for list in ~/.local/state/ack-run/mappings/*; do flock -n $list true || exit; done)`

func containerMappingsAfterAKill(f *Fixture) {
	f.withMapper()
	run := f.startMapper("sleep 6000")
	f.signalNamed(supervisorName, unix.SIGKILL)
	run.Wait().Fails()
	f.awaitShell(listsAreUnlocked)
	f.Shell(nothingIsLost).OK()
	f.Shell("ack-run log").Omits(anyLoss)

	run = f.startMapper("sleep 6000")
	f.signalNamed(supervisorName, unix.SIGSTOP) // or it would name the file itself
	f.awaitShell("pgrep -u $USER -r T -f '^" + supervisorName + "'")
	f.signalNamed(monitorName, unix.SIGKILL)
	f.awaitShell(listsAreUnlocked)
	f.signalNamed(supervisorName, unix.SIGKILL)
	f.Await(func() error {
		run.Signal(unix.SIGCONT) // sudo stops with its command, and must go on to reap it
		return match("the supervisors", f.Shell("pgrep -cu $USER -x ack-run").Stdout, "^0$")
	})
	run.Wait().Fails().Omits(anyLoss)
	id := strings.TrimSpace(f.Shell("ls ~/.local/state/ack-run/runs | tail -1").OK().Stdout)
	f.Shell("ack-run log").Warns(namesAFile)
	f.Sandboxed("dev", "true").OK().Warns("run " + id + " was killed.*" + namesAFile)
	f.Sandboxed("dev", "true").OK().Omits(anyLoss)
	f.Shell("ack-run undo --list " + id).Warns(namesAFile)
}

func containerMappingsOutlastTheRun(f *Fixture) {
	f.withMapper()
	f.startMapper("exit 3").Wait().Exits(3).Omits("engine").Omits(anyLoss)
	f.Shell(nothingIsLost).OK()
	for _, harness := range []string{"sleep 6000", "trap '' TERM; echo trapped; sleep 6000"} {
		run := f.startMapper(harness)
		if strings.HasPrefix(harness, "trap") {
			run.AwaitOutput("^trapped")
		}
		run.Signal(unix.SIGTERM)
		run.Wait().Fails().Omits("engine").Omits(anyLoss)
		f.Shell(nothingIsLost).OK()
	}
}

// The process that has the mapping is also the one whose call the floor holds.
func containerMappingsOutlastTheFloor(f *Fixture) {
	f.withMapper()
	f.startMapper("touch sweep; wait").Wait().Warns("the floor stopped").Omits(anyLoss)
	f.Shell("git fsck --strict && " + nothingIsLost).OK()
}

func containerMappingsAreNamed(f *Fixture) {
	f.withMapper()
	for _, victim := range []string{monitorName, "ack-run engine-files"} {
		run := f.startMapper("sleep 6000")
		f.signalNamed(victim, unix.SIGKILL)
		run.AwaitOutput(namesAFile)
		f.signalNamed(supervisorName, unix.SIGTERM)
		run.Wait().Fails()
		f.Shell("ack-run log").Prints(namesAFile)
	}
	f.Sandboxed("dev", "true").OK().Omits(anyLoss)

	// The limit stands in for a full disk: the file server cannot write the page, and the container never asks.
	f.Shell("truncate -s 2M mapped").OK()
	f.Run(withContainers("dev", `docker version >/dev/null; prlimit --pid $(pgrep -f '^ack-run engine-files') --fsize=1000000
		docker run --network none -v /usr:/usr:ro -v "$PWD:/project" -w /project $REGISTRY/tools \
			python3 -c 'import mmap, os; mmap.mmap(os.open("mapped", os.O_RDWR), 0)[-1] = 1'`)...).OK().Warns(namesAFile)
}

// ack-run must trace a harness at each exec, to close its memory. It cannot while a debugger is attached.
func containerMappingsWhenEnforcementFails(f *Fixture) {
	f.withMapper()
	f.Write("claude", "#!/bin/bash\n"+startMapper+"until test -e go; do sleep 0.05; done; exec true\n")
	launch := []string{"sudo", "ack-run", "--grant", "containers", "./claude", "dev"}
	f.Write("go", "")
	f.Run(launch...).OK().Omits(anyLoss)

	f.Shell("rm go").OK()
	run := f.Start(launch...)
	run.AwaitOutput("^ready")
	harness := strings.TrimSpace(f.Shell("pgrep -ou $USER -f '^/bin/bash .*claude'").OK().Stdout)
	f.Start("sudo", "strace", "-o", "/dev/null", "-p", harness).AwaitOutput("attached")
	f.Write("go", "")
	run.Wait().Exits(125).Warns("needs ptrace").Warns(namesAFile)
	f.Shell("ack-run log").Prints(namesAFile)
}

// The newest page is either written back or named as lost.
func containerMappingsAtTheProcessLimit(f *Fixture) {
	f.withMapper()
	persona := f.personaWith(`"policy": {"limits": {"pids": 300}}`)
	result := f.Run(withContainers(persona, startMapper+dockerRun+"sh -c 'for i in $(seq 400); do sleep 6000 & done; wait'")...).Fails().Warns("limits.pids 300")
	if strings.Contains(result.Stderr, anyLoss) {
		result.Warns(namesAFile)
	} else {
		f.Shell(`test "$(cat mapped)" -ge "$(cat plain)"`).OK()
	}
}
