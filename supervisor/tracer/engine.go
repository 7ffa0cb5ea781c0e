package tracer

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
)

// engineRole is a process's part in the container engine. Each of the first four is the child of the one before.
type engineRole uint8

const (
	notInEngine engineRole = iota
	engineOuter
	engineInit
	engineService
	engineJob   // whatever podman starts, containers included
	engineFiles // the FUSE server, which is an ordinary process of the run
)

// isUngated reports whether a process is under the engine's filter, and not the run's.
func (r engineRole) isUngated() bool { return r != notInEngine && r != engineFiles }

// engineRoleOf recognises the first exec of the two processes that the monitor starts for the engine.
func engineRoleOf(p *process, task bpf.TaskEvent, argv []string) engineRole {
	switch {
	case p.engine != notInEngine || !p.bySpawn || p.hasExeced || p.isHarness:
		return p.engine
	case task.Filename == layout.EnginePath && p.judged == nil:
		return engineOuter
	case task.Filename == policy.SelfPath && slices.Equal(argv[min(1, len(argv)):], []string{policy.EngineFilesCommand}):
		return engineFiles
	}
	return notInEngine
}

// addToEngine gives what podman starts the step that is open, or else the latest. As with any command that goes on in the
// background, the step then stays, so that the floor can roll back all of a container's sweep.
func (t *tree) addToEngine(p, parent *process) {
	if p.engine = min(parent.engine+1, engineJob); parent.engine == engineService {
		t.steps.last = max(t.steps.last, 1)
		p.job = &job{step: cmp.Or(t.steps.latestOpen(), t.steps.last)}
	}
}

func (s *steps) latestOpen() policy.Step {
	if len(s.open) == 0 {
		return 0
	}
	return s.open[len(s.open)-1].step
}

// actingFor returns the process for which a thread makes its present call. A thread of the FUSE server has as its
// name the id of a thread in the engine's pid namespace. That may be a lie, but no process there has any right of its own.
func (t *tree) actingFor(tid int, p *process) *process {
	if p.engine != engineFiles {
		return p
	}
	inner, _ := strconv.Atoi(linux.ReadStatus(tid).Field("Name"))
	if inner == 0 {
		return p
	}
	for tid, task := range t.tasks {
		if task.engine.isUngated() && task.idInEngine(tid) == inner {
			return task
		}
	}
	return p
}

// idInEngine returns a thread's id in the engine's pid namespace, or 0.
func (p *process) idInEngine(tid int) int {
	const depth = 2 // below ours and the run's
	id, known := p.engineIDs[tid]
	if !known {
		if ids := linux.ReadStatus(tid).Ints("NSpid"); len(ids) > depth {
			id = ids[depth]
		}
		if p.engineIDs == nil || len(p.engineIDs) > 2*len(p.threads)+1 { // most are of threads that have ended
			p.engineIDs = map[int]int{}
		}
		p.engineIDs[tid] = id
	}
	return id
}

// markEngineForKill ends the whole engine if any of its processes is to be killed. Podman would restart a container
// that died alone, and the helpers of one container serve the others too.
func (t *tree) markEngineForKill() {
	if slices.ContainsFunc(t.toKill, func(p *process) bool { return p.engine != notInEngine }) {
		for _, p := range t.tasks {
			if p.engine != notInEngine {
				t.markForKill(p)
			}
		}
	}
}

// KillContainers must be followed by KillStep. If a step has a process in the engine, it kills all containers and spares the
// file server, which it sends the signal nudge for as long as busy holds, up to a few seconds.
//
// Podman is stopped, so that it restarts nothing and its clients notice nothing yet. It joins the step.
func (t *Tracer) KillContainers(step policy.Step, nudge unix.Signal, busy func() bool) {
	const patience = 5 * time.Second
	involved := false
	t.update(func() {
		if involved = slices.ContainsFunc(t.tree.withRole(engineJob), func(p *process) bool { return p.job.step == step }); involved {
			podman := t.tree.withRole(engineService)
			for _, p := range podman {
				p.job = &job{step: step}
			}
			t.signal(podman, unix.SIGSTOP)
		}
	})
	for deadline := time.Now().Add(patience); involved && busy() && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		t.update(func() {
			for _, p := range t.tree.withRole(engineJob) {
				t.tree.markForKill(p)
			}
			t.killMarked()
			t.signal(t.tree.withRole(engineFiles), nudge)
		})
	}
}

func (t *tree) withRole(role engineRole) (found []*process) {
	for tid, p := range t.tasks {
		if p.engine == role && tid == p.pid {
			found = append(found, p)
		}
	}
	return found
}
