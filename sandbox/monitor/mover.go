package monitor

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/cgroup"
	"ack-run/sandbox/wire"
)

// In a container, a memory limit needs the container's processes moved to a child cgroup. The monitor cannot name
// them from its pid namespace. So a launch there also starts the mover, which is root outside that namespace. It
// reads at most one byte, from the monitor, and exits by the time that the run has its cgroup.
const moverName = "ack-run-mover"

// startMover returns the mover's pid and the monitor's end of its socket.
func startMover(null int) (int, wire.Channel, error) {
	monitors, movers, err := wire.Pair()
	if err != nil {
		return 0, -1, err
	}
	defer movers.Close()
	pid, err := syscall.ForkExec("/proc/self/exe", []string{moverName}, &syscall.ProcAttr{
		Dir: "/", Files: []uintptr{uintptr(null), uintptr(null), 2, controlFd: uintptr(movers)},
		Sys: &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{}},
	})
	if err != nil {
		monitors.Close()
	}
	return pid, monitors, err
}

func moverMain() {
	if size, _ := unix.Read(controlFd, make([]byte, 1)); size == 1 {
		if err := cgroup.VacateTop(); err != nil {
			_ = wire.Channel(controlFd).SendError(err) // fails only if the monitor is gone
		}
	}
	os.Exit(0)
}

// createWithMover is cgroup.Create. It ends the mover, if there is one.
func createWithMover(memoryLimit int64) (*cgroup.Group, error) {
	defer unix.Close(moverFd)
	group, err := cgroup.Create(memoryLimit)
	if !errors.Is(err, unix.EBUSY) {
		return group, err
	}
	if _, unsent := unix.Write(moverFd, []byte{0}); unsent != nil {
		return nil, err
	}
	_, ended := wire.Channel(moverFd).Receive(&wire.None{}, 0) // it sends an error, or just exits
	if failure, failed := errors.AsType[*wire.Error](ended); failed {
		return nil, fmt.Errorf("%w: move the container's processes: %w", cgroup.ErrNoMemoryController, failure)
	}
	return cgroup.Create(memoryLimit)
}
