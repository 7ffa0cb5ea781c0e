package monitor

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

func TestAChildOfAThreadWithAWideSlackGetsTheUsualOne(t *testing.T) {
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	var c child
	defer c.pinner.Unpin()
	c.add("take stdout", unix.SYS_DUP3, input.Fd(), uintptr(unix.Stdout))
	c.add("exec", unix.SYS_EXECVE, c.text("/bin/cat"), c.texts([]string{"cat", "/proc/self/timerslack_ns"}), c.texts(nil))
	var pid int
	err = linux.OnThread(func() (err error) {
		if err = unix.Prctl(unix.PR_SET_TIMERSLACK, 4_000_000, 0, 0, 0); err == nil {
			pid, err = c.fork(cloneArgs{}, -1)
		}
		return err
	})
	if input.Close(); err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(output)
	_, _ = unix.Wait4(pid, nil, 0, nil) // its output shows how it fared
	if err != nil || string(got) != "50000\n" {
		t.Errorf("the child's slack is %q: %v", got, err)
	}
}
