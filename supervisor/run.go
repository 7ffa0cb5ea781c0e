// Package supervisor manages one run from start to end: it has the sandbox built, enforces the Plan while the
// harness runs, and cleans up. cmd/ack-run calls Run, which connects the sub-packages. It runs as the user, with
// no capability, and asks the monitor through package sandbox for what needs root.
package supervisor

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/overlay"
	"ack-run/policy"
	"ack-run/sandbox"
	"ack-run/sandbox/privilege"
	"ack-run/sandbox/rootfs"
	"ack-run/supervisor/console"
	"ack-run/supervisor/console/terminal"
	"ack-run/supervisor/containers"
	"ack-run/supervisor/events"
	"ack-run/supervisor/feedback"
	"ack-run/supervisor/feedback/habits"
	"ack-run/supervisor/feedback/hidden"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/held"
	"ack-run/supervisor/masking"
	"ack-run/supervisor/network"
	"ack-run/supervisor/record"
	"ack-run/supervisor/session"
	"ack-run/supervisor/tracer"
	"ack-run/supervisor/tracked"
)

// run holds the parts of one run.
type run struct {
	plan   policy.Plan
	caller privilege.Caller
	say    func(line string)

	events   *events.Queue
	printer  *console.Printer
	judge    *policy.Judge
	log      *record.Log
	terminal *terminal.Terminal
	box      *sandbox.Sandbox
	network  *network.Network
	tracer   *tracer.Tracer
	gate     *gate.Gate
	safety   safety
	held     *held.Tracker
	masker   *masking.Masker
	tracked  *tracked.Files
	notices  *feedback.Queue
	hooks    *feedback.Server
	commands *feedback.Commands
	habits   *habits.Runner
	unseen   *hidden.Watcher
	offences offences
	engine   *containers.Engine
	sessions *session.Server
	live     live

	mountPoints []string
	started     chan struct{} // closed once startErr is set
	startErr    error
	signals     chan os.Signal
	catching    sync.WaitGroup
	gateStart   sync.WaitGroup // the harness may run before gate is set
	suspending  atomic.Bool
	toldToEnd   atomic.Bool // by a signal, so nobody may be there to answer a question
	ending      atomic.Pointer[ending]
	cleanups    []func() error
}

// Run starts the Plan's command and returns its exit status once every process of the run is gone.
// If ack-run itself fails, also while it takes the run down, the status is sandbox.StatusFailed. Lines for the person go to say.
// replan serves `ack-run allow`, and may be nil.
func Run(box *sandbox.Sandbox, plan policy.Plan, replan overlay.Replan, caller privilege.Caller, say func(line string)) (status int, err error) {
	r := &run{box: box, plan: plan, caller: caller, say: say, sessions: session.NewServer(), started: make(chan struct{})}
	r.live.replan = replan
	r.events, r.printer = events.NewQueue(r.consume), console.NewPrinter(r.print)
	// The caller's goroutine is locked to the main thread, so each of its waits would wake two threads.
	var running sync.WaitGroup
	running.Go(func() { status, err = r.startToEnd() })
	running.Wait()
	return status, err
}

func (r *run) startToEnd() (status int, err error) {
	r.startErr = r.start()
	close(r.started)
	if err = r.startErr; err == nil {
		go r.sessions.Serve()
		status, err = r.wait()
	} else if failure, ok := errors.AsType[*sandbox.StartError](err); ok {
		status = failure.Status
	} else {
		status = sandbox.StatusFailed
	}
	if takeDown := r.finish(); takeDown != nil {
		status, err = sandbox.StatusFailed, errors.Join(err, takeDown)
	} else if err == nil {
		status, err = r.failOn(status)
	}
	if last := errors.Join(r.closeLog(status), r.reviewHeld()); last != nil {
		return sandbox.StatusFailed, errors.Join(err, last)
	}
	return status, err
}

