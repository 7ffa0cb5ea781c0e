package sandbox

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/wire"
)

// Built waits until the monitor has built the run's file system. Given a terminal, it opens a pty for the run and
// returns its master.
func (s *Sandbox) Built(terminal *Terminal) (master *os.File, err error) {
	fds, err := s.built()
	if err != nil {
		return nil, err
	}
	if s.twin, s.runDir = fds[0], fds[1]; terminal != nil {
		if master, err = s.openPty(terminal); err != nil {
			return nil, fmt.Errorf("open the run's terminal: %w", err)
		}
	}
	return master, nil
}

// Twin is the root of a copy of the run's mounts, without the covers. Nothing on it causes a fanotify event.
func (s *Sandbox) Twin() int { return s.twin }

// RunDir is a descriptor of policy.RunDir, through which the supervisor can write to it.
func (s *Sandbox) RunDir() int { return s.runDir }

// MountPoints lists the run's mounts, with those that the host has inside a shown folder.
func (s *Sandbox) MountPoints() ([]string, error) { return mountPointsOf(s.InitPid()) }

func mountPointsOf(pid int) ([]string, error) {
	table, err := os.ReadFile(linux.ProcPath(pid, "mountinfo"))
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.SplitSeq(strings.TrimSuffix(string(table), "\n"), "\n") {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			points = append(points, unescape.Replace(fields[4]))
		}
	}
	return points, nil
}

// Open opens a path inside the run, following no symlink.
func (s *Sandbox) Open(path string, flags int, mode fs.FileMode) (*os.File, error) {
	if flags&os.O_CREATE == 0 {
		mode = 0
	}
	fd, err := linux.OpenIn(s.twin, path, flags, uint32(mode.Perm()))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Listen serves a socket that the run finds at policy.RunDir/name, and cannot replace.
func (s *Sandbox) Listen(name string) (net.Listener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: linux.FdPath(s.runDir) + "/" + name})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// Cover mounts the file or symlink at source, a path below RunDir, over the one that the run has at path. It
// replaces an earlier cover. The twin does not see it, and opening it causes no fanotify event.
func (s *Sandbox) Cover(path, source string) error {
	_, err := s.call(monitor.OpCover, &monitor.Cover{Path: path, Source: source})
	return err
}

// CoverWatched is Cover for a file whose opens wait for a verdict, once WatchOpens has been called.
func (s *Sandbox) CoverWatched(path, source string) error {
	_, err := s.call(monitor.OpCover, &monitor.Cover{Path: path, Source: source, Watched: true})
	return err
}

// Uncover removes a cover, if there is one.
func (s *Sandbox) Uncover(path string) error { return s.Cover(path, "") }

// WatchOpens has every open on the given mounts wait for a verdict. Each comes on the channel as a
// monitor.Open, to be answered with a monitor.Verdict. inotify is -1, or an instance whose watches do not count
// against the caller's limit.
func (s *Sandbox) WatchOpens(mountPoints []string) (opens wire.Channel, inotify int, err error) {
	if opens, err = s.monitor.Send(monitor.OpWatchOpens, &monitor.MountPoints{Paths: mountPoints}); err != nil {
		return -1, -1, err
	}
	fds, err := monitor.Await(opens, &wire.None{})
	if err == nil {
		err = unix.SetsockoptInt(int(opens), unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	}
	if err != nil {
		opens.Close()
		return -1, -1, err
	}
	return opens, append(fds, -1)[0], nil
}

// WatchWrites returns a fanotify group that reports file handles and pids. Should the supervisor die, the monitor
// ends the run, writes the unread events and the content of unrecorded to the file ended, sets its modification time, and closes it.
func (s *Sandbox) WatchWrites(ended, unrecorded *os.File) (group int, err error) {
	return s.callForFd(monitor.OpWatchWrites, &wire.None{}, int(ended.Fd()), int(unrecorded.Fd()))
}

// ForgetOpens clears the fanotify ignore marks, so that every file is asked about again.
func (s *Sandbox) ForgetOpens() error {
	_, err := s.call(monitor.OpForgetOpens, &wire.None{})
	return err
}
