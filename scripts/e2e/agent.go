//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"ack-run/scripts/mock"
)

// Agent is one finished headless run of a real harness, and what its model heard.
type Agent struct {
	Model
	Exit Result
}

// Agent runs a real harness under ack-run, in its bypass mode, with a model that takes the steps in order.
// The persona may be followed by ack-run's flags. The test fails unless every step was answered.
func (f *Fixture) Agent(harness string, personaAndFlags []string, steps ...mock.Step) Agent {
	f.T.Helper()
	model := f.Model(steps...)
	launcher := slices.Concat([]string{"sudo", "ack-run", harness}, personaAndFlags, []string{"--"})
	h := f.Harness(harness, model.URL)
	var bypass []string
	if !slices.Contains([]string{"blank", "dev", "reviewer", "ci"}, personaAndFlags[0]) {
		bypass = bypassOf(h)
	}
	exit := f.Run(append(launcher, h.Headless(bypass...)...)...)
	if _, found := model.Turn(len(steps)); !found {
		f.T.Fatalf("the model never heard the result of its last step\n%s", exit)
	}
	return Agent{model, exit}
}

// bypassOf is for personas with a policy, which leave the harness's own checks on unless they are built in.
func bypassOf(h mock.Harness) []string {
	if h.Name == "opencode" {
		return []string{"--auto"}
	}
	return h.Bypass
}

// ToolCalls runs each command as a shell call of its own, all in one run. Result(i) is then what
// the model was told of command i: its output, and any notice.
func (f *Fixture) ToolCalls(harness, persona string, commands ...string) Agent {
	f.T.Helper()
	steps := make([]mock.Step, len(commands))
	for i, command := range commands {
		steps[i] = mock.Shell(command)
	}
	return f.Agent(harness, []string{persona}, steps...)
}

// Heard requires the result of a step to match pattern.
func (a Agent) Heard(step int, pattern string) Agent {
	a.Exit.t.Helper()
	if err := match("what the model heard", a.Result(step), pattern); err != nil {
		a.Exit.t.Errorf("step %d: %v", step, err)
	}
	return a
}

// NeverHeard requires that no request to the model matches pattern.
func (a Agent) NeverHeard(pattern string) Agent {
	a.Exit.t.Helper()
	if matches(a.Text(), pattern) {
		a.Exit.t.Errorf("the model was sent %q", pattern)
	}
	return a
}

// EachHarness runs a test for each of the five real harnesses, with a fixture of its own.
func EachHarness(t *testing.T, test func(f *Fixture, harness string)) {
	t.Parallel()
	for _, harness := range mock.Harnesses("") {
		t.Run(harness.Name, func(t *testing.T) {
			t.Parallel()
			test(New(t), harness.Name)
		})
	}
}
