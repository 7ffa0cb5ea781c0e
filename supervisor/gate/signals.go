package gate

import (
	"errors"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
	"ack-run/supervisor/gate/restart"
)

// beforeSigaction has a process traced if it installs a handler of SIGCHLD that would fail gated calls with EINTR.
func (g *Gate) beforeSigaction(t *thread, address uint64) {
	var action restart.Sigaction
	const size = unsafe.Sizeof(action)
	local := []unix.Iovec{{Base: (*byte)(unsafe.Pointer(&action)), Len: uint64(size)}}
	remote := []unix.RemoteIovec{{Base: uintptr(address & addressMask), Len: int(size)}}
	// Not through t.bytes: a process whose memory is closed cannot be traced either.
	if _, err := unix.ProcessVMReadv(t.tid, local, remote, 0); err != nil || !action.Interrupts() {
		return
	}
	if program, _ := t.readlink(unix.AT_FDCWD, linux.ProcPath(t.tid, "exe")); path.Base(program) != "dash" {
		g.trace(t)
	} else if t.waiting() {
		// Dash is Debian's sh, and tracing would slow each of its commands. It waits for children with sigsuspend
		// and repeats every call that SIGCHLD interrupts but exec, so it can be given SA_RESTART instead.
		action.Flags |= restart.Restart
		_, _ = unix.ProcessVMWritev(t.tid, local, remote, 0) // fails only if it was killed
	}
}

// trace has the thread's process traced, so that a signal fails none of its gated calls.
func (g *Gate) trace(t *thread) {
	if !g.restarts.Traces(t.tid) && t.waiting() {
		g.restarts.Trace(t.tid)
	}
}

// beforePtrace makes way for a debugger, since a thread can have only one tracer.
func (g *Gate) beforePtrace(t *thread, call *seccomp.Notification) {
	if call.Args[0] == unix.PTRACE_TRACEME {
		g.untrace(t.tid)
		return
	}
	// The caller knows its target by the id in its own pid namespace.
	level, target := len(t.status().Ints("NSpid"))-1, int(int32(call.Args[1]))
	g.restarts.Release(func(status linux.Status) bool {
		ids := status.Ints("NSpid")
		return level >= 0 && level < len(ids) && ids[level] == target
	})
}

// Untrace stops tracing a thread's process, so that the monitor can attach to the thread for a moment.
// Tracing resumes with the thread's next gated call.
func (g *Gate) Untrace(tid int) {
	g.covers.Add(1)
	if g.restarts.Traces(tid) {
		g.untrace(tid)
		g.untraced.Store(tid, true)
	}
}

func (g *Gate) resumeTracing(t *thread) {
	if _, found := g.untraced.LoadAndDelete(t.tid); found {
		g.trace(t)
	}
}

func (g *Gate) untrace(tid int) {
	if g.restarts.Traces(tid) {
		g.restarts.Release(func(status linux.Status) bool { return status.Int("Pid") == tid })
	}
}

// isNeverInterrupted reports whether a call is a gated one that cannot fail with EINTR natively. Only the
// open of a FIFO can, and connect.
func (g *Gate) isNeverInterrupted(call restart.Call) bool {
	switch call.Number {
	case unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_CHROOT, seccomp.Fchroot, unix.SYS_BIND,
		unix.SYS_MMAP, unix.SYS_RT_SIGACTION, unix.SYS_PTRACE, sysAlarm, unix.SYS_SETITIMER, unix.SYS_TIMER_CREATE:
		return true
	}
	t := &thread{gate: g, tid: call.Tid}
	defer t.close()
	d := decoder{thread: t, args: call.Args}
	r := d.decode(call.Number)
	switch {
	case call.Number == unix.SYS_OPENAT2:
		r.at = d.nameAt(0).followed()
	case errors.Is(d.err, unix.ENOSYS):
		return false
	case r.Op != policy.OpWrite:
		return true
	case errors.Is(d.err, errLeftToKernel): // a read, which the filter lets pass
		return false
	}
	entry, _ := g.lookUp(t, r.at)
	return entry.kind() != unix.S_IFIFO
}
