package habit

import (
	"slices"
	"strings"
	"time"

	"ack-run/policy"
)

// Engine follows one run, live or recorded. Its memory does not grow with the run's length.
// It is not safe for concurrent use.
type Engine struct {
	places  policy.Places
	adapted bool
	load    func() *Set

	set       *Set
	watches   []*watch
	histories []*history
	serial    uint64
	harness   int
	processes map[int]*process
	attempts  recent[int, attempt]
	pipes     recent[pipeEnd, hit]
	heldStops int
}

// watch is one habit in one run.
type watch struct {
	*Habit
	armed   []armed
	told    recent[digest, telling]
	pending *Cue // changes that wait for Settle
	parent  int  // of the process whose end fired it last
}

// armed is one trigger in one run.
type armed struct {
	*trigger
	after, unless []*history
}

// NewEngine starts on a run. It calls load once, when the agent first does something.
func NewEngine(places policy.Places, adapted bool, load func() *Set) *Engine {
	return &Engine{places: places, adapted: adapted, load: load, processes: map[int]*process{}}
}

// Habits loads the habits now.
func (e *Engine) Habits() []*Habit { return e.rules().Habits }

func (e *Engine) rules() *Set {
	if e.set != nil {
		return e.set
	}
	e.set = e.load()
	follow := func(conditions []*condition) (histories []*history) {
		for _, c := range conditions {
			histories = append(histories, &history{condition: c})
		}
		e.histories = append(e.histories, histories...)
		return histories
	}
	for _, h := range e.set.Habits {
		w := &watch{Habit: h}
		for i, t := range h.triggers {
			w.armed = append(w.armed, armed{&h.triggers[i], follow(t.after), follow(t.unless)})
		}
		e.watches = append(e.watches, w)
	}
	return e.set
}

// Observe takes every event of the run, in order, and returns the habits that it cues. It adds to
// the event what a replay needs: the pipes that a habit looked at, and the habit whose check made it.
func (e *Engine) Observe(event *policy.Event) []*Cue {
	e.serial++
	switch event.Type {
	case policy.EventExec:
		p, started := e.enter(event)
		if p.mark(event); started == nil {
			return nil
		}
		if a := e.attempts.get(event.Pid); a != nil && a.pipes != (policy.Pipes{}) {
			event.Pipes, a.pipes = a.pipes, policy.Pipes{}
		}
		o := e.occurrence(kindRun, event, started)
		return e.see(&o)
	case policy.EventExit:
		return e.leave(event)
	case policy.EventChange:
		e.change(event)
	case policy.EventDeny, policy.EventFloor:
		return e.refusal(event)
	default:
	}
	return nil
}

func (e *Engine) occurrence(k kind, event *policy.Event, commands []invocation) occurrence {
	return occurrence{kind: k, serial: e.serial, time: event.Time, step: event.Step, pid: event.Pid, ppid: event.Ppid, commands: commands}
}

func (e *Engine) leave(event *policy.Event) []*Cue {
	p := e.processes[event.Pid]
	delete(e.processes, event.Pid)
	e.attempts.remove(event.Pid)
	if p == nil || event.Status == nil {
		return nil
	}
	if p.mark(event); len(p.commands) == 0 || e.set == nil {
		return nil
	}
	o := e.occurrence(kindRan, event, p.commands)
	o.status = *event.Status
	return e.see(&o)
}

// actor returns the process behind an event, if it acts for the agent. A harness does so with its file tools.
func (e *Engine) actor(event *policy.Event) *process {
	p := e.standing(event.Pid, event.Ppid)
	if p.mark(event); p.owner == ownedByNobody || p.owner == ownedByHarness && event.Step == 0 {
		return nil
	}
	return p
}

func (e *Engine) change(event *policy.Event) {
	if event.Pid == 0 || event.Op == policy.OpMkdir || event.Op == policy.OpChmod || event.Op == policy.OpTouch {
		return
	}
	p, paths := e.actor(event), []string{event.Path, event.To}
	if event.Op == policy.OpLink {
		paths = paths[1:]
	}
	for _, path := range paths {
		file, inside := policy.Below(path, e.places.Workspace)
		if p == nil || !inside || strings.Contains(path[len(e.places.Workspace):], "/.git/") {
			continue
		}
		o := e.occurrence(kindChanged, event, p.commands)
		o.path, o.file, o.nested = path, file, e.isInTool(p)
		e.see(&o)
	}
}

func (e *Engine) refusal(event *policy.Event) []*Cue {
	p := e.actor(event)
	if p == nil || event.Incidental {
		return nil
	}
	o := e.occurrence(kindRefused, event, p.commands)
	o.path, o.rule, o.nested = event.Path, event.Rule, p.nested
	if e.processes[o.pid] == nil { // a subshell, whose end nobody hears of
		o.pid = o.ppid
	}
	switch {
	case event.Type == policy.EventFloor:
		o.refusal = "floor"
	case event.Argv != nil:
		o.refusal = "run"
	case event.Op == policy.OpRead:
		o.refusal = "read"
	case event.Op != "":
		o.refusal = "write"
	case event.Host != "" || event.Path != "":
		o.refusal = "connect"
	}
	return e.see(&o)
}

// see updates the conditions. A command's start has been put to the triggers already, by Attempt.
func (e *Engine) see(o *occurrence) (cues []*Cue) {
	e.rules()
	for _, h := range e.histories {
		h.count(o, e.places.Workspace)
	}
	for _, w := range e.watches {
		if o.kind == kindRun {
			break
		}
		cue := e.cue(w, o)
		switch {
		case cue == nil:
		case o.kind == kindChanged:
			w.postpone(cue)
		case o.kind == kindRan && o.pid == w.parent: // a script that fails with its command
			w.parent = o.ppid
			w.told.put(cue.cause, &telling{serial: e.serial})
		default:
			w.parent, cues = o.ppid, append(cues, cue)
		}
	}
	for _, h := range e.histories {
		h.restart(o, e.places.Workspace)
	}
	return cues
}

// postpone waits for Settle, as a change is reported when the file is opened and not yet written.
func (w *watch) postpone(cue *Cue) {
	if w.Check == "" {
		w.told.put(cue.cause, &telling{serial: cue.serial})
		cue.told = true
	}
	if w.pending == nil {
		w.pending = cue
	} else {
		w.pending.files.add(cue.files.names...)
	}
}

// Unsettled reports whether Settle has anything to return.
func (e *Engine) Unsettled() bool {
	return slices.ContainsFunc(e.watches, func(w *watch) bool { return w.pending != nil })
}

// Settle returns the habits that changes have cued. Call it when the files are likely to be written.
func (e *Engine) Settle() (cues []*Cue) {
	for _, w := range e.watches {
		if w.pending != nil {
			cues, w.pending = append(cues, w.pending), nil
		}
	}
	return cues
}

// maxHeldStops is how often in a row habits may keep the agent from stopping.
const maxHeldStops = 3

// Stop returns the habits that the agent cues by being about to stop.
func (e *Engine) Stop(now time.Time) (cues []*Cue) {
	if e.heldStops >= maxHeldStops {
		e.heldStops = 0
		return nil
	}
	e.serial++
	for _, w := range e.watches {
		if cue := e.cue(w, &occurrence{kind: kindStop, serial: e.serial, time: now}); cue != nil {
			cues = append(cues, cue)
		}
	}
	return cues
}

// Stopped says whether the cues of the last Stop kept the agent going.
func (e *Engine) Stopped(held bool) {
	if e.heldStops++; !held {
		e.heldStops = 0
	}
}
