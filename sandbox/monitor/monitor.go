// Package monitor is the one process of a run that keeps root. It is also the run's init, pid 1 of its namespaces,
// so that a launch need not start a third process.
//
// It answers the requests in table.go and parses nothing else. It does not trust the supervisor: no request may
// give the user rights that they do not already have. When the supervisor is gone, the monitor kills the run,
// removes its cgroup and exits.
//
// Its threads are in the run's mount namespace, whose content the supervisor has chosen. So the only
// path that they trust is /proc, on which nothing can be mounted. Work on the host's paths runs in onHost.
package monitor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/sandbox/cgroup"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

// maxCalls bounds the requests that are under way at once. A spawned process counts until it ends.
const maxCalls = 256

type monitor struct {
	rows     [numOps]row
	progress progress
	calls    chan struct{} // one for each request under way
	// mainThread takes work for the thread that OpConfine puts under Landlock and seccomp.
	mainThread chan func()

	Identity
	group     *cgroup.Group
	slot      *bpf.Slot
	tree      *rootfs.Tree
	opens     *openWatcher
	writes    *writeWatcher
	processes processes
	openFiles unix.Rlimit // as the launch had it

	settingUp sync.RWMutex // read-held while a request makes something that takeDown removes
}

// IsMonitor reports whether Start has started this process.
func IsMonitor() bool {
	return os.Args[0] == programName && os.Getpid() == 1 || os.Args[0] == moverName
}

// Main is the monitor's entry point. It must be called on the main thread, and does not return.
func Main() {
	if os.Args[0] == moverName {
		moverMain()
	}
	m := &monitor{rows: table(), calls: make(chan struct{}, maxCalls), mainThread: make(chan func())}
	m.processes.init()
	unix.Umask(0o022)
	slowSysmon()
	if err := errors.Join(unix.CloseRange(controlFd, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC), ignoreSignals(), m.readFileLimit()); err != nil {
		fmt.Fprintln(os.Stderr, programName+":", err)
		os.Exit(1)
	}
	go func() {
		m.listen(controlFd)
		_ = m.takeDown() // the next launch removes what stays
		if m.writes != nil {
			m.writes.noteEnd(m.Caller)
		}
		os.Exit(0)
	}()
	for work := range m.mainThread {
		work()
	}
}

// ignoreSignals removes the Go runtime's handlers for the signals that it would die of. The kernel
// drops a signal to pid 1 that has no handler, so neither the terminal nor a run as uid 0 can end it.
func ignoreSignals() error {
	var defaultAction [4]uint64
	for _, signal := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS,
		unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}

// readFileLimit finds the limit on open files from before the Go runtime raised it. Only an attempt
// to exec makes the runtime put it back.
func (m *monitor) readFileLimit() error {
	var raised syscall.Rlimit
	err := syscall.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil) // fails, as there is no such file
	return errors.Join(err, unix.Getrlimit(unix.RLIMIT_NOFILE, &m.openFiles), syscall.Setrlimit(unix.RLIMIT_NOFILE, &raised))
}

// listen starts to serve each request, until the supervisor is gone or sends what is no request.
func (m *monitor) listen(control wire.Channel) {
	for {
		var header Header
		extras, err := control.Receive(&header, 1)
		if err != nil || len(extras.Fds) != 1 {
			return
		}
		c := &call{Channel: wire.Channel(extras.Fds[0]), succeeded: func() { m.progress.succeed(header.Op) }}
		// Requests are admitted here, in the order of arrival, so that the OpIdentify that counts is the first,
		// which was sent as root.
		if err := m.admit(header.Op); err != nil {
			m.end(c, err)
		} else if header.Op == OpIdentify {
			m.serve(header.Op, c) // the next request need not wait for the answer
		} else {
			go m.serve(header.Op, c)
		}
	}
}

func (m *monitor) admit(op Op) error {
	select {
	case m.calls <- struct{}{}:
	default:
		return fmt.Errorf("%d requests are under way, which is the limit", maxCalls)
	}
	err := m.progress.admit(op, &m.rows[op])
	if err != nil {
		<-m.calls
	}
	return err
}

func (m *monitor) serve(op Op, c *call) {
	defer func() { <-m.calls }()
	work, err := m.rows[op].serve(c)
	if err != nil {
		err = fmt.Errorf("the request %s: %w", op, err)
	} else {
		err = work(m)
	}
	m.end(c, err)
}

func (m *monitor) end(c *call, err error) {
	if err != nil {
		_ = c.SendError(err) // fails only if nobody waits
	}
	linux.CloseAll(c.fds)
	c.Close()
}

// onHost runs work on a thread of its own that sees the host's mounts.
func onHost(work func() error) error {
	return linux.OnThread(func() error {
		if err := unix.Setns(hostMountsFd, unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("enter the host's mount namespace: %w", err)
		}
		return work()
	})
}

// onMainThread waits for work to run there.
func (m *monitor) onMainThread(work func() error) error {
	done := make(chan error)
	m.mainThread <- func() { done <- work() }
	return <-done
}

// finish serves OpFinish.
func (m *monitor) finish(c *call, _ *wire.None) error {
	if err := m.takeDown(); err != nil {
		_ = c.SendError(err) // fails only if nobody waits
	} else {
		_ = c.reply(&wire.None{})
	}
	os.Exit(0)
	return nil
}

// takeDown kills the run, and removes what the run had on the host. The process must exit next.
func (m *monitor) takeDown() error {
	m.settingUp.Lock()
	m.processes.endAndWait()
	if m.writes != nil {
		closeLater(m.writes.group)
	}
	var errs []error
	if m.progress.hasSucceeded(OpWatchOpens) {
		closeLater(m.opens.group, m.opens.inotify)
	}
	if m.progress.hasSucceeded(OpBuild) {
		_ = m.tree.Leave() // at worst the caches are discarded after a reboot
	}
	if m.slot != nil {
		errs = append(errs, m.slot.Release())
	}
	if m.group != nil {
		errs = append(errs, onHost(m.group.Remove))
	}
	return errors.Join(errs...)
}

// closeLater keeps this process's exit from waiting for the kernel to free the marks of fanotify and
// inotify, which takes as long as a whole launch. The descriptors, but for any -1, are sent to a socket along
// with that socket itself. Once the process is gone nothing can reach it, and the kernel's collector closes
// them all in the background. A failure only costs time.
func closeLater(fds ...int) {
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		fds = slices.DeleteFunc(append(fds, pair[1]), func(fd int) bool { return fd < 0 })
		_ = linux.Send(pair[0], linux.Packet{Data: []byte{0}, Fds: fds})
	}
}
