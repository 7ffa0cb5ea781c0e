package supervisor

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/floor"
	"ack-run/supervisor/journal"
)

// safety is the floor and the undo journal of a run.
type safety struct {
	journal  *journal.Journal
	floor    *floor.Floor
	refusals atomic.Int64
}

func (r *run) startSafety() error {
	r.safety.journal = journal.New(journal.Config{
		RunDir: r.log.Dir(), GitDirs: r.plan.Places.GitDirs, Limits: r.plan.Layers.UndoLimits(),
		MountAt: r.judge.MountAt, Exempt: r.judge.UndoExempt(), Actor: r.actor, Emit: r.emit, ManyDeleted: r.manyDeleted,
		Label: func(step policy.Step) string { return r.log.Mask(r.tracer.StepLabel(step)) },
	})
	r.safety.floor = floor.New(floor.Config{
		Plan: r.plan, Judge: r.judge, Actor: r.actor, Rescue: r.safety.journal.Rescue, Kill: r.killSweep, Emit: r.emit,
	})
	r.later(func() error {
		err := r.safety.journal.Close()
		for _, line := range floor.Summary(r.log.ID(), r.safety.journal.Totals(), int(r.safety.refusals.Load())) {
			r.say(line)
		}
		return err
	})
	return nil
}

func (r *run) actor(tid int) journal.Actor {
	process, known := r.tracer.Process(tid)
	if !known {
		return journal.Actor{Pid: tid}
	}
	return journal.Actor{Pid: process.Pid, Step: process.Step, Harness: process.IsHarness && r.plan.Adapted}
}

// killSweep spares the rest of step 0, which holds the harness's servers.
func (r *run) killSweep(actor journal.Actor) {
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

func (r *run) manyDeleted(step policy.Step) {
	r.say(floor.ManyDeleted(step))
}

// countRefusal takes every event of the run, for its summary.
func (s *safety) countRefusal(event policy.Event) {
	if event.Type == policy.EventDeny || event.Type == policy.EventFloor {
		s.refusals.Add(1)
	}
}
