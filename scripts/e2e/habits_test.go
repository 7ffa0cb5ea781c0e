//go:build e2e

package e2e

import (
	"testing"

	"ack-run/scripts/mock"
)

// withTests commits a project that "make test" tests.
func withTests(f *Fixture) {
	f.Write("Makefile", "test:\n\t@grep -q good app.py\n")
	f.Write("app.py", "good\n")
	f.Write("lib.py", "good\n")
	f.Shell("git config user.name u; git config user.email u@example.com; git add -A && git commit -qm project").OK()
}

func TestHabitsReachEveryModel(t *testing.T) {
	EachHarness(t, func(f *Fixture, harness string) {
		withTests(f)
		f.Write("lib.py", "the user's unsaved work\n")
		f.Write("~/.personas/p/AGENTS.md", "")
		f.Write("~/.personas/p/habits/lint.md", "---\nwhen: {changed: '*.sql'}\ncheck: '! grep -H DROP \"$@\"'\n---\nLINT {{files}}")
		f.Write("~/.personas/p/habits/finish.md", "---\nwhen: {stop: true}\ncheck: sleep 0.2; ! ls *.sql\n---\nFINISH")
		steps := []mock.Step{
			mock.Shell("echo tidy >>app.py; make test && git add app.py && git commit -qm tidy; git log --format=tip:%s -1"),
			mock.Shell("echo hasty >>app.py; git commit -qm hasty app.py >/dev/null 2>&1; git log --format=tip:%s -1; exit 3"),
			mock.Shell("git commit -qm hasty app.py; git log --format=tip:%s -1"),
			mock.Shell("echo mine >>app.py; git checkout -- app.py; echo mine >>lib.py; git checkout -- lib.py; cat lib.py"),
			mock.Shell("echo DROP >a.sql"),
		}
		agent := f.Agent(harness, []string{"p"}, steps...).
			Heard(0, "tip:tidy").
			Heard(1, "tip:tidy").Heard(1, `(?s)Habit test-before-commit: You changed \\?"app.py\\?", and no test has run.*make test.*repeat it`).
			Heard(2, "tip:hasty").
			Heard(3, "unsaved work").Heard(3, `(?s)Habit look-before-discarding: .*\| lib.py`).
			Heard(4, `(?s)Habit lint: LINT .*a.sql:DROP`)
		agent.Exit.OK()
		if result := agent.Result(0) + agent.Result(2); matches(result, "Habit") {
			f.T.Errorf("a tidy step and a repeat were told %s", result)
		}
		// "opencode run" exits before it can be prompted again.
		if harness != "opencode" && !matches(agent.Text(), `(?s)Habit finish: FINISH.*a.sql`) {
			f.T.Error("the model was let stop")
		}
		f.Run("ack-run", "report").OK().Prints(`test-before-commit \(pause\)`).Prints(`test-before-commit \(repeated\)`).Omits(`check failed|stop-repeating`)
		f.Run("ack-run", "habits", "replay").OK().Prints(`step 2  test-before-commit  pause\n`).Prints(`lint  note\n`).Omits(`step 1 |no-secrets`)
	})
}

func TestHabitOutlivesCodexYield(t *testing.T) {
	t.Parallel()
	slow := mock.Tool("exec", `"text(JSON.stringify(await tools.exec_command({cmd: 'git push -f 2>/dev/null; sleep 60', yield_time_ms: 3000})))"`)
	New(t).Agent("codex", []string{"dev"}, slow).Heard(0, "session_id").Heard(0, "Habit no-blind-force-push")
}

func TestHabitSeesAFileToolsEdit(t *testing.T) {
	t.Parallel()
	f := New(t)
	withTests(f)
	write := mock.Tool("Write", `{"file_path": "`+f.Path("new.py")+`", "content": "x"}`)
	f.Agent("claude", []string{"dev"}, write, mock.Shell("git add -A && git commit -m x")).Heard(1, `Habit test-before-commit: You changed "new.py", and`)
}
