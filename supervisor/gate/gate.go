package gate

import (
	"fmt"
	"hash/maphash"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
	"ack-run/supervisor/gate/restart"
)

// Config is what a Gate needs.
type Config struct {
	Listener    int      // the seccomp listener
	Root        int      // the root of the run's mounts
	MountPoints []string // all of the run's
	Inspector   Inspector
	// ReadCreator is a quick way to what /proc says of a thread, and may fail.
	ReadCreator func(tid int) (bpf.Creator, bool)

	Change Handler
	// Exec judges a program that exists. The refusal is also written to the caller's stderr.
	Exec func(Exec) *policy.Refusal
	// Socket decides on a connection to a socket file. The entry's Dir is closed.
	Socket func(tid int, socket Entry) bool
	// Binding is told of a socket file that the caller is about to make by itself, as an OpMknod.
	Binding func(*Change)
	// Mapped is told of a file that is about to be mapped, shared and writable.
	Mapped func(file *unix.Stat_t)
}

// Gate serves one run.
type Gate struct {
	listener    seccomp.Listener
	root        int
	mounted     atomic.Pointer[map[string]bool]
	inspector   Inspector
	readCreator func(tid int) (bpf.Creator, bool)
	handle      Handler
	judgeExec   func(Exec) *policy.Refusal
	admitSocket func(tid int, socket Entry) bool
	binding     func(*Change)
	mapped      func(*unix.Stat_t)

	// tree is held from resolving a path until the change is made. Calls with two paths hold it exclusively, so a
	// path that was judged is the path that changes. The rest also lock their one path.
	tree  sync.RWMutex
	paths [64]sync.Mutex
	seed  maphash.Seed

	remounting sync.Mutex // guards closed, so that Remount never waits for the tree of a closed gate
	closed     bool

	workers  workerPool
	restarts *restart.Tracer
	untraced sync.Map      // the ids of threads that are to be traced again
	lending  sync.RWMutex  // read-held while the gate has a copy of a caller's descriptor
	chrooted atomic.Bool   // some process has called chroot
	covers   atomic.Uint64 // how many opens the monitor has been asked to restart

	threaded    processMemory
	lastRefused atomic.Pointer[Exec]
}

// Start begins to serve. If a worker cannot go on, failed is called, and the run must end.
func Start(config Config, failed func(error)) *Gate {
	g := &Gate{
		listener: seccomp.Listener(config.Listener), root: config.Root,
		inspector: config.Inspector, readCreator: config.ReadCreator,
		handle: config.Change, judgeExec: config.Exec, admitSocket: config.Socket, binding: config.Binding, mapped: config.Mapped,
		seed: maphash.MakeSeed(),
	}
	g.setMountPoints(config.MountPoints)
	g.restarts = restart.New(g.isNeverInterrupted)
	g.listener.PreferSameCPU()
	// At least two, so that saving a large file for undo does not hold up everything else.
	workers := min(max(runtime.NumCPU(), 2), 8)
	// With no idle P, the runtime takes one from each worker that waits, and polls every 20 µs for more.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), workers+4))
	g.workers.awake.Store(int32(workers))
	for range workers {
		go func() {
			if err := linux.OnThread(g.work); err != nil {
				failed(fmt.Errorf("the gate has stopped: %w", err))
			}
		}()
	}
	return g
}

// Close waits for the changes under way, and lets no other begin. The run's processes must be dead.
func (g *Gate) Close() {
	g.remounting.Lock()
	defer g.remounting.Unlock()
	g.closed = true
	g.tree.Lock()
}

// Pause runs suspend, which stops the supervisor, at a moment when that cannot interrupt an answer to a call.
func (g *Gate) Pause(suspend func()) {
	g.lending.Lock()
	defer g.lending.Unlock()
	suspend()
}

// work serves calls until the run has no process left. It needs a thread with a umask of its own.
func (g *Gate) work() error {
	var call seccomp.Notification
	t := thread{gate: g}
	defer t.close()
	seccomp.BlockSignals()
	for {
		if received, err := g.listener.Receive(&call); !received {
			return err
		}
		t.switchTo(&call)
		g.dispatch(&t, &call)
		g.workers.served(call.Tid)
	}
}

// dispatch answers one call. Those of which the gate only takes note are then left to the kernel.
func (g *Gate) dispatch(t *thread, call *seccomp.Notification) {
	g.resumeTracing(t)
	outcome := errLeftToKernel
	switch call.Number {
	case unix.SYS_EXECVE, unix.SYS_EXECVEAT:
		outcome = g.exec(t, call)
	case unix.SYS_CONNECT:
		outcome = g.connect(t, call)
	case unix.SYS_BIND:
		g.noteBind(t, call)
	case unix.SYS_CHROOT, seccomp.Fchroot:
		g.chrooted.Store(true)
	case unix.SYS_MMAP:
		g.noteMapping(t, int(int32(call.Args[4])))
	case unix.SYS_RT_SIGACTION:
		g.beforeSigaction(t, call.Args[1])
	case sysAlarm, unix.SYS_SETITIMER, unix.SYS_TIMER_CREATE:
		g.trace(t)
	case unix.SYS_PTRACE:
		g.beforePtrace(t, call)
	default:
		if !g.serve(t, call) {
			go g.retry(*call)
		}
		return
	}
	g.answer(call.ID, outcome)
}

func (g *Gate) lockFor(path string) *sync.Mutex {
	return &g.paths[maphash.String(g.seed, path)%uint64(len(g.paths))]
}
