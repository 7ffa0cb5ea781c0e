package undo

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

func (s state) isSocket() bool { return s.format() == unix.S_IFSOCK }

// NoteBind records a socket file that the run is about to make. If the call then fails, undo finds nothing
// there to remove. If the record fails, the socket stays after an undo, which loses nothing.
func (j *Journal) NoteBind(c *gate.Change) {
	_ = j.Wrap(func(*gate.Change) error { return nil })(c)
}

// isBound reports whether a process still has the socket at a path. It connects with a datagram socket, which
// a server does not notice: the kernel refuses one of another type, and sends nothing otherwise.
func isBound(agentPath string) bool {
	file, err := openHost(agentPath, unix.O_PATH)
	if err != nil {
		return false
	}
	defer unix.Close(file)
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	err = unix.Connect(probe, &unix.SockaddrUnix{Name: linux.FdPath(file)})
	return err == nil || errors.Is(err, unix.EPROTOTYPE)
}
