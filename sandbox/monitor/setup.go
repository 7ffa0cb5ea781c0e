package monitor

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/sandbox/cgroup"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/netns"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

func (m *monitor) identify(c *call, identity *Identity) error {
	m.Identity = *identity
	c.succeeded() // nobody waits for an answer
	return nil
}

// createCgroup answers with the cgroup's id, its list of threads, its freezer and, under a memory limit, its count of kills.
func (m *monitor) createCgroup(c *call, memoryLimit *Number) error {
	err := m.leaveOnHost(func() (err error) {
		cgroup.RemoveStale()
		m.group, err = createWithMover(memoryLimit.Value)
		return err
	})
	if err != nil {
		return fmt.Errorf("create the run's cgroup: %w", err)
	}
	fds := []int{int(m.group.Threads.Fd()), int(m.group.Freeze.Fd())}
	if m.group.MemoryEvents != nil {
		fds = append(fds, int(m.group.MemoryEvents.Fd()))
	}
	return c.reply(&Number{int64(m.group.ID)}, fds...)
}

// leaveOnHost is onHost for work whose result takeDown must remove.
func (m *monitor) leaveOnHost(work func() error) error {
	m.settingUp.RLock()
	defer m.settingUp.RUnlock()
	return onHost(work)
}

// trace has the kernel name the process behind each fork, exec, exit and connection. It answers with the run's
// ring buffer and its map of verdicts.
func (m *monitor) trace(c *call, tracing *Tracing) error {
	err := m.leaveOnHost(func() (err error) {
		m.slot, err = bpf.ClaimSlot(bpf.Traced{
			UID: m.Caller.UID, Cgroup: m.group.ID, PidNamespace: m.PidNamespace, InitPid: m.Pid,
			MaxTasks: tracing.MaxTasks, SpareHarness: tracing.SpareHarness,
		})
		if err != nil {
			return err
		}
		return bpf.MarkConnects(m.group.Dir)
	})
	if err != nil {
		return err
	}
	return c.reply(&wire.None{}, m.slot.Ring.FD(), m.slot.Verdicts.FD(), m.slot.ReadCreator)
}

func (m *monitor) countLost(c *call, _ *wire.None) error {
	return c.reply(&Number{int64(m.slot.Lost())})
}

// openNetwork answers with netns.Sockets. The mark of the supervisor's packets is the inode of its pid
// namespace, which is above any pid, and from which the connect hook learns how to number processes.
func (m *monitor) openNetwork(c *call, self *Addresses) error {
	if !self.V4.Is4() || !self.V6.Is6() {
		return errors.New("the run needs an IPv4 and an IPv6 address")
	}
	var sockets netns.Sockets
	err := onHost(func() (err error) {
		sockets, err = netns.Open(m.PidNamespace, self.V4, self.V6)
		return err
	})
	if err != nil {
		return err
	}
	return c.handOver(sockets.List()...)
}

func (m *monitor) reservePort(c *call, port *Port) error {
	if !port.Addr.IsLoopback() {
		return fmt.Errorf("%s is not on loopback", port.Addr)
	}
	listener, err := netns.Listen(netip.AddrPortFrom(port.Addr, port.Port), m.PidNamespace)
	if err != nil {
		return err
	}
	return c.handOver(listener)
}

func (m *monitor) socket(c *call, kind *SocketKind) error {
	how := [...]struct{ family, kind, protocol int }{
		TCP4:              {unix.AF_INET, unix.SOCK_STREAM, 0},
		TCP6:              {unix.AF_INET6, unix.SOCK_STREAM, 0},
		SocketDiagnostics: {unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_SOCK_DIAG},
	}[*kind]
	fd, err := unix.Socket(how.family, how.kind|unix.SOCK_CLOEXEC, how.protocol)
	if err != nil {
		return err
	}
	return c.handOver(fd)
}

// build answers with the twin (a detached copy of the run's mounts) and RunDir; see rootfs.Tree.
func (m *monitor) build(c *call, root *Root) (err error) {
	if m.tree, err = rootfs.Enter(root.Spec, m.Caller, selfFd); err != nil {
		return fmt.Errorf("build the file system: %w", err)
	}
	defer unix.Close(m.tree.Twin)
	return c.reply(&wire.None{}, m.tree.Twin, m.tree.RunDir)
}

// addMount answers with a new twin. The mount is watched if any is, since it may hold denied names.
func (m *monitor) addMount(c *call, addition *Addition) error {
	runMounts, err := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(runMounts)
	watch := func(int) error { return nil }
	if m.progress.hasSucceeded(OpWatchOpens) {
		points := addition.Inner
		for _, path := range addition.Kept {
			points = append(points, strings.TrimPrefix(path, addition.Path))
		}
		watch = func(tree int) error { return errors.Join(m.opens.watchMount(tree), m.opens.watchMounts(tree, points)) }
	}
	var twin int
	err = onHost(func() (err error) {
		twin, err = m.tree.AddMount(addition.Mount, addition.Kept, runMounts, watch)
		return err
	})
	if err != nil {
		return err
	}
	return c.handOver(twin)
}

func (m *monitor) cover(c *call, cover *Cover) error {
	watch := func(int) error { return nil }
	if cover.Watched && m.progress.hasSucceeded(OpWatchOpens) {
		watch = m.opens.watchMount
	}
	if err := linux.OnThread(func() error { return m.tree.Cover(cover.Path, cover.Source, watch) }); err != nil {
		return err
	}
	return c.reply(&wire.None{})
}

func (m *monitor) prune(c *call, _ *wire.None) error {
	return errors.Join(onHost(func() error { return rootfs.Prune(m.Caller) }), c.reply(&wire.None{}))
}
