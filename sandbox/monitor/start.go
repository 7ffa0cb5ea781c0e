package monitor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/cgroup"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/wire"
)

const (
	programName = "ack-run-monitor"
	namespaces  = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWNET
)

// The descriptors that the monitor starts with, after stdio.
const (
	controlFd    = 3 + iota
	selfFd       // a detached mount of the ack-run binary
	hostMountsFd // the host's mount namespace
	moverFd      // a socket to the mover, or /dev/null
)

// Client is the supervisor's end of the monitor. It is safe for concurrent use.
type Client struct {
	Pid     int
	mover   int // its pid until Wait reaps it, or 0
	control wire.Channel
}

// Start starts a monitor for the caller, in new namespaces, and does not wait for it. It needs root,
// which the process must give up next, and the main thread. The monitor keeps the files in hold open for as long as it lives.
func Start(caller linux.User, hold ...*os.File) (*Client, error) {
	null, nullErr := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	self, selfErr := unix.OpenTree(unix.AT_FDCWD, "/proc/self/exe", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	hostMounts, mountsErr := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer linux.CloseAll([]int{null, self, hostMounts})
	var pidNamespace unix.Stat_t
	if err := errors.Join(nullErr, selfErr, mountsErr, unix.Stat("/proc/self/ns/pid", &pidNamespace)); err != nil {
		return nil, err
	}
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// It shares stderr only to report a crash.
	files := []uintptr{uintptr(null), uintptr(null), 2, controlFd: uintptr(theirs), selfFd: uintptr(self), hostMountsFd: uintptr(hostMounts), moverFd: uintptr(null)}
	client := &Client{control: ours}
	if cgroup.TopMayNeedVacating() {
		var socket wire.Channel
		if client.mover, socket, err = startMover(null); err != nil {
			ours.Close()
			return nil, err
		}
		defer socket.Close()
		files[moverFd] = uintptr(socket)
	}
	for _, file := range hold {
		files = append(files, file.Fd())
	}
	files = withRoom(files, null)
	slowSysmon()
	client.Pid, err = syscall.ForkExec("/proc/self/exe", []string{programName, strconv.Itoa(caller.UID)}, &syscall.ProcAttr{ // the uid is for ps
		Dir: "/", Env: []string{"GOMAXPROCS=4"}, Files: files,
		Sys: &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true, Credential: &syscall.Credential{}}, // with root's group, and no other
	})
	if err != nil {
		ours.Close()
		return nil, err
	}
	answer, err := client.Send(OpIdentify, &Identity{Caller: caller, PidNamespace: uint32(pidNamespace.Ino), Pid: client.Pid})
	if err != nil {
		client.Wait()
		return nil, err
	}
	answer.Close() // should it fail, so does every other request
	return client, nil
}

// withRoom adds a descriptor with a high number, so that the child's table grows while it has one thread. Later that would wait
// for an RCU grace period, which takes as long as a launch. The monitor holds two descriptors for each mount.
func withRoom(files []uintptr, null int) []uintptr {
	const highest, closed = 256, ^uintptr(0)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur < 2*highest {
		return files
	}
	return append(append(files, slices.Repeat([]uintptr{closed}, highest-len(files))...), uintptr(null))
}

// Send makes a request, and returns the channel on which its answers come.
func (c *Client) Send(op Op, argument wire.Message, fds ...int) (wire.Channel, error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return -1, err
	}
	err = c.control.Send(&Header{op}, int(theirs))
	if theirs.Close(); err != nil {
		ours.Close()
		return -1, fmt.Errorf("%w: %w", ErrGone, err)
	}
	// A monitor that refuses may hang up before it has read all. Its answer says why.
	if err := ours.Send(argument, fds...); err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		ours.Close()
		return -1, fmt.Errorf("the request %s: %w", op, err)
	}
	return ours, nil
}

// ErrGone is the error of a request that the monitor will never answer.
var ErrGone = errors.New("the sandbox's monitor has died, and the run with it")

// Await reads the next answer on a request's channel.
func Await(channel wire.Channel, answer wire.Message) (fds []int, err error) {
	extras, err := channel.Receive(answer, wire.MaxMessage)
	if errors.Is(err, io.EOF) {
		err = ErrGone
	}
	return extras.Fds, err
}

// Call makes a request that has one answer, and returns the descriptors that come with it.
func (c *Client) Call(op Op, argument, answer wire.Message, fds ...int) ([]int, error) {
	return c.Begin(op, argument, answer, fds...)()
}

// Begin is Call in two halves, so that the supervisor can work while the monitor does. Its result waits for the answer.
func (c *Client) Begin(op Op, argument, answer wire.Message, fds ...int) func() ([]int, error) {
	channel, err := c.Send(op, argument, fds...)
	return sync.OnceValues(func() ([]int, error) {
		if err != nil {
			return nil, err
		}
		defer channel.Close()
		return Await(channel, answer)
	})
}

// Wait tells the monitor that nothing more will be asked, and waits for it to exit.
func (c *Client) Wait() {
	c.control.Shutdown()
	if reap(c.Pid); c.mover != 0 {
		reap(c.mover)
	}
}

func reap(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
