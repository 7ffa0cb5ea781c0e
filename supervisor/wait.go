package supervisor

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox"
	"ack-run/supervisor/console/job"
)

// grace is how long a harness has to save its state after it is told to end.
const grace = 5 * time.Second

// pruneAfter delays the removal of old private homes, so that it does not slow the launch. The end of the run does
// not wait for it.
const pruneAfter = time.Second

// beforeStop lets the harness's last output, which may leave the alternate screen, pass through sudo's pty. Once its
// command has stopped, sudo-rs relays no more, and a pty cannot be asked whether it has been read.
const beforeStop = 50 * time.Millisecond

// ending is why the supervisor ended a run by itself.
type ending struct {
	status int
	reason error
}

// abort kills the run because a layer of enforcement has failed.
func (r *run) abort(err error) {
	r.ending.CompareAndSwap(nil, &ending{sandbox.StatusFailed, err})
	r.box.Signal(unix.SIGKILL)
}

// terminate asks the harness to end, and kills the run if it does not.
func (r *run) terminate(how syscall.Signal) {
	r.box.Signal(how)
	r.box.Signal(unix.SIGCONT)
	time.AfterFunc(grace, r.box.End)
}

// catchSignals holds signals back until wait can pass them on. Each takes the runtime a round trip
// between two threads, so only launch waits for them.
func (r *run) catchSignals() error {
	r.signals = make(chan os.Signal, 16)
	r.catching.Go(func() { job.Catch(r.signals) })
	return nil
}

func (r *run) forwardSignals() {
	for caught := range r.signals {
		switch number, _ := caught.(syscall.Signal); number {
		case unix.SIGPIPE: // a closed stderr must not kill the supervisor
		case unix.SIGWINCH:
			r.terminal.Resize()
		case unix.SIGHUP, unix.SIGTERM:
			r.toldToEnd.Store(true)
			r.terminate(number)
		case unix.SIGTSTP:
			r.suspending.Store(true)
			r.box.Signal(number)
		default:
			r.box.Signal(number)
		}
	}
}

// harnessStopped passes a stop on to the person's shell, so that `fg` has a job to resume. With no
// terminal there is no such shell, unless the stop came from outside.
func (r *run) harnessStopped() {
	fromOutside := r.suspending.Swap(false)
	if !fromOutside && r.terminal == nil {
		return
	}
	// Raw mode kept Ctrl-Z from the rest of the pipeline.
	pipeline := r.terminal.Release() && !fromOutside
	time.Sleep(beforeStop)
	r.record().WhileSuspended(func() { r.gate.Pause(func() { job.Current.Suspend(pipeline) }) })
	signal.Notify(r.signals, unix.SIGTSTP)
	r.terminal.Resume()
	r.box.Signal(unix.SIGCONT)
}

func (r *run) wait() (int, error) {
	go r.forwardSignals()
	r.terminal.Resize()
	defer r.limitTime()()
	defer time.AfterFunc(pruneAfter, r.box.Prune).Stop()
	status, err := r.box.Wait(r.harnessStopped)
	if ended := r.ending.Load(); ended != nil {
		return ended.status, ended.reason
	}
	return status, err
}
