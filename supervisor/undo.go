package supervisor

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/floor"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/pidfile"
	"ack-run/supervisor/salvage"
	"ack-run/supervisor/undo"
)

// safety holds the parts that keep a run from losing anyone's work.
type safety struct {
	journal  *undo.Journal
	floor    *floor.Floor
	salvage  *salvage.Salvager
	refusals atomic.Int64
}

func (r *run) startSafety() error {
	r.safety.journal = undo.New(undo.Config{
		RunDir: r.log.Dir(), GitDirs: r.plan.Places.GitDirs, Limits: r.plan.Layers.UndoLimits(),
		MountAt: r.judge.MountAt, Exempt: r.judge.UndoExempt(), Actor: r.actor, IsGit: isGit, Emit: r.emit, ManyDeleted: r.manyDeleted,
		Tell: r.tellBoth, Undone: r.tellUndone, WatchWrites: r.box.WatchWrites, InRun: func(pid int) bool { return pid == os.Getpid() || r.tracer.WasInRun(pid) },
		Label: func(step policy.Step) string { return r.log.Mask(r.tracer.StepLabel(step)) },
	})
	r.safety.salvage = r.newSalvage()
	r.safety.floor = floor.New(floor.Config{
		RunDir: r.log.Dir(), Open: r.box.Open, InRepository: r.safety.salvage.InRepository,
		Plan: r.plan, Judge: r.judge, Actor: r.actor, Rescue: r.safety.journal.Rescue, Halt: r.haltSweep, Tripped: r.tripped,
	})
	r.later(func() error {
		r.safety.floor.Close()
		r.keepWork()
		r.events.Flush()
		err := r.safety.journal.Close()
		for _, line := range floor.Summary(r.log.ID(), r.safety.journal.Totals(), int(r.safety.refusals.Load())) {
			r.say(line)
		}
		if r.masker != nil {
			r.masker.SayLosses(r.log.ID())
		}
		return err
	})
	return nil
}

func (r *run) actor(tid int) undo.Actor {
	process, known := r.tracer.Process(tid)
	if !known {
		return undo.Actor{Pid: tid}
	}
	return undo.Actor{Pid: process.Pid, Ppid: process.Ppid, Step: process.Step, Harness: process.IsHarness && r.plan.Adapted}
}

func (r *run) guardPidFiles(next gate.Handler) gate.Handler {
	inRun := func(pid int) bool {
		_, known := r.tracer.Process(pid)
		return known
	}
	return pidfile.New(pidfile.Config{MountAt: r.judge.MountAt, InRun: inRun}).Wrap(next)
}

// haltSweep freezes the run and kills a sweep. When it returns, all that the sweep wrote has reached the host's files.
func (r *run) haltSweep(actor undo.Actor, kill bool) (resume func()) {
	if kill && actor.Step > 0 {
		r.saveMappings(actor.Step) // the file server cannot do that once it is frozen
	}
	thaw := r.tracer.Freeze()
	if kill {
		r.killSweep(actor)
	}
	r.tracer.AwaitIdle()
	// Masked files and git's settings are written to a stand-in, which is saved once its writer has closed it.
	r.masker.BeforeExec(policy.Exec{})
	r.held.BeforeExec()
	return func() {
		r.held.AfterRescue()
		thaw()
	}
}

// killSweep kills a step's processes. In step 0 it kills only the one process, because the rest are the harness's servers.
func (r *run) killSweep(actor undo.Actor) {
	if actor.Step > 0 {
		r.tracer.KillStep(actor.Step)
		return
	}
	held, err := unix.PidfdOpen(actor.Pid, 0)
	if err != nil {
		return // it has ended
	}
	defer unix.Close(held)
	if process, inRun := r.tracer.Process(actor.Pid); inRun && !process.IsHarness {
		_ = unix.PidfdSendSignal(held, unix.SIGKILL, nil, 0) // fails only if it has just ended
	}
}

// tripped tells of the floor's event itself, since the sweep's many refusals could crowd its notice out.
func (r *run) tripped(event policy.Event) {
	r.events.EmitAnnounced(event)
	if r.notices.TellFirst(event.Message); r.plan.Adapted {
		r.sayDuringRun(event.Message)
	}
}

func (r *run) manyDeleted(step policy.Step) { r.tellBoth(floor.ManyDeleted(step)) }

// tellUndone does not repeat to a person at a shell what they have just done.
func (r *run) tellUndone(text string) {
	if r.plan.Adapted {
		r.notices.TellFirst(text)
	}
}

// tellBoth reaches the model and the person. Without an adapter, the two share one channel.
func (r *run) tellBoth(text string) {
	if r.notices.Tell(text); r.plan.Adapted {
		r.sayDuringRun(text)
	}
}

// countRefusal takes every event of the run, for its summary.
func (s *safety) countRefusal(event policy.Event) {
	if event.Type == policy.EventDeny || event.Type == policy.EventFloor {
		s.refusals.Add(1)
	}
}
