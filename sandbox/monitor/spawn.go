package monitor

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
	"ack-run/sandbox/wire"
)

const sigsetSize = 8 // as the kernel has it

// confine puts the main thread under Landlock and seccomp, and answers with the seccomp listener. Every
// spawned process inherits both from that thread, so they share one domain and one gate. The descriptors
// are the harness's stdio.
func (m *monitor) confine(c *call, _ *wire.None) error {
	var listener int
	err := m.onMainThread(func() error {
		if err := emptyBoundingSet(); err != nil {
			return fmt.Errorf("limit the capabilities: %w", err)
		}
		abi, err := LandlockABI()
		if err == nil {
			err = applyLandlock(abi, c.fds)
		}
		if err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
		// Last, so that the gate need not serve the set-up.
		listener, err = seccomp.Install(seccomp.Landlock{Connect: abi >= SocketLandlock})
		return err
	})
	if err != nil {
		return err
	}
	return c.handOver(listener) // with no copy here, gated calls fail once the supervisor is gone
}

// emptyBoundingSet keeps any exec from granting a capability, even to uid 0.
func emptyBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil // past the last one
		} else if err != nil {
			return err
		}
	}
}

// spawn starts a process in the run, as the caller, and answers with Reports. If the supervisor hangs
// up first, the process's group is killed.
func (m *monitor) spawn(c *call, command *Command) error {
	return m.runChild(c, command.ServesEngine, func(child *child, failures int, isHarness bool) (pid int, err error) {
		if err := m.prepareChild(child, command, c.fds, failures, isHarness); err != nil {
			return 0, err
		}
		needsKeeper := isHarness && m.progress.hasSucceeded(OpWatchOpens)
		return pid, m.onMainThread(func() (err error) {
			if needsKeeper { // just before the other fork, so that the monitor's pages are copied only once
				if err := m.processes.keepDescriptors(); err != nil {
					return err
				}
			}
			// Moving it into the cgroup afterwards would wait for an RCU grace period.
			pid, err = child.fork(cloneArgs{flags: unix.CLONE_INTO_CGROUP, cgroup: uint64(m.group.Dir.Fd())}, failures)
			return err
		})
	}, func(int) error { return nil })
}

