//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"ack-run/scripts/mock"
)

// startIdleRun starts a run that lives until the file "done" appears.
func startIdleRun(f *Fixture, persona string) *Process {
	f.T.Helper()
	run := f.Start(Launch(persona, "echo private >/tmp/note; echo ready; until [ -e done ]; do sleep 0.1; done")...)
	run.AwaitOutput("^ready$")
	return run
}

func execIn(f *Fixture, script string) Result {
	f.T.Helper()
	return f.Run("ack-run", "exec", "--", "sh", "-c", script)
}

func TestExecRunsUnderThePolicy(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*Fixture){"sudo": func(*Fixture) {}, "service": (*Fixture).UseServiceForSudo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			setUp(f)
			f.Write("~/.ssh/id", "secret\n")
			f.Write("sub/file", "")
			run := startIdleRun(f, "dev")

			f.Setenv("LATER_TOKEN=hunter2hunter2")
			execIn(f, "cat /tmp/note; cat ~/.ssh/id; echo $LATER_TOKEN; exit 7").Exits(7).Prints("^private$").Omits("secret|hunter2")
			execIn(f, "echo x >/etc/motd").Fails().Warns(`^ack-run: .*"/etc/motd"`)
			f.Run("sudo", "ack-run", "exec", "--", "id", "-un").OK().Prints("^" + f.Name + "$")
			f.Shell("cd sub && ack-run exec -- pwd").OK().Prints("/project/sub$")
			f.Run("ack-run", "exec", "--", "no-such-program").Exits(127).Warns("no program called no-such-program")
			f.Run("ack-run", "exec", "ls").Exits(125).Warns("ack-run exec -- ls")
			f.Run("ack-run", "exec", "ls", "-l").Exits(2).Warns("ack-run exec -- ls")
			f.Run("ack-run", "exec", "--", "rm", "-rf", "/").Fails().Warns("the floor")
			execIn(f, "/run/ack-run/bin/ack-run exec -- echo nested").Fails().Omits("^nested$")

			f.Shell("echo 'echo from stdin' | ack-run exec").OK().Prints("^from stdin$")
			f.Shell("ack-run exec -- sh -c 'echo 1; echo 2 >&2; echo 3 >/dev/stdout' 2>&1").OK().Prints("^1\n2\n3$")
			f.Shell("seq 200000 | ack-run exec -- cat | wc -l").OK().Prints("^200000$")
			f.Shell("ack-run exec -- yes | head -1").OK().Prints("^y$")
			execIn(f, "setsid sh -c 'touch /tmp/left; exec sleep 1000' & until [ -e /tmp/left ]; do sleep 0.05; done; echo bye").OK().Prints("^bye$")

			execIn(f, "echo new >made").OK()
			f.Run("ack-run", "undo", "--yes").OK().Prints(`ack-run exec -- sh -c 'echo new >made'`)
			if f.Exists("made") {
				t.Error("undo left the session's file")
			}

			signalled := f.Start("ack-run", "exec", "--", "sh", "-c", `trap 'exit 9' TERM; echo waiting; sleep 1000 & wait`)
			signalled.AwaitOutput("^waiting$")
			signalled.Signal(syscall.SIGTERM)
			signalled.Wait().Exits(9)
			killed := f.Start("ack-run", "exec", "--", "sh", "-c", `trap 'echo bye >hung-up' HUP; echo waiting; sleep 1000 & wait`)
			killed.AwaitOutput("^waiting$")
			killed.Signal(syscall.SIGKILL)
			f.AwaitFile("hung-up", "bye")

			outlived := f.Start("ack-run", "exec", "--", "sh", "-c", "echo waiting; sleep 1000")
			outlived.AwaitOutput("^waiting$")
			f.Write("done", "")
			run.Wait().OK().Omits("/etc/motd")
			outlived.Wait().Exits(125).Warns("the run has ended")
			execIn(f, "true").Exits(125)
		})
	}
}

func TestExecShellHasJobsAsSteps(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Setenv("SHELL=/bin/sh")
	startIdleRun(f, "dev")
	terminal := f.Terminal()
	terminal.Type("modes=$(stty -g); ack-run exec; echo status $?; [ $modes = $(stty -g) ] && echo modes' 'restored")
	for _, line := range []string{"touch one", "touch two", "tty", "sh -c 'echo wait$0; exec sleep 100' ing"} {
		terminal.Type(line)
	}
	terminal.Await(`/dev/pts/0\n(?s:.*)waiting$`)
	terminal.Resize(100, 30)
	terminal.Press("C-c")
	terminal.Await(`\^C`)
	terminal.Type(`until [ "$(stty size)" = '30 100' ]; do sleep 0.1; done; sleep 1000 & exit 4`)
	terminal.Await("status 4\nmodes restored$")
	f.Run("ack-run", "undo", "--yes").OK().Prints("ack-run exec -- touch two")
	if !f.Exists("one") || f.Exists("two") {
		t.Error("undo did not take back exactly the last job")
	}

	// A refusal waits for the main screen, which this command never returns to.
	terminal.Type(`ack-run exec -- sh -c 'printf "\033[?1049h\\nfull screen\\n"; read line; touch /etc/motd'; echo status $?`)
	terminal.Await("^full screen$")
	terminal.Press("Enter")
	terminal.Await(`refused to (?s:.*)status 1$`)
}

// A session runs beside an open tool call of a real harness.
func TestExecHasNoRightsOfTheHarness(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/.claude/.credentials.json", `{"note":"the login"}`)
	model := f.Model(mock.Shell("touch begun; until [ -e done ]; do sleep 0.1; done"))
	run := f.Start(f.Harness("claude", model.URL).Command("sudo", "ack-run", "claude", "dev", "--")...)
	f.AwaitFile("begun", "")

	f.Run("ack-run", "exec", "--", "cat", f.Path("~/.claude/.credentials.json")).Fails().Omits("the login")
	f.Run("ack-run", "exec", "--", "curl", "-sS", "-m", "20", model.URL).Fails()
	execIn(f, "echo $ANTHROPIC_API_KEY; echo x >/etc/motd; touch mine done").Omits(mock.APIKey).Warns("/etc/motd")
	run.Wait().OK()
	if strings.Contains(model.Text(), "/etc/motd") {
		t.Error("the model was told of the person's refusal")
	}
	f.Run("ack-run", "undo", "--list", "mine").OK().Prints("ack-run exec -- sh")
}

func TestExecExplainsAServerOfTheHosts(t *testing.T) {
	t.Parallel()
	f := New(t)
	server := f.ServeLocal(http.NotFoundHandler())
	run := f.Start("sudo", "ack-run", "sh", "dev", "--", "-c", "curl -s "+server+"; touch begun; until [ -e done ]; do sleep 0.1; done")
	f.AwaitFile("begun", "")
	for range 2 {
		f.Run("ack-run", "exec", "--", "curl", "-s", server).Fails().Warns("ack-run allow localhost:")
	}
	f.Write("done", "")
	run.Wait().OK()
}

func TestExecAndAllowDoNotWaitForASuspendedRun(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		terminal.Type("sudo ack-run ./tui dev")
		terminal.Await("^size 120x40$")
		terminal.Press("C-z")
		terminal.Await(`Stopped.*\n` + promptPattern)
		execIn(f, "true").Exits(125).Warns("is suspended")
		f.Run("ack-run", "allow", "example.com").Fails().Warns("is suspended")
		f.Run("ack-run", "allow", "--save", "example.com").OK()
		terminal.Type("fg")
		terminal.Await("^back after 1a$")
		execIn(f, "true").OK()
	})
}
