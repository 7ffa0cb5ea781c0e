// Package sandbox is the supervisor's side of a run's confinement. It turns a Plan into requests to the monitor,
// the process that keeps root, and makes no policy decision. Start is called as root: it starts the monitor and
// then drops this process to the user's ids. Everything else runs without privilege.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/sandbox/cgroup"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/privilege"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

// Sandbox is one run's monitor, namespaces and cgroup. Use it in this order: Start, SetUp, then Trace,
// Network and Built, then Confine, Listener, Launch, Wait, Stop, Close.
type Sandbox struct {
	monitor *monitor.Client
	closed  bool

	// These wait for the answer to a request that has been sent.
	cgroup                   func() (Cgroup, error)
	network, built, confined func() ([]int, error)

	twin, runDir int
	formerTwins  []int // see maxTwins
	stdio        [3]int
	pty          int             // the slave, or -1
	template     monitor.Command // the harness's, from which later commands take their environment and limits
	harness      wire.Channel    // its Reports; -1 before Launch and after its exit
	memoryKills  atomic.Int64
}

// Start starts the monitor, and then permanently drops this process to the caller's ids. The second step is taken
// even if the first fails. The monitor keeps the files in hold open.
func Start(caller privilege.Caller, hold ...*os.File) (*Sandbox, error) {
	var client *monitor.Client
	var err error
	renounceErr := privilege.Renounce(caller, func() {
		client, err = monitor.Start(linux.User{UID: caller.UID, GID: caller.GID, Groups: caller.Groups}, hold...)
	})
	if renounceErr != nil {
		return nil, &StillRootError{renounceErr}
	} else if err != nil {
		return nil, fmt.Errorf("create the run's namespaces: %w", err)
	}
	return newSandbox(client), nil
}

// newSandbox has the network set up at once, as that does not depend on the Plan.
func newSandbox(client *monitor.Client) *Sandbox {
	s := &Sandbox{monitor: client, twin: -1, runDir: -1, stdio: [3]int{0, 1, 2}, pty: -1, harness: -1}
	s.network = client.Begin(monitor.OpOpenNetwork, &monitor.Addresses{V4: hosts.Self4(), V6: hosts.Self6()}, &wire.None{})
	return s
}

// StillRootError means that the process could not give up root. It must exit and do nothing else.
type StillRootError struct{ Err error }

func (e *StillRootError) Error() string { return e.Err.Error() }

// call makes a request whose answer has only descriptors.
func (s *Sandbox) call(op monitor.Op, argument wire.Message, fds ...int) ([]int, error) {
	return s.monitor.Call(op, argument, &wire.None{}, fds...)
}

// callForFd makes a request that is answered with one descriptor.
func (s *Sandbox) callForFd(op monitor.Op, argument wire.Message, fds ...int) (int, error) {
	return onlyFd(s.call(op, argument, fds...))
}

func onlyFd(answer []int, err error) (int, error) {
	if err != nil {
		return -1, err
	}
	return answer[0], nil
}

// SetUp has the monitor make the cgroup and the file system, and does not wait for them.
func (s *Sandbox) SetUp(plan policy.Plan) {
	s.built = s.monitor.Begin(monitor.OpBuild, &monitor.Root{Spec: rootfs.Spec{
		Home: plan.Places.Home, Workspace: plan.Places.Workspace, Mounts: plan.Mounts, Files: plan.Files, ResetCaches: plan.ResetCaches,
	}}, &wire.None{})
	var id monitor.Number
	created := s.monitor.Begin(monitor.OpCreateCgroup, &monitor.Number{Value: plan.Layers.Bounds().Memory}, &id)
	s.cgroup = sync.OnceValues(func() (Cgroup, error) { return awaitCgroup(created, &id) })
}

// Cgroup is what the supervisor has of the run's cgroup.
type Cgroup struct {
	ID      uint64
	Threads *os.File // cgroup.threads, to read
	Freeze  *os.File // cgroup.freeze, to write

	memoryEvents *os.File // nil without a memory limit
}

func awaitCgroup(created func() ([]int, error), id *monitor.Number) (Cgroup, error) {
	fds, err := created()
	if err != nil && strings.Contains(err.Error(), cgroup.ErrNoMemoryController.Error()) { // only its text and errno come through
		err = &policy.HintError{
			Err: err, Fix: "boot with cgroup_enable=memory; in a container, have the engine hand the controller down, or limit the container itself",
		}
	}
	if err != nil {
		return Cgroup{}, err
	}
	group := Cgroup{ID: uint64(id.Value), Threads: os.NewFile(uintptr(fds[0]), "cgroup.threads"), Freeze: os.NewFile(uintptr(fds[1]), "cgroup.freeze")}
	if len(fds) > 2 {
		group.memoryEvents = os.NewFile(uintptr(fds[2]), "memory.events")
	}
	return group, nil
}

// Cgroup waits for the run's cgroup.
func (s *Sandbox) Cgroup() (Cgroup, error) { return s.cgroup() }

// RanOutOfMemory reports whether the memory limit has killed a process since the last call.
func (s *Sandbox) RanOutOfMemory() bool {
	group, _ := s.cgroup()
	if group.memoryEvents == nil {
		return false
	}
	text := make([]byte, 1024)
	size, _ := group.memoryEvents.ReadAt(text, 0) // it ends before the buffer does
	var kills int64
	_, rest, _ := strings.Cut(string(text[:size]), "\noom_kill ")
	_, err := fmt.Sscan(rest, &kills)
	return err == nil && s.memoryKills.Swap(kills) < kills
}

// Trace starts the stream of the run's forks, execs and exits. Past maxTasks, the kernel kills a process that forks.
func (s *Sandbox) Trace(maxTasks int, spareHarness bool) (*bpf.Watch, error) {
	group, err := s.cgroup()
	if err != nil {
		return nil, err
	}
	fds, err := s.call(monitor.OpTrace, &monitor.Tracing{MaxTasks: maxTasks, SpareHarness: spareHarness})
	if err != nil {
		return nil, err
	}
	return bpf.OpenWatch(group.ID, fds[0], fds[1], fds[2])
}

// Lost counts the events that found the ring buffer full. It is 0 once the monitor is gone.
func (s *Sandbox) Lost() int {
	var lost monitor.Number
	_, _ = s.monitor.Call(monitor.OpCountLost, &wire.None{}, &lost)
	return int(lost.Value)
}

// InitPid is the monitor's process id, as seen outside. The harness is its first child.
func (s *Sandbox) InitPid() int { return s.monitor.Pid }

// Prune removes the private homes and caches that are long unused. The run's end may cut it short.
func (s *Sandbox) Prune() { _, _ = s.call(monitor.OpPrune, &wire.None{}) } // a later run continues the work

// Close has the monitor kill what still runs and remove the cgroup, and waits for it to exit.
func (s *Sandbox) Close() error {
	var closing sync.WaitGroup
	defer closing.Wait()
	// The last close of a detached mount waits for the kernel, as the monitor's exit does, so they overlap.
	closing.Go(func() { linux.CloseAll(append(s.formerTwins, s.runDir, s.twin)) })
	_, err := s.call(monitor.OpFinish, &wire.None{})
	if s.Abandon(); errors.Is(err, monitor.ErrGone) {
		return nil // Wait has reported it, and the next launch removes what stays
	}
	return err
}

// Abandon ends the monitor of a launch that did not start a run. It does nothing after Close, or on a nil Sandbox.
func (s *Sandbox) Abandon() {
	if s != nil && !s.closed {
		s.closed = true
		s.monitor.Wait()
	}
}
