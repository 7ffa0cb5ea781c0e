package gate

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
)

// Unexplained refuses an exec and writes nothing to the caller's stderr.
var Unexplained = &policy.Refusal{} //nolint:errname // a verdict, as every Refusal is

var errAnsweredLater = errors.New("the call is answered later")

// Later puts the verdict on an exec off until decide returns. No worker waits for that, so decide may
// run other programs in the sandbox. Like the other methods, it is for use within Config.Exec.
func (e *Exec) Later(decide func() *policy.Refusal) { *e.later = decide }

// Env is the environment that the program would get.
func (e *Exec) Env() []string {
	env, _ := e.thread.argv(e.envp) // the exec fails as well
	return env
}

// Pipes identifies the pipes that are the program's stdin and stdout.
func (e *Exec) Pipes() policy.Pipes {
	pipe := func(fd int) uint64 {
		link, _ := e.thread.pathOf(fd) // a closed descriptor is no pipe
		inode, _ := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(link, "pipe:["), "]"), 10, 64)
		return inode
	}
	return policy.Pipes{In: pipe(unix.Stdin), Out: pipe(unix.Stdout)}
}

// OpenStderr returns a duplicate of the program's stderr.
func (e *Exec) OpenStderr() (int, error) { return e.thread.borrow(unix.Stderr) }

// IsSilenced reports whether the program's stderr leads nowhere.
func (e *Exec) IsSilenced() bool {
	link, err := e.thread.pathOf(unix.Stderr)
	return err != nil || link == os.DevNull
}

func (g *Gate) answerLater(call seccomp.Notification, decide func() *policy.Refusal) {
	t := &thread{gate: g}
	defer t.close()
	t.switchTo(&call)
	g.answer(call.ID, g.conclude(t, decide()))
}

// OpenThread opens the calling thread's directory in /proc, and returns the id that the thread has
// inside the run. For as long as that directory has entries, the id means this thread.
// The thread is left without a tracer of the gate's, so that another can attach.
func (e *Exec) OpenThread() (dir, innerTid int, err error) {
	e.thread.gate.untrace(e.Tid)
	if dir, err = unix.Open(linux.ProcPath(e.Tid, ""), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return -1, 0, unix.ESRCH
	}
	ids := e.thread.status().Ints("NSpid")
	if len(ids) < 2 || !e.thread.waiting() {
		unix.Close(dir)
		return -1, 0, unix.ESRCH
	}
	return dir, ids[1], nil
}
