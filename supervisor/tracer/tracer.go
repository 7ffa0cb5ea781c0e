// Package tracer follows the processes of a run: what each one really ran, how it ended, and which step (command
// or tool call of the model) it belongs to. It can kill a step's processes, and stops fork bombs. It runs in the
// supervisor, and reads the events of the monitor's eBPF programs; it does not use ptrace.
//
// The kernel queues an event before a new task first runs, and before a dead task's id can be reused. Each method
// drains that queue first, so its answer is current even if processes were reparented or pids reused.
package tracer

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/sandbox"
)

// defaultMaxTasks is the number of processes and threads at which a run counts as a fork bomb. On a
// small machine it is lower, or the bomb would use up the memory first.
func defaultMaxTasks() int {
	const most, bytesEach = 8192, 2 << 20
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine) // fails only for a bad pointer
	return int(min(machine.Totalram*uint64(machine.Unit)/bytesEach, most))
}

// Kernel is the part of tracing that needs root. A *sandbox.Sandbox has the monitor do it.
type Kernel interface {
	Trace(maxTasks int, spareHarness bool) (*bpf.Watch, error)
	// Lost counts the events that found the ring buffer full.
	Lost() int
}

// Config describes a run whose harness has not yet started.
type Config struct {
	Kernel      Kernel
	Cgroup      sandbox.Cgroup
	InitPid     int
	Adapted     bool
	Interactive bool
	RoleOf      func(policy.Exec) policy.Role // if nil, only the first process is the harness
	MaxTasks    int                           // limits.pids, or 0

	// Emit gets events with their Time and Step set. Check judges an exec again if its real argv is not the one
	// that the gate saw; the process is killed if Check refuses. Both are called with the Tracer locked, so they
	// must not wait, and may call only its StepLabel.
	Emit  policy.Sink
	Check func(pid int, exec policy.Exec) *policy.Refusal
}

// Process is what the Tracer knows about a live process.
type Process struct {
	Pid             int
	Ppid            int // the nearest ancestor that has an exec event, even if it has ended
	Step            policy.Step
	IsHarness       bool
	ParentIsHarness bool
	MayLaunch       bool   // its next exec gets a policy.Role
	InHelper        bool   // it, or a process above it, has made an exec that was judged with InHelper set
	Server          string // likewise for Exec.Server
	HasExeced       bool
	Killed          bool // it has been sent SIGKILL, and what it still asks for need not be done
}

// Tracer is safe for concurrent use.
type Tracer struct {
	config Config
	cgroup cgroup
	// ReadCreator is that of the Watch, and takes no lock.
	ReadCreator func(tid int) (bpf.Creator, bool)

	served  chan struct{}
	recheck *time.Timer // reads the events that the kernel sent without a wake-up
	boot    time.Time   // when CLOCK_MONOTONIC was zero

	mu        sync.Mutex
	watch     *bpf.Watch // nil once closed
	tree      *tree
	lost      int
	hasGaps   bool // events were lost since the tree was last compared with the cgroup
	overLimit bool // the limit on tasks was passed, and nothing has been done about it yet

	lastOverLimit time.Time
}

// Start begins to trace.
func Start(config Config) (*Tracer, error) {
	t := &Tracer{config: config, cgroup: cgroup{Cgroup: config.Cgroup}, served: make(chan struct{}), tree: newTree(config)}
	var err error
	if t.watch, err = config.Kernel.Trace(cmp.Or(config.MaxTasks, defaultMaxTasks()), config.Adapted); err != nil {
		return nil, fmt.Errorf("start the tracer: %w", err)
	}
	t.ReadCreator = t.watch.ReadCreator
	t.recheck = time.AfterFunc(time.Hour, t.Flush)
	go func(watch *bpf.Watch) {
		defer close(t.served)
		watch.Serve(t.Flush)
	}(t.watch)
	return t, nil
}

// update calls then with the tree locked and current. After Close it does nothing.
func (t *Tracer) update(then func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watch == nil {
		return
	}
	t.drain()
	if t.hasGaps {
		t.reconcile()
	}
	if t.overLimit {
		t.stopForkBomb()
	}
	t.killMarked()
	then()
}

// Process looks up a thread. It reports false for the monitor, and for anything outside the run.
func (t *Tracer) Process(tid int) (found Process, ok bool) {
	t.update(func() {
		if t.tree.tasks[tid] == nil {
			t.reconcile()
		}
		if p := t.tree.tasks[tid]; p != nil && p != t.tree.init {
			found, ok = t.tree.describe(t.tree.actingFor(tid, p)), true
		}
	})
	return found, ok
}

// Origin is Process for the pid of an event, which may have ended by now: a client can exit before its
// refused connection is seen.
func (t *Tracer) Origin(tid int) (found Process, ok bool) {
	if found, ok = t.Process(tid); !ok {
		t.update(func() {
			if p := t.tree.recentlyEnded(tid); p != nil {
				found, ok = t.tree.describe(p), true
			}
		})
	}
	return found, ok
}

// Flush emits the events that the kernel has queued.
func (t *Tracer) Flush() { t.update(func() {}) }

// WasInRun reports whether a process is the run's, or was until a moment ago. It also works after Close.
func (t *Tracer) WasInRun(pid int) bool {
	t.update(func() {})
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tree.hasOrHad(pid)
}

// Filename is the kernel's name for the program in an execveat call. For execve, dirfd is AT_FDCWD.
func Filename(dirfd int, path string) string {
	switch {
	case dirfd == unix.AT_FDCWD || path != "" && path[0] == '/':
		return path
	case path == "":
		return "/dev/fd/" + strconv.Itoa(dirfd)
	}
	return "/dev/fd/" + strconv.Itoa(dirfd) + "/" + path
}

// Judged tells of an exec that the gate is about to let through. If the program's name or arguments
// turn out to be others, the kernel kills the process before its first instruction.
func (t *Tracer) Judged(tid int, filename string, exec policy.Exec) {
	t.update(func() {
		// If the kernel does not get the verdict, Config.Check judges the exec after it has started.
		if p := t.tree.tasks[tid]; p != nil && t.watch.Expect(p.pid, filename, exec.Argv) == nil {
			p.judged = &exec
		}
	})
}

// BeginStep opens a step for one of an adapted harness's tool calls. For a shell command the label
// should be the command line, which tells the processes of parallel calls apart.
func (t *Tracer) BeginStep(call, label string) (step policy.Step) {
	t.update(func() { step = t.tree.steps.begin(call, label) })
	return step
}

// EndStep closes a call's step. Its processes that still run stay in it.
func (t *Tracer) EndStep(call string) { t.update(func() { t.tree.steps.end(call) }) }

// EndSteps closes every step, for when the harness is known to have no call under way.
func (t *Tracer) EndSteps() { t.update(func() { t.tree.steps.open = nil }) }

// StepLabel says what a recent step is, in untrusted text.
func (t *Tracer) StepLabel(step policy.Step) string { return t.tree.steps.labels.get(step) }

// Close emits what is still queued. Call it after the run's processes have ended.
func (t *Tracer) Close() error {
	var watch *bpf.Watch
	t.update(func() {
		// Each event counts those lost before it, so if the last process was seen to exit there is nothing to ask.
		if t.lost > 0 || len(t.tree.tasks) > 1 {
			t.noteLost(t.config.Kernel.Lost())
		}
		watch, t.watch = t.watch, nil
	})
	if watch == nil {
		return errors.New("the tracer is closed already")
	}
	t.recheck.Stop()
	watch.Interrupt()
	<-t.served
	return watch.Close()
}
