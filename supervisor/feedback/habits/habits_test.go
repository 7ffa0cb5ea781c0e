package habits

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ack-run/overlay/habitfiles"
	"ack-run/policy"
)

const stopHabit = `---
description: Stopping with a failing build
mode: block
when: {stop: true}
check: make
---
Fix the build.
`

var errEnded = errors.New("the run has ended")

// outcome is what a Runner has told the model and the user.
type outcome struct {
	mu           sync.Mutex
	told, warned []string
	checks       int
}

func newRunner(t *testing.T, status int, failure error) (*Runner, *outcome) {
	got := &outcome{}
	add := func(to *[]string) func(string) {
		return func(text string) {
			got.mu.Lock()
			defer got.mu.Unlock()
			*to = append(*to, text)
		}
	}
	return New(Config{
		Plan: &policy.Plan{
			Adapted: true, Places: policy.Places{Home: "/home/a", Workspace: "/home/a/app", State: t.TempDir()},
			Habits: policy.HabitSources{Files: []policy.HabitFile{{Name: "build", Path: "build.md", Data: []byte(stopHabit)}}},
		},
		RunInside: func(command policy.Command, _ time.Duration) (int, string, error) {
			if !slices.Contains(command.Args, "make") { // the baseline of a built-in habit
				return 0, "", nil
			}
			got.mu.Lock()
			defer got.mu.Unlock()
			got.checks++
			return status, "", failure
		},
		ErrEnded: errEnded, Emit: func(policy.Event) {}, Tell: add(&got.told), Warn: add(&got.warned),
	}), got
}

func TestAStopWaitsForItsCheck(t *testing.T) {
	for _, c := range []struct {
		name         string
		status       int
		failure      error
		told, warned int // after two stops
	}{
		{name: "it passes"},
		{name: "it fails", status: 1, told: 2},
		{name: "it cannot run", failure: errors.New("no shell"), warned: 1},
		{name: "the run ends first", failure: errEnded},
	} {
		runner, got := newRunner(t, c.status, c.failure)
		runner.AtMoment(policy.MomentStop)
		runner.AtMoment(policy.MomentStop)
		if got.checks != 2 || strings.Count(strings.Join(got.told, ""), "Fix the build.") != c.told || len(got.warned) != c.warned {
			t.Errorf("%s: %d checks, told %q, warned %q", c.name, got.checks, got.told, got.warned)
		}
	}
}

func TestFailOnWarnsOfACheckThatCameTooLate(t *testing.T) {
	runner, got := newRunner(t, 0, errEnded)
	runner.Plan.FailOn = policy.FailOn{policy.EventHabit}
	if runner.AtMoment(policy.MomentStop); len(got.warned) != 1 || !strings.Contains(got.warned[0], "cannot count habit build") {
		t.Errorf("warned %q", got.warned)
	}
}

func TestASnoozedHabitRunsNoCheck(t *testing.T) {
	runner, got := newRunner(t, 1, nil)
	if err := habitfiles.SnoozesOf(runner.Plan.Places).Set("build", time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	if runner.AtMoment(policy.MomentStop); got.checks > 0 || len(got.told) > 0 {
		t.Errorf("%d checks, told %q", got.checks, got.told)
	}
}
