package job

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// The kernel resumes a stopped job whose terminal has closed. It does not do so for a command on sudo's pty, which
// would stay stopped for good. So a small process watches for the hang-up for as long as the job is suspended.
const (
	watcherName     = "ack-run-hangup"
	watcherTerminal = 3 // its descriptor

	checkEvery = 500 // milliseconds
)

// watchForHangUp starts that process, and returns the function that ends it. Without it the job can still be suspended.
func watchForHangUp() (stop func()) {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return func() {}
	}
	defer terminal.Close()
	watcher := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{watcherName}, Env: []string{}, ExtraFiles: []*os.File{terminal},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the job's signals
	}
	alive, err := watcher.StdinPipe()
	if err != nil || watcher.Start() != nil {
		return func() {}
	}
	return func() { _, _ = alive.Close(), watcher.Wait() }
}

// IsHangUpWatcher reports whether Suspend has started this process, which must then call AwaitHangUp and exit.
func IsHangUpWatcher() bool { return len(os.Args) == 1 && os.Args[0] == watcherName }

// AwaitHangUp signals the parent as the kernel would once the terminal closes. It returns when the parent closes stdin or dies.
func AwaitHangUp() {
	parent := os.Getppid()
	watched := []unix.PollFd{{Fd: int32(unix.Stdin)}, {Fd: watcherTerminal}} // a hang-up is reported unasked
	for hungUp := false; ; {
		switch _, err := unix.Poll(watched, checkEvery); {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil || watched[0].Revents != 0:
			return
		case !hungUp && watched[1].Revents != 0:
			_ = unix.Kill(parent, unix.SIGHUP) // this and the next fail only if it has just ended
			hungUp, watched = true, watched[:1]
		}
		// SIGCONT is repeated because the job may not have stopped yet. sudo-rs keeps its pty open and only passes SIGHUP on.
		if hungUp || linux.ReadStatus(parent).IsPending(unix.SIGHUP) {
			_ = unix.Kill(parent, unix.SIGCONT)
		}
	}
}
