package monitor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/netns"
	"ack-run/sandbox/seccomp"
	"ack-run/sandbox/wire"
)

// startEngine is spawn for the container engine, which is ack-run itself as root of a new user namespace. That
// namespace is the caller's, and has the ids that newuidmap would give them. Landlock and the gate forbid mounts, so
// the engine is under neither. It is confined by having none of the run's mounts; see package containers.
func (m *monitor) startEngine(c *call, _ *wire.None) error {
	var ids engineIDs
	var store int
	err := onHost(func() (err error) {
		if ids, err = findEngineIDs(m.Caller); err == nil {
			store, err = m.tree.OpenEngineStore(ids.root)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer unix.Close(store)
	ours, theirs, err := wire.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	c.fds = append(c.fds, int(theirs))
	return m.runChild(c, true, func(child *child, failures int, isHarness bool) (pid int, err error) {
		if isHarness {
			return 0, errors.New("the engine cannot start before the harness")
		}
		m.prepareEngine(child, c.fds, failures)
		return pid, linux.OnThread(func() (err error) {
			if err := m.tree.EnterEngineRoot(store); err != nil {
				return fmt.Errorf("build the engine's root: %w", err)
			}
			netns.AllowLowPorts() // in this root, /proc/sys is writable
			pid, err = child.fork(cloneArgs{flags: unix.CLONE_INTO_CGROUP, cgroup: uint64(m.group.Dir.Fd())}, failures)
			m.processes.engine = pid // processes.start holds the lock
			return err
		})
	}, func(pid int) error { return ids.write(pid, int(ours)) })
}

// prepareEngine lists what the child does between fork and exec. fds are stdio, and the socket on which it waits
// for its id maps.
func (m *monitor) prepareEngine(c *child, fds []int, failures int) {
	const socket = controlFd
	m.addDescriptors(c, fds, failures)
	c.add("start a session", unix.SYS_SETSID)
	uid, gid := uintptr(m.Caller.UID), uintptr(m.Caller.GID)
	c.add("drop root's groups", unix.SYS_SETGROUPS, 0, 0)
	c.add("take the caller's group", unix.SYS_SETRESGID, gid, gid, gid)
	// Some distributions let only this capability make a user namespace. Entering one gives it up.
	admin := &[2]unix.CapUserData{{Effective: 1 << unix.CAP_SYS_ADMIN, Permitted: 1 << unix.CAP_SYS_ADMIN}}
	c.add("become the caller", unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1)
	c.add("become the caller", unix.SYS_SETRESUID, uid, uid, uid)
	c.add("become the caller", unix.SYS_CAPSET, pin(c, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), pin(c, admin))
	c.add("make a user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER|unix.CLONE_NEWNS)
	c.add("ask for the id maps", unix.SYS_WRITE, socket, c.text("?"), 1)
	c.add("wait for the id maps", unix.SYS_READ, socket, c.text("?"), 1)
	c.add("wait for the id maps", unix.SYS_CLOSE, socket)
	c.add("take the engine's ids", unix.SYS_SETRESGID, 0, 0, 0)
	c.add("take the engine's ids", unix.SYS_SETRESUID, 0, 0, 0)
	c.add("filter the engine's calls", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, pin(c, seccomp.Engine()))
	c.add("exec", unix.SYS_EXECVE, c.text(layout.EnginePath), c.texts([]string{layout.EnginePath}), c.texts(nil))
}

// engineIDs are the host's ids that the engine has: those of its root, and then the others from 1 up.
type engineIDs struct {
	root          linux.User
	users, groups linux.IDRange
}

// findEngineIDs never includes the host's root, whose id alone opens much of /proc and /sys.
func findEngineIDs(caller linux.User) (ids engineIDs, err error) {
	ids.users, ids.groups, err = linux.SubordinateIDs(caller.UID)
	ids.root = linux.User{UID: takeRoot(caller.UID, &ids.users), GID: takeRoot(caller.GID, &ids.groups)}
	return ids, err
}

func takeRoot(own int, others *linux.IDRange) int {
	if own != 0 {
		return own
	}
	others.First, others.Count = others.First+1, others.Count-1
	return int(others.First - 1)
}

// write sets a child's id maps once it has asked for them on the socket.
func (ids engineIDs) write(pid, socket int) error {
	packet, err := linux.Receive(socket, make([]byte, 1))
	if linux.CloseAll(packet.Fds); err != nil {
		return nil //nolint:nilerr // the child has ended, and its outcome says why
	}
	writeMap := func(name string, root int, others linux.IDRange) error {
		return os.WriteFile(linux.ProcPath(pid, name), fmt.Appendf(nil, "0 %d 1\n1 %d %d\n", root, others.First, others.Count), 0)
	}
	if err := errors.Join(writeMap("uid_map", ids.root.UID, ids.users), writeMap("gid_map", ids.root.GID, ids.groups)); err != nil {
		return fmt.Errorf("map the subordinate ids: %w", err)
	}
	return linux.Send(socket, linux.Packet{Data: packet.Data})
}
