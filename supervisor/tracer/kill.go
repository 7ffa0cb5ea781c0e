package tracer

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

const (
	killBatch = 128             // descriptors open at once
	deathWait = 2 * time.Second // a process stuck in the kernel is not waited for beyond this
)

// KillStep kills every process that a step started, and waits for them to end. The harness is
// never one of them.
func (t *Tracer) KillStep(step policy.Step) {
	t.update(func() {
		t.tree.markStepForKill(step)
		t.killMarked()
	})
	for deadline := time.Now().Add(deathWait); t.anyDying() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (t *Tracer) anyDying() (dying bool) {
	t.update(func() {
		for _, p := range t.tree.tasks {
			dying = dying || p.toKill
		}
	})
	return dying
}

// killMarked kills the marked processes. If they are many, or fork faster than they die, the run
// is frozen until it is done.
func (t *Tracer) killMarked() {
	for round := 0; len(t.tree.toKill) > 0; round++ {
		if round == 1 {
			t.cgroup.freeze()
			defer t.cgroup.thaw()
		}
		batch := t.tree.toKill[:min(len(t.tree.toKill), killBatch)]
		t.tree.toKill = t.tree.toKill[len(batch):]
		t.signal(batch, unix.SIGKILL)
	}
}

// signal opens a pidfd for each pid first, and only then checks that it still means the same process.
func (t *Tracer) signal(victims []*process, signal unix.Signal) {
	handles := map[*process]int{}
	for _, p := range victims {
		if fd, err := unix.PidfdOpen(p.pid, 0); err == nil {
			handles[p] = fd
		}
	}
	members := t.cgroup.members()
	t.drain()
	for p, fd := range handles {
		inRun := members[p.pid]
		for tid := range p.threads {
			inRun = inRun || members[tid]
		}
		if inRun && t.tree.isLive(p) {
			_ = unix.PidfdSendSignal(fd, signal, nil, 0) // fails only if it has just ended
		}
		unix.Close(fd)
	}
	t.drain()
	t.tree.toKill = slices.DeleteFunc(t.tree.toKill, func(p *process) bool { return !t.tree.isLive(p) })
}

// stopForkBomb kills the step that took the run past its limit of tasks.
func (t *Tracer) stopForkBomb() {
	t.cgroup.freeze()
	defer t.cgroup.thaw()
	t.noteLost(t.config.Kernel.Lost())
	t.reconcile()
	t.overLimit = false
	step := t.tree.busiestStep()
	t.tree.markStepForKill(step)
	if len(t.tree.toKill) == 0 && time.Since(t.lastOverLimit) < time.Second {
		return // killed tasks count until they exit, so this repeats the last report
	}
	t.lastOverLimit = time.Now()
	t.killMarked()
	t.overLimit = false

	event := policy.RefuseTasks(t.config.MaxTasks, defaultMaxTasks()).Event()
	event.Time, event.Step = time.Now(), step
	t.config.Emit(event)
}
