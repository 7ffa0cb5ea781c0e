package monitor

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/wire"
)

// processes is the monitor's work as pid 1 of the run. The first process that it spawns is the harness, and when
// that ends, all the others are killed.
type processes struct {
	mu      sync.Mutex
	over    bool // the run is ending, and no process may start
	harness int
	engine  int // the container engine, while it runs
	keeper  int // see keepDescriptors
	spawned map[int]chan Report
	tracers map[chan waitResult][]int // the threads that each follows
	allDead chan struct{}
}

type waitResult struct {
	pid    int
	status unix.WaitStatus
}

// ErrOver is the error of OpSpawn once the run has ended. It is an errno, so that it comes through a channel.
const ErrOver = unix.ESHUTDOWN

func (p *processes) init() {
	p.spawned, p.tracers, p.allDead = map[int]chan Report{}, map[chan waitResult][]int{}, make(chan struct{})
}

// start calls fork, and returns the channel on which the child's stops and its exit are reported.
func (p *processes) start(fork func(isHarness bool) (int, error)) (pid int, reports <-chan Report, err error) {
	p.mu.Lock() // so that reap cannot come upon an unknown pid
	defer p.mu.Unlock()
	if p.over {
		return 0, nil, ErrOver
	}
	if pid, err = fork(p.harness == 0); err != nil {
		return 0, nil, err
	}
	p.spawned[pid] = make(chan Report, 2) // a stop and the exit
	if p.harness == 0 {
		p.harness = pid
		go p.reap()
	}
	return pid, p.spawned[pid], nil
}

// keepDescriptors forks a process that shares the monitor's table of descriptors and sleeps. If the monitor is
// killed, the kernel closes its descriptors first and kills the run afterwards. The second process keeps them open
// until then. If that one is killed, so is the run.
// The caller holds p.mu.
func (p *processes) keepDescriptors() (err error) {
	keeper := &child{}
	defer keeper.pinner.Unpin()
	keeper.add("sleep", unix.SYS_RT_SIGSUSPEND, pin(keeper, new(uint64(math.MaxUint64))), sigsetSize) // with every signal blocked
	p.keeper, err = keeper.fork(cloneArgs{flags: unix.CLONE_FILES}, -1)
	return err
}

// reap collects every process, orphans too. The harness's exit is reported last, when none is left.
func (p *processes) reap() {
	var harnessExit Report
	for {
		var result waitResult
		var err error
		if result.pid, err = unix.Wait4(-1, &result.status, unix.WUNTRACED|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			break
		} else if err == nil && p.note(result) {
			harnessExit = exitOf(result.status)
			p.end()
		}
	}
	close(p.allDead)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spawned[p.harness] <- harnessExit
}

// note passes a result on to whoever waits for it, and reports whether the harness has ended.
func (p *processes) note(result waitResult) (harnessEnded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	traced, reports := false, p.spawned[result.pid]
	for results, tids := range p.tracers {
		if slices.Contains(tids, result.pid) && len(results) < cap(results) {
			traced = true
			results <- result
		}
	}
	switch {
	case result.status.Stopped():
		if !traced && result.pid == p.harness && !p.over && len(reports) == 0 {
			reports <- Report{State: Stopped}
		}
	case result.pid == p.harness:
		return true
	case result.pid == p.keeper:
		_ = unix.Kill(-1, unix.SIGKILL) // mostly that is how it died
	case reports != nil:
		_ = unix.Kill(-result.pid, unix.SIGKILL) // mostly nothing is left of its group
		delete(p.spawned, result.pid)
		if result.pid == p.engine {
			if p.engine = 0; p.over {
				_ = unix.Kill(-1, unix.SIGKILL) // end has waited for this
			}
		}
		if p.over {
			close(reports) // its status says nothing
		} else {
			reports <- exitOf(result.status)
		}
	}
	return false
}

func exitOf(status unix.WaitStatus) Report {
	if status.Signaled() {
		return Report{Exited, 128 + int(status.Signal())}
	}
	return Report{Exited, status.ExitStatus()}
}

// followTracee returns the results of waiting for threads that another thread of the monitor traces, since
// any thread's wait would take them. The channel has room for all that can come before the tracer acts.
func (p *processes) followTracee(tids ...int) (stops <-chan waitResult, unfollow func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	results := make(chan waitResult, 2*len(tids))
	p.tracers[results] = tids
	return results, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.tracers, results)
	}
}

// signal sends a signal to the harness's process group. SIGKILL ends every process of the run.
func (m *monitor) signal(c *call, signal *Signal) error {
	switch number := unix.Signal(signal.Number); {
	case number != unix.SIGKILL:
		m.processes.signalHarness(number)
	case signal.Orderly:
		m.processes.end()
	default:
		m.processes.kill()
	}
	return c.reply(&wire.None{})
}

func (p *processes) signalHarness(signal unix.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.harness != 0 && !p.over {
		_ = unix.Kill(-p.harness, signal) // it may have just ended
	}
}

// endGroup kills a spawned process, if it still lives, with its group. One of the container engine's gets SIGTERM and
// engineGrace first. Its reports tell it from a later process with the same pid.
func (p *processes) endGroup(pid int, reports <-chan Report, ofEngine bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Each of these signals fails only if the process has no group yet, or has just ended.
	switch {
	case p.spawned[pid] != reports:
	case ofEngine:
		_ = unix.Kill(pid, unix.SIGTERM)
		time.AfterFunc(engineGrace, func() { p.endGroup(pid, reports, false) })
	default:
		_, _ = unix.Kill(-pid, unix.SIGKILL), unix.Kill(pid, unix.SIGKILL)
	}
}

// engineGrace is how long the container engine has to write back its containers' shared mappings.
const engineGrace = 5 * time.Second

// end is kill, but a container engine first gets SIGTERM and engineGrace to exit. It needs its file server for that,
// so what the supervisor has spawned goes on. The harness and all else is stopped, and so cannot react.
func (p *processes) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return
	}
	// Each of these signals fails only if its processes have ended.
	if p.over = true; p.engine == 0 {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	_ = unix.Kill(-1, unix.SIGSTOP)
	for pid := range p.spawned {
		if pid != p.harness {
			_ = unix.Kill(-pid, unix.SIGCONT)
		}
	}
	_ = unix.Kill(p.engine, unix.SIGTERM)
	time.AfterFunc(engineGrace, p.kill)
}

// kill ends every process of the run at once.
func (p *processes) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.over = true
	_ = unix.Kill(-1, unix.SIGKILL) // all of this pid namespace but the monitor; fails if there is none
}

func (p *processes) endAndWait() {
	if p.end(); p.harness != 0 { // which no longer changes
		<-p.allDead
	}
}
