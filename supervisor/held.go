package supervisor

import (
	"os"
	"os/signal"

	"ack-run/policy"
	"ack-run/supervisor/held"
	"ack-run/supervisor/record"
)

func (r *run) record() record.Run { return record.Run{ID: r.log.ID(), Dir: r.log.Dir()} }

func (r *run) startHeld() error {
	r.held = held.New(held.Config{
		Plan: &r.plan, Env: r.caller.Env, Run: r.record(), Held: r.tellHeld, Wrote: r.safety.journal.Adopt, Sandbox: r.box, Moved: r.judgeMoved,
		Masked: func(path string, content []byte) bool { return r.masker.Hides(path, content) },
	})
	r.later(r.held.Close)
	return nil
}

func (r *run) tellHeld(path, text string) {
	text = r.masker.Hide(text) // it may quote a key of the real git config
	r.emit(policy.Event{Type: policy.EventChange, Path: path, Rule: "held", Message: text})
	r.notices.Tell(text)
}

// reviewHeld runs after all other cleanup, so the person may take their time or press Ctrl-C.
func (r *run) reviewHeld() error {
	if r.log == nil {
		return nil
	}
	if items, err := held.List(r.record()); len(items) == 0 {
		return err
	}
	signal.Stop(r.signals)
	return held.Review(r.record(), os.Stderr, r.ending.Load() == nil && !r.toldToEnd.Load())
}
