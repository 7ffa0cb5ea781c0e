// Package habits applies habits to a live run. Package policy/habit decides, as pure functions, which
// habit an event triggers. This package adds the effects: it runs the habit's check inside the sandbox,
// delays or refuses the command that triggered it, logs the outcome, and queues the prompt for the model.
package habits

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	files "ack-run/overlay/habitfiles"
	"ack-run/policy"
	"ack-run/policy/habit"
)

// settleTime is how long after the last file change its habits fire, if no hook reports the step's end.
const settleTime = 300 * time.Millisecond

// Config is what a Runner works with.
type Config struct {
	Plan *policy.Plan
	// RunInside runs a command inside the sandbox. It returns ErrEnded if the run ends first.
	RunInside func(command policy.Command, limit time.Duration) (status int, output string, err error)
	ErrEnded  error
	Emit      policy.Sink
	Tell      func(text string) // the model
	Warn      func(line string) // the person
}

// Runner serves one run. It is safe for concurrent use, and reads no habit before the agent does something.
type Runner struct {
	Config
	started time.Time
	snoozes files.Snoozes
	checks  checks
	first   sync.Once // runs at the first hook

	mu       sync.Mutex
	engine   *habit.Engine
	settling *time.Timer
	warned   map[string]bool
}

// New returns the Runner of a run whose habits have passed habitfiles.Check.
func New(config Config) *Runner {
	r := &Runner{Config: config, started: time.Now(), snoozes: files.SnoozesOf(config.Plan.Places), warned: map[string]bool{}}
	r.checks.baselines = map[string]string{}
	r.engine = habit.NewEngine(r.Plan.Places, r.Plan.Adapted, func() *habit.Set {
		set, err := files.Enabled(r.Plan.Habits)
		if err != nil {
			r.Warn("warning: no habit will fire: " + err.Error())
			return &habit.Set{}
		}
		return set
	})
	return r
}

// Observe takes each event before it is logged, and may add to it. Pass the result to Act afterwards.
func (r *Runner) Observe(event *policy.Event) []*habit.Match {
	if event.Type == policy.EventHabit {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	matches := r.engine.Observe(event)
	if event.Type == policy.EventChange && !r.Plan.Adapted && r.engine.Unsettled() {
		if r.settling == nil {
			r.settling = time.AfterFunc(settleTime, r.settle)
		}
		r.settling.Reset(settleTime)
	}
	return matches
}

// Act fires the matched habits that do not pause or block a command. It waits for no check.
func (r *Runner) Act(matches []*habit.Match) { r.act(matches, func() {}) }

func (r *Runner) act(matches []*habit.Match, fired func()) {
	for _, match := range r.notSnoozed(matches) {
		fire := func() {
			if verdict := r.decide(match, r.check(match)); verdict.Prompt != "" {
				r.Tell(verdict.Prompt)
				fired()
			}
		}
		if match.NeedsCheck {
			r.checks.inBackground(fire)
		} else {
			fire()
		}
	}
}

func (r *Runner) notSnoozed(matches []*habit.Match) (active []*habit.Match) {
	for _, match := range matches {
		if _, snoozed := r.snoozes.Until(match.Name); !snoozed || match.Required {
			active = append(active, match)
		}
	}
	return active
}

func (r *Runner) check(match *habit.Match) habit.CheckResult {
	if !match.NeedsCheck {
		return habit.CheckResult{}
	}
	return r.run(match.CheckCommand(r.Plan.Places.Workspace, r.started, r.checks.baseline(match.Name)), match.Limit)
}

// decide gives the engine the result of a triggered habit's check, and logs its verdict.
func (r *Runner) decide(match *habit.Match, found habit.CheckResult) habit.Verdict {
	if errors.Is(found.Err, r.ErrEnded) {
		if slices.Contains(r.Plan.FailOn, policy.EventHabit) {
			r.Warn(fmt.Sprintf("warning: --fail-on cannot count habit %s: the run ended before its check", match.Name))
		}
		return habit.Verdict{}
	}
	r.mu.Lock()
	verdict := r.engine.Decide(match, found)
	warn := verdict.Event.Rule == habit.CheckFailed && !r.warned[match.Name]
	r.warned[match.Name] = r.warned[match.Name] || warn
	r.mu.Unlock()
	if verdict.Event.Type != "" {
		verdict.Event.Time = time.Now()
		r.Emit(verdict.Event)
	}
	if warn {
		r.Warn(fmt.Sprintf("warning: habit %s did not fire: %s", match.Name, policy.Printable(verdict.Event.Message)))
	}
	return verdict
}

func (r *Runner) settle() {
	r.mu.Lock()
	matches := r.engine.Settle()
	r.mu.Unlock()
	r.Act(matches)
}

// Close waits for the checks in the background. An executable without hooks reports no stop, so the end
// of the run counts as one, and fires the habits that need no check. The run's processes must be dead.
func (r *Runner) Close() error {
	r.mu.Lock()
	if r.settling != nil {
		r.settling.Stop()
	}
	r.mu.Unlock()
	if !r.Plan.Adapted {
		r.settle()
		r.onStop(len(r.Plan.Habits.Files) > 0)
	}
	<-r.checks.idle()
	return nil
}
