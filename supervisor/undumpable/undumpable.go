// Package undumpable closes a harness's memory, environment and descriptors to the processes that it
// starts, which have the same uid.
//
// A non-dumpable process has that protection, but only a process itself can ask for it, and every
// exec undoes it. So the harness is traced from an exec to its first system call, which is turned
// into that request and then repeated.
package undumpable

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/privilege"
)

var errEnded = errors.New("the process has ended")

// AfterExec takes hold of a thread that waits at the gate to exec, and returns. If the rest fails,
// the thread is killed before it runs on, and failed is called.
func AfterExec(tid int, failed func(error)) {
	seized := make(chan struct{})
	go func() {
		err := privilege.Inspect(func() error {
			// EXITKILL: this thread ends on any error.
			_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(tid), 0, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL, 0, 0)
			if errno != 0 {
				return errno
			}
			if err := unix.PtraceInterrupt(tid); err != nil {
				return err
			}
			seized <- struct{}{}
			return inject()
		})
		if err != nil && !errors.Is(err, errEnded) && !errors.Is(err, unix.ESRCH) {
			failed(fmt.Errorf("close the harness's memory to its children, which needs ptrace: %w", err))
		}
		close(seized)
	}()
	<-seized
}

func inject() error {
	tid, err := awaitSystemCall()
	if err != nil {
		return err
	}
	var original unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &original); err != nil {
		return err
	}
	if err := errors.Join(callPrctl(tid, original, unix.PR_SET_DUMPABLE, 0), unix.PtraceSyscall(tid, 0)); err != nil {
		return err
	}
	if _, err := awaitSystemCall(); err != nil {
		return err
	}
	again := rewound(original)
	return errors.Join(unix.PtraceSetRegs(tid, &again), unix.PtraceDetach(tid))
}

// awaitSystemCall lets the traced thread run until it enters or leaves a call. An exec may have
// given it another id.
func awaitSystemCall() (tid int, err error) {
	for {
		var status unix.WaitStatus
		tid, err = unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return 0, err
		case !status.Stopped():
			return 0, errEnded
		case status.StopSignal() == unix.SIGTRAP|0x80:
			return tid, nil
		case status>>16 == unix.PTRACE_EVENT_STOP:
			err = unix.PtraceSyscall(tid, 0)
		default:
			err = unix.PtraceSyscall(tid, int(status.StopSignal()))
		}
		if err != nil {
			return 0, err
		}
	}
}
