package engine

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
)

// The engine must not share the run's network namespace, because abstract Unix sockets belong to that. Over one, a command
// could hand a container the descriptor of a folder, in which the container could then write past the gate.
//
// So the engine has an empty namespace, and each IP or routing socket that it asks for there is made in the run's
// instead. Its pulls, its published ports and its containers' traffic are then the run's like any other.

func networkOf(tid int) (linux.Inode, error) {
	var stat unix.Stat_t
	err := unix.Stat(linux.ProcPath(tid, "ns/net"), &stat)
	return linux.InodeOf(&stat), err
}

// lendSockets answers the filter of seccomp.WatchSockets. A thread in another network namespace than the engine's,
// such as a container's, makes its own socket.
func lendSockets(listener seccomp.Listener, engine linux.Inode) {
	runtime.LockOSThread()
	seccomp.BlockSignals()
	for {
		var call seccomp.Notification
		if received, _ := listener.Receive(&call); !received {
			unix.Close(int(listener)) // so that calls fail, and do not wait
			return
		}
		family, kind, protocol := int(int32(call.Args[0])), int(int32(call.Args[1])), int(int32(call.Args[2]))
		isLent := family == unix.AF_INET || family == unix.AF_INET6 || family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE
		if network, _ := networkOf(int(call.Tid)); network != engine || !isLent {
			listener.Continue(call.ID)
			continue
		}
		socket, err := unix.Socket(family, kind, protocol)
		if err == nil {
			err = listener.ReturnDescriptor(call.ID, socket, kind) // SOCK_CLOEXEC is O_CLOEXEC
			unix.Close(socket)
		}
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			listener.Return(call.ID, 0, errno)
		}
	}
}
