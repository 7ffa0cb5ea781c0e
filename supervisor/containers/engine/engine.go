// Package engine is the part of ack-run that runs inside the container engine's user namespace. It is two processes.
//
// The monitor starts the outer one, which stays in the run's pid and network namespaces, where nothing of the engine's
// can name it. It starts the inner one in new namespaces, and then only makes sockets; see sockets.go.
//
// The inner one is the engine's init. It makes a FUSE mount its root, starts podman, and runs the health checks.
// Whatever comes from that mount may be hostile, so it first closes its socket to the supervisor.
package engine

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/seccomp"
)

// Config is what the supervisor sends on the engine's stdin, as JSON. The answer is one packet with two descriptors:
// the FUSE device to serve, and the file of the API's socket.
type Config struct {
	Podman   string
	Env      []string
	UID, GID int // the caller's
}

// IsEngine reports whether the monitor has started this process, or its parent, as the engine.
func IsEngine() bool {
	if os.Args[0] != layout.EnginePath {
		return false
	}
	program, _ := os.Executable()
	return program == layout.EnginePath
}

// Main is the entry point of both processes. It does not return.
func Main() {
	run := runOuter
	if os.Getpid() == 1 {
		run = runInit
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(1)
}

// runOuter stays on one thread, since that alone gets the engine's network namespace and the filter on sockets. When
// it ends, the monitor kills the init.
//
// The init has the same ids in a user namespace of its own, and so no capability over that network namespace. Podman
// relies on that: it discards a thread with changed mounts only if the thread cannot return there.
func runOuter() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make the engine's network namespace: %w", err)
	}
	network, networkErr := networkOf(unix.Gettid())
	users, usersErr := sameIDs("uid_map")
	groups, groupsErr := sameIDs("gid_map")
	listener, err := seccomp.WatchSockets()
	if err := errors.Join(networkErr, usersErr, groupsErr, err); err != nil {
		return err
	}
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	pid, err := syscall.ForkExec(layout.EnginePath, os.Args, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{
		Cloneflags: namespaces, UidMappings: users, GidMappings: groups, GidMappingsEnableSetgroups: true,
	}})
	if err != nil {
		return fmt.Errorf("make the engine's namespaces: %w", err)
	}
	unix.Close(unix.Stdin)
	go lendSockets(seccomp.Listener(listener), network)
	onTerminate(pid, unix.SIGTERM)
	return awaitChild(pid)
}

// onTerminate sends a child a signal when this process gets SIGTERM, which is how the monitor says that the run is ending.
func onTerminate(child int, send unix.Signal) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, unix.SIGTERM)
	go func() {
		<-caught
		_ = unix.Kill(child, send) // it may have ended
	}()
}

// sameIDs maps each of this process's ids to itself.
func sameIDs(table string) (ranges []syscall.SysProcIDMap, err error) {
	text, err := os.ReadFile("/proc/self/" + table)
	for line := range strings.Lines(string(text)) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err != nil {
			return nil, err
		}
		ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
	}
	return ranges, err
}

// awaitChild reaps children until that one has ended.
func awaitChild(pid int) error {
	for {
		if ended, err := unix.Wait4(-1, nil, 0, nil); ended == pid {
			return nil
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
