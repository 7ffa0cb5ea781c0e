package habit

import (
	"slices"

	"ack-run/policy"
)

// Probe looks at a command that is about to start. It is used only when a habit needs to know.
type Probe interface {
	Env() []string
	Pipes() policy.Pipes
}

// attempt is what a process has tried to start.
type attempt struct {
	ppid    int
	pipes   policy.Pipes
	cued    []*watch // which a launcher's next exec does not cue again
	refused digest   // of the arguments that a habit held back
}

// pipeEnd names the reading or the writing end of a pipe.
type pipeEnd struct {
	pipe    uint64
	reading bool
	trigger *trigger
}

// Standing says what an exec is to the habits.
type Standing int

// The standings.
const (
	Ignored Standing = iota // it is not the agent's
	Fresh
	Retried // a habit has just held it back, and a shell goes on along PATH
)

// Attempt takes an exec event before the exec is made, and returns the habits that it cues.
func (e *Engine) Attempt(event *policy.Event, probe Probe) (cues []*Cue, standing Standing) {
	if e.harness == 0 {
		return nil, Ignored
	}
	e.serial++
	_, started := e.classify(e.standing(event.Pid, event.Ppid), event)
	if started == nil {
		return nil, Ignored
	}
	earlier := e.attempts.get(event.Pid)
	if earlier != nil && earlier.ppid != event.Ppid { // the pid has come round
		e.attempts.remove(event.Pid)
		earlier = nil
	}
	if earlier != nil && earlier.refused == digestOf(event.Argv...) {
		return nil, Retried
	}
	o := e.occurrence(kindRun, event, started)
	o.probe = probe
	e.rules()
	for _, w := range e.watches {
		if earlier != nil && slices.Contains(earlier.cued, w) {
			continue
		}
		if cue := e.cue(w, &o); cue != nil {
			a := e.attemptOf(&o)
			cue.attempt, a.cued, cues = a, append(a.cued, w), append(cues, cue)
		}
	}
	return cues, Fresh
}

func (e *Engine) attemptOf(o *occurrence) *attempt {
	if e.attempts.get(o.pid) == nil {
		e.attempts.put(o.pid, &attempt{ppid: o.ppid})
	}
	return e.attempts.get(o.pid)
}

// matchPipe finds the two ends of a pipeline. A shell starts them in no certain order, so the match
// comes with the later one, and holding either back keeps the data from being run.
func (e *Engine) matchPipe(t *trigger, o *occurrence) (reader, writer hit, ok bool) {
	self, reading := t.match(o, e.places.Workspace)
	if !reading {
		feeder := pattern{kind: kindRun, commands: t.pipedFrom, nested: t.nested, anywhere: true}
		if self, ok = feeder.match(o, ""); !ok {
			return reader, writer, false
		}
	}
	pipes := o.probe.Pipes()
	end := pipeEnd{pipes.Out, reading, t}
	if reading {
		end.pipe = pipes.In
	}
	if end.pipe == 0 {
		return reader, writer, false
	}
	e.attemptOf(o).pipes = pipes
	e.pipes.put(end, &self)
	end.reading = !reading
	other := e.pipes.get(end)
	switch {
	case other == nil:
		return reader, writer, false
	case reading:
		return self, *other, true
	}
	return *other, self, true
}
