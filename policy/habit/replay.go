package habit

import "ack-run/policy"

// Replay puts a recorded run to a set of habits. No check runs, since the files have moved on, and
// no variable is known. A habit with a check is reported where that would have been run.
type Replay struct {
	engine *Engine
	fired  func(event policy.Event, unchecked bool)
	last   policy.Event
	judged int // the pid whose attempt a habit event has told of
}

// NewReplay calls fired with each habit event that the run would have had.
func NewReplay(set *Set, places policy.Places, adapted bool, fired func(event policy.Event, unchecked bool)) *Replay {
	r := &Replay{engine: NewEngine(places, adapted, func() *Set { return set }), fired: fired}
	r.engine.rules()
	return r
}

type recorded policy.Pipes

func (recorded) Env() []string         { return nil }
func (p recorded) Pipes() policy.Pipes { return policy.Pipes(p) }

// Add takes the next event.
func (r *Replay) Add(event policy.Event) {
	if event.Step != r.last.Step || event.Type == policy.EventEnd {
		r.decide(r.engine.Settle())
	}
	r.last = event
	switch {
	case event.Type == policy.EventEnd:
		r.decide(r.engine.Stop(event.Time))
	case event.Type != policy.EventExec && (event.Type != policy.EventHabit || event.Argv == nil):
	case event.Pid != r.judged: // a command that was held back has no exec event
		cues, _ := r.engine.Attempt(&event, recorded(event.Pipes))
		r.decide(cues)
		if event.Type == policy.EventHabit {
			r.judged = event.Pid
		}
	case event.Type == policy.EventExec:
		r.judged = 0
	}
	r.decide(r.engine.Observe(&event))
}

func (r *Replay) decide(cues []*Cue) {
	for _, cue := range cues {
		if verdict := r.engine.Decide(cue, Finding{Status: 1}); verdict.Event.Type != "" {
			r.fired(verdict.Event, cue.NeedsCheck)
		}
	}
}