// start fails closed: the harness starts in the last step, once every layer of enforcement is in place.
func (r *run) start() error {
	for _, step := range []func() error{
		r.findTerminal,
		r.offerMenu,
		r.prepareHarness,
		r.startSandbox, // the monitor sets the layers up during the next steps
		r.startHabits,
		r.prepare,
		r.prepareNetwork,
		r.catchSignals,
		r.startTracer,
		r.startSafety,
		r.startHeld,
		r.serveControl,
		r.awaitSessions,
		r.awaitBuild,
		r.guardEditor,
		r.confine, // once stdio is settled; the monitor works on it during the next steps
		r.startNetwork,
		r.copySettings,
		r.serveBrokers,
		r.guardReads,
		r.serveHarness,
		r.serveContainers,
		r.launch,
		r.admitAllowances,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// later registers a cleanup for when the run's processes are dead. Cleanups run in reverse order, as with defer.
func (r *run) later(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

func (r *run) findTerminal() (err error) {
	if r.terminal, err = terminal.Find(); r.terminal == nil && r.plan.Command.ForceTerminal {
		r.terminal = terminal.ForStdout()
	}
	return err
}

func (r *run) startSandbox() error {
	r.box.SetUp(r.plan)
	r.later(r.explainLastKill)
	return nil
}

// prepare does all that must come before the first event.
func (r *run) prepare() (err error) {
	if r.judge, err = policy.NewJudge(r.plan); err != nil {
		return err
	}
	r.unseen, r.live.wants = hidden.New(&r.plan, r.judge, r.box.Open), hidden.NewWants(&r.plan, r.judge, r.caller.Env)
	if r.log, err = record.Create(r.plan, r.caller.Env); err != nil {
		return explainStateFolder(err, r.plan.Places.State)
	}
	r.emit(policy.Event{Type: policy.EventStart, Argv: r.plan.Command.Args, Dir: r.plan.Command.Dir})
	return nil
}

func (r *run) startTracer() (err error) {
	cgroup, err := r.box.Cgroup()
	if err != nil {
		return WithDoctor(err)
	}
	r.tracer, err = tracer.Start(tracer.Config{
		Kernel: r.box, Cgroup: cgroup, InitPid: r.box.InitPid(), Adapted: r.plan.Adapted, Interactive: r.terminal.Interactive(),
		MaxTasks: r.plan.Layers.Bounds().Pids, Emit: r.events.Emit, Check: r.recheckExec, RoleOf: r.plan.RoleOf,
	})
	if err != nil {
		return WithDoctor(err)
	}
	r.log.LabelSteps(r.tracer.StepLabel)
	r.later(r.tracer.Close)
	return nil
}

func (r *run) awaitBuild() error {
	master, err := r.box.Built(r.terminal.Request())
	if err != nil {
		return WithDoctor(err)
	}
	r.say(banner(r.plan)) // before raw mode
	return r.terminal.Attach(master)
}

func (r *run) confine() (err error) {
	r.box.Confine()
	r.mountPoints, err = r.box.MountPoints()
	return err
}

func (r *run) launch() error {
	listener, err := r.box.Listener()
	if err != nil {
		return WithDoctor(err)
	}
	r.catching.Wait()
	r.gateStart.Add(1)
	return r.box.Launch(r.plan.Command, r.caller, func() {
		defer r.gateStart.Done()
		r.gate = gate.Start(gate.Config{
			Listener: listener, Root: r.box.Twin(), MountPoints: r.mountPoints, Inspector: r.box, ReadCreator: r.tracer.ReadCreator,
			Change: r.changeChain(), Exec: r.judgeExec, Socket: r.admitSocket,
			Binding: r.safety.journal.NoteBind, Mapped: r.safety.journal.NoteMapping,
		}, r.abort)
	})
}

// finish ends whatever still runs, and then takes the parts down.
func (r *run) finish() error {
	var errs []error
	r.catching.Wait()
	r.box.Stop()
	if r.gate != nil {
		r.gate.Close()
	}
	r.terminal.Close()
	r.printer.Close()
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.events.Flush()
		errs = append(errs, cleanup())
	}
	r.events.Flush()
	return errors.Join(append(errs, r.box.Close())...)
}

func (r *run) closeLog(status int) error {
	if r.log == nil {
		return nil
	}
	r.emit(policy.Event{Type: policy.EventEnd, Status: &status})
	r.events.Flush()
	return r.log.Close()
}

// WithDoctor adds a hint to a failure of the monitor's.
func WithDoctor(err error) error {
	if _, hinted := errors.AsType[*policy.HintError](err); hinted {
		return err
	}
	if errors.Is(err, unix.ENOSPC) {
		return &policy.HintError{Err: err, Fix: "free some space; " + rootfs.StoreDir + " holds the private homes and caches of runs"}
	}
	return &policy.HintError{Err: err, Fix: "`sudo ack-run doctor` checks this machine's kernel and says what it lacks"}
}
