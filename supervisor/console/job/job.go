// Package job gives access to shell job control: whether the launch is in the terminal's foreground,
// how to suspend it, and which signals it gets. The job is the supervisor's own process group, except
// under the systemd service, where it is the client's.
package job

import (
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"
)

// Place says whether a job is in a terminal's foreground.
type Place int

// The places.
const (
	Unrelated Place = iota // it is not the job's controlling terminal
	Foreground
	Background
)

// Job is what a shell stops, resumes and gives its terminal to.
type Job interface {
	Place(terminal int) Place
	// Suspend stops the job, and returns once it goes on. With pipeline it stops the job's other
	// commands too, and leaves SIGTSTP ignored.
	Suspend(pipeline bool)
}

// Current is the process's job. Like stdio, it is replaced only before a run starts.
var Current Job = own{}

// Catch has the signals that a job is sent delivered to a channel. One that was ignored, as under
// nohup, stays so.
func Catch(to chan<- os.Signal) {
	for _, caught := range Signals() {
		if !signal.Ignored(caught) {
			signal.Notify(to, caught)
		}
	}
}

// Signals lists what Catch catches.
func Signals() []unix.Signal {
	return []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGTSTP, unix.SIGWINCH, unix.SIGPIPE,
	}
}

type own struct{}

func (own) Place(terminal int) Place {
	switch group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP); {
	case err != nil:
		return Unrelated
	case int(group) == unix.Getpgrp():
		return Foreground
	}
	return Background
}

func (own) Suspend(pipeline bool) {
	defer watchForHangUp()()
	if pipeline {
		signal.Ignore(unix.SIGTSTP)
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	// A signal to this very thread takes effect before the call returns.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGSTOP)
}
