package gate

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/seccomp"
)

// Exec is a program that is about to start.
type Exec struct {
	policy.Exec
	Tid   int
	Dirfd int    // the call's directory descriptor, or AT_FDCWD
	Name  string // the call's path argument

	thread *thread
	envp   uint64
	later  *func() *policy.Refusal
}

// Duplicate returns a copy of one of the program's descriptors.
func (e *Exec) Duplicate(fd int) (int, error) { return e.thread.borrow(fd) }

// exec judges a program before it starts. The caller then makes the call itself, so another thread can still swap
// the arguments; the tracer catches that by comparing them with what the kernel really started.
func (g *Gate) exec(t *thread, call *seccomp.Notification) error {
	defer g.threaded.forget(t.tid)
	d := decoder{thread: t, args: call.Args}
	var program operand
	argv, envp := call.Args[1], call.Args[2]
	if call.Number == unix.SYS_EXECVEAT {
		program, argv, envp = d.nameAt(0).with(d.int(4)), call.Args[2], call.Args[3]
	} else {
		program = d.name(0).followed()
	}
	if d.err != nil {
		return d.err
	}
	file, err := g.lookUp(t, program)
	if errors.Is(err, unix.ENOENT) || err == nil && !file.Exists {
		return errLeftToKernel // one more try along PATH
	}
	exec, err := describeExec(t, program, argv)
	if err != nil {
		return err
	}
	if !g.listener.Waiting(call.ID) {
		return unix.ESRCH
	}
	exec.File = file.Path
	// Some shells go on along PATH after a refusal, and /bin is often /usr/bin.
	if last := g.lastRefused.Load(); last != nil && last.Tid == t.tid && last.File == exec.File && last.Path != exec.Path && slices.Equal(last.Argv, exec.Argv) {
		return unix.EPERM
	}
	var later func() *policy.Refusal
	refusal := g.judgeExec(Exec{Exec: exec, Tid: t.tid, Dirfd: program.dir, Name: program.path, thread: t, envp: envp, later: &later})
	if later != nil {
		go g.answerLater(*call, later)
		return errAnsweredLater
	}
	if refusal != nil {
		g.lastRefused.Store(&Exec{Exec: exec, Tid: t.tid})
	}
	return g.conclude(t, refusal)
}

func (g *Gate) conclude(t *thread, refusal *policy.Refusal) error {
	if refusal != nil {
		if refusal != Unexplained {
			t.tell("ack-run: " + refusal.Error())
		}
		return unix.EPERM // unlike EACCES, this ends a search along PATH
	}
	// A file that the caller has written and closed is busy until the gate has closed it too.
	g.lending.Lock()
	defer g.lending.Unlock()
	return errLeftToKernel
}

func describeExec(t *thread, program operand, argv uint64) (exec policy.Exec, err error) {
	if exec.Argv, err = t.argv(argv); err != nil {
		return exec, err
	}
	exec.Dir, _ = t.pathOf(unix.AT_FDCWD) // a folder too deep to name must not stop the exec
	base := exec.Dir
	if path.IsAbs(program.path) {
		base = "/"
	} else if program.dir != unix.AT_FDCWD {
		base, err = t.pathOf(program.dir)
	}
	exec.Path = path.Join(base, program.path)
	return exec, err
}
