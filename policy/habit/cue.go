package habit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
)

// reflexTime is how soon a repeat within the same step is a script's retry, and no decision of the model's.
const reflexTime = 5 * time.Second

// Cue is a habit whose trigger has matched. Unless the person has snoozed it, run its Check if it
// NeedsCheck, and pass it to Engine.Decide.
type Cue struct {
	*Habit
	NeedsCheck bool
	facts

	watch   *watch
	kind    kind
	serial  uint64
	event   policy.Event
	hit     hit
	attempt *attempt
	cause   digest
	told    bool // the watch has noted it already
}

// telling records that a habit has fired for a cause.
type telling struct {
	serial  uint64
	step    policy.Step
	time    time.Time
	finding digest
	prompt  string // while a pause waits for the repeat
}

// cue returns the first of a habit's triggers that fires, unless it has done so for the same cause.
func (e *Engine) cue(w *watch, o *occurrence) *Cue {
	for i := range w.armed {
		t := &w.armed[i]
		if t.kind != o.kind || slices.ContainsFunc(t.after, func(h *history) bool { return h.tallies.empty() }) {
			continue
		}
		cue := e.match(w, t, o)
		if cue == nil {
			continue
		}
		told := w.told.get(cue.cause)
		if told != nil && told.prompt == "" && slices.ContainsFunc(t.unless, func(h *history) bool { return h.reset > told.serial }) {
			w.told.remove(cue.cause)
			told = nil
		}
		awaitsRepeat := told != nil && told.prompt != ""
		if cue.NeedsCheck = w.Check != "" && !awaitsRepeat; told == nil || awaitsRepeat || cue.NeedsCheck || w.Mode == Block {
			return cue
		}
	}
	return nil
}

func (e *Engine) match(w *watch, t *armed, o *occurrence) *Cue {
	var h, writer hit
	var ok bool
	if t.pipedFrom != nil {
		h, writer, ok = e.matchPipe(t.trigger, o)
	} else {
		h, ok = t.match(o, e.places.Workspace)
	}
	if !ok || slices.ContainsFunc(t.after, func(c *history) bool { return c.holds(o, h) == nil }) ||
		slices.ContainsFunc(t.unless, func(c *history) bool { return c.holds(o, h) != nil }) {
		return nil
	}
	cue := &Cue{
		Habit: w.Habit, watch: w, kind: o.kind, serial: o.serial, hit: h, facts: facts{status: o.status, rule: o.rule},
		event: policy.Event{Time: o.time, Type: policy.EventHabit, Habit: w.Name, Step: o.step, Pid: o.pid, Ppid: o.ppid},
	}
	cue.files.add(o.file)
	if h.invocation != nil {
		cue.command = quoteCommand(h.argv)
	}
	if o.kind == kindRun {
		cue.event.Argv, cue.event.Dir, cue.event.Path = o.commands[0].argv, o.commands[0].dir, o.commands[0].calls[0].Program
	}
	cause := causeOf(w, t, o, h)
	if writer.invocation != nil {
		cue.earlier, cause = quoteCommand(writer.argv), append(cause, writer.argv...)
	}
	for _, c := range t.after {
		cue.add(c.holds(o, h))
	}
	cue.cause = digestOf(cause...)
	return cue
}

// causeOf is what makes one firing the same as another: the stretch of history in which the
// conditions came to hold, or for want of any, the thing that happened.
func causeOf(w *watch, t *armed, o *occurrence, h hit) []string {
	cause := []string{string(t.kind), o.rule}
	for _, c := range t.after {
		if held := c.holds(o, h); c.kind == kindRefused {
			cause = append(cause, held.rule)
		} else {
			cause = append(cause, fmt.Sprint(held.first))
		}
	}
	for _, c := range t.unless {
		cause = append(cause, fmt.Sprint(c.seen))
	}
	switch {
	case len(t.after) > 0:
	case h.invocation != nil:
		cause = append(append(cause, h.dir), h.argv...)
	case w.Check == "":
		cause = append(cause, o.file)
	}
	return cause
}

// Finding is what a check made of things.
type Finding struct {
	Status int
	Output string
	Err    error // it did not run to its end
}

// What a habit event's Rule says, beside the modes.
const (
	Repeated    = "repeated"
	CheckFailed = "check failed"
)

// Verdict is what comes of a Cue.
type Verdict struct {
	Event  policy.Event // for the log; without a Type if nothing does
	Prompt string       // for the model
	Holds  bool         // the command must not start
}

// firstBrokenStatus is where a shell's statuses for "cannot run" and "killed" begin.
const firstBrokenStatus = 126

// Decide takes the Finding of the cue's check, if it needed one. A check that breaks holds nothing back.
func (e *Engine) Decide(c *Cue, found Finding) Verdict {
	w, told := c.watch, c.watch.told.get(c.cause)
	if c.NeedsCheck && found.Err == nil && found.Status >= firstBrokenStatus {
		found.Err = fmt.Errorf("status %d: %.200q", found.Status, strings.TrimSpace(found.Output))
	}
	switch {
	case found.Err != nil:
		return c.record(CheckFailed, "its check did not finish: "+found.Err.Error())
	case c.NeedsCheck && found.Status == 0:
		w.told.remove(c.cause)
		return Verdict{}
	case told != nil && told.prompt != "":
		// One that needed a check was under way before the prompt was given.
		if c.NeedsCheck || e.adapted && c.event.Step == told.step && c.event.Time.Sub(told.time) < reflexTime {
			return c.fire(told.prompt)
		}
		told.prompt, told.serial = "", e.serial
		return c.record(Repeated, "the command was repeated, and ran")
	case told != nil && !c.told && w.Mode != Block && told.finding == digestOf(found.Output):
		return Verdict{}
	}
	prompt := c.prompt(found.Output)
	told = &telling{serial: e.serial, step: c.event.Step, time: c.event.Time, finding: digestOf(found.Output)}
	if w.Mode == Pause && c.kind == kindRun {
		told.prompt = prompt
	}
	w.told.put(c.cause, told)
	return c.fire(prompt)
}

func (c *Cue) fire(prompt string) Verdict {
	verdict := c.record(string(c.Mode), prompt)
	verdict.Prompt, verdict.Holds = prompt, c.Mode != Note && c.kind == kindRun
	if verdict.Holds {
		c.attempt.refused, c.attempt.cued = digestOf(c.event.Argv...), nil
	}
	return verdict
}

func (c *Cue) record(rule, message string) Verdict {
	event := c.event
	if event.Rule, event.Message = rule, message; c.attempt != nil {
		event.Pipes = c.attempt.pipes
	}
	return Verdict{Event: event}
}