// runChild has fork start a process, and reports on it until it ends. The process may wait for forked to return.
func (m *monitor) runChild(c *call, ofEngine bool, fork func(child *child, failures int, isHarness bool) (int, error), forked func(pid int) error) error {
	var failures [2]int // the child writes to this pipe unless it gets to exec
	if err := unix.Pipe2(failures[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(failures[0])
	child := &child{}
	defer child.pinner.Unpin()
	pid, reports, err := m.processes.start(func(isHarness bool) (int, error) { return fork(child, failures[1], isHarness) })
	// The other end of a pipe must see it close when the process closes it.
	linux.CloseAll(append(c.fds, failures[1]))
	if c.fds = nil; err != nil {
		return err
	}
	hungUp := make(chan struct{})
	go func() {
		_, _ = c.Receive(&wire.None{}, 0) // until either side ends the channel
		m.processes.endGroup(pid, reports, ofEngine)
		close(hungUp)
	}()
	defer func() { <-hungUp }()
	defer c.Shutdown()
	if err = forked(pid); err == nil {
		err = report(c, child.outcome(failures[0]), reports)
	}
	if err != nil {
		return c.SendError(err)
	}
	return nil
}

func report(c *call, failure *stepError, reports <-chan Report) error {
	switch {
	case failure != nil && failure.isExec:
		return c.reply(&Report{ExecFailed, int(failure.errno)})
	case failure != nil:
		return failure
	}
	next, more := Report{State: Started}, true
	for ; more && next.State != Exited; next, more = <-reports {
		if err := c.reply(&next); err != nil {
			return err
		}
	}
	if !more {
		return nil
	}
	return c.Send(&next)
}

// prepareChild lists what the child does between fork and exec.
func (m *monitor) prepareChild(c *child, command *Command, stdio []int, failures int, isHarness bool) error {
	m.addDescriptors(c, stdio, failures)
	if err := c.addSession(command.Terminal, stdio, isHarness); err != nil {
		return fmt.Errorf("take the terminal: %w", err)
	}
	for _, limit := range append([]Limit{{unix.RLIMIT_NOFILE, m.openFiles.Cur}}, command.Limits...) {
		soft := &unix.Rlimit{}
		if err := unix.Getrlimit(limit.Resource, soft); err != nil {
			return err
		}
		soft.Cur = min(limit.Soft, soft.Max)
		c.add("restore the caller's limits", unix.SYS_PRLIMIT64, 0, uintptr(limit.Resource), pin(c, soft), 0)
	}
	c.addIDs(m.Caller)
	c.add("set the umask", unix.SYS_UMASK, uintptr(command.Umask))
	c.add("enter the working folder", unix.SYS_CHDIR, c.text(command.Dir))
	c.add("refuse clone3", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, pin(c, seccomp.NoClone3()))
	// The gate must read the exec's arguments. This copy of the monitor's memory holds no secret and no right.
	c.add("let the gate look", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
	c.add("exec", unix.SYS_EXECVE, c.text(command.Path), c.texts(command.Args), c.texts(command.Env))
	return nil
}

// addDescriptors leaves the child only the given descriptors, numbered from 0, and the one for its failures.
func (m *monitor) addDescriptors(c *child, fds []int, failures int) {
	if m.group.Join != nil {
		c.add("come under the memory limit", unix.SYS_WRITE, m.group.Join.Fd(), c.text("0"), 1)
	}
	for number, fd := range fds {
		c.add("take stdio", unix.SYS_DUP3, uintptr(fd), uintptr(number), 0)
	}
	// Before the ids change, so that no process of the caller's ever holds a descriptor of the monitor's.
	c.add("close root's descriptors", unix.SYS_CLOSE_RANGE, uintptr(len(fds)), uintptr(failures-1), 0)
	c.add("close root's descriptors", unix.SYS_CLOSE_RANGE, uintptr(failures+1), math.MaxUint32, 0)
}

// addSession gives the child a process group of its own. The harness must not lead a session as well:
// its group would be orphaned, and the kernel would discard Ctrl-Z. So it stays in the monitor's.
func (c *child) addSession(terminal int, stdio []int, isHarness bool) error {
	if isHarness {
		c.add("start a process group", unix.SYS_SETPGID, 0, 0)
	} else {
		c.add("start a session", unix.SYS_SETSID)
	}
	if terminal == NoTerminal {
		return nil
	}
	// The kernel makes this check for all but root.
	if flags, _ := unix.FcntlInt(uintptr(stdio[terminal]), unix.F_GETFL, 0); flags&unix.O_ACCMODE != unix.O_RDWR {
		return unix.EPERM
	}
	if !isHarness {
		c.add("take the terminal", unix.SYS_IOCTL, uintptr(terminal), unix.TIOCSCTTY, 0)
		return nil
	}
	stopOnOutput := pin(c, new(uint64(1<<(unix.SIGTTOU-1)))) // which a background group gets for the ioctl
	c.add("take the terminal", unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, stopOnOutput, 0, sigsetSize)
	c.add("take the terminal", unix.SYS_IOCTL, uintptr(terminal), unix.TIOCSPGRP, pin(c, &c.pid))
	c.add("take the terminal", unix.SYS_RT_SIGPROCMASK, unix.SIG_UNBLOCK, stopOnOutput, 0, sigsetSize)
	return unix.IoctlSetInt(stdio[terminal], unix.TIOCSCTTY, 0)
}

func (c *child) addIDs(caller linux.User) {
	groups := make([]uint32, len(caller.Groups)+1)
	for i, gid := range caller.Groups {
		groups[i] = uint32(gid)
	}
	uid, gid := uintptr(caller.UID), uintptr(caller.GID)
	c.add("take the caller's groups", unix.SYS_SETGROUPS, uintptr(len(caller.Groups)), pin(c, &groups[0]))
	c.add("take the caller's group", unix.SYS_SETRESGID, gid, gid, gid)
	c.add("become the caller", unix.SYS_SETRESUID, uid, uid, uid)
	c.add("drop all capabilities", unix.SYS_CAPSET, pin(c, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), pin(c, new([2]unix.CapUserData)))
}
