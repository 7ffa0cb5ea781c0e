package gate

import (
	"errors"
	"os"
	"testing"

	"ack-run/sandbox/seccomp"

	"golang.org/x/sys/unix"
)

// noListener returns a descriptor on which every request of the gate's fails.
func noListener(t *testing.T) int {
	t.Helper()
	file, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return int(file.Fd())
}

func TestAWorkerThatCannotReceiveEndsTheRun(t *testing.T) {
	failures := make(chan error, 8)
	Start(Config{Listener: noListener(t)}, func(err error) { failures <- err })
	if err := <-failures; !errors.Is(err, unix.ENOTTY) {
		t.Errorf("the gate failed with %v", err)
	}
}

// The process exists and has the descriptor, as one that has taken over the id of a killed caller would.
func TestNothingIsBorrowedForACallThatNoLongerWaits(t *testing.T) {
	caller := &thread{gate: &Gate{listener: seccomp.Listener(noListener(t))}, tid: os.Getpid()}
	defer caller.close()
	if fd, err := caller.borrow(unix.Stderr); !errors.Is(err, unix.ESRCH) {
		t.Errorf("borrow returned %d, %v", fd, err)
	}
}

func TestHasDescriptor(t *testing.T) {
	self, open := &thread{tid: os.Getpid()}, noListener(t)
	if closed := open + 500; !self.hasDescriptor(open) || self.hasDescriptor(closed) {
		t.Errorf("want %d open and %d closed", open, closed)
	}
}
