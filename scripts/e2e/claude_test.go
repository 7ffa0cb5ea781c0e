//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ack-run/scripts/mock"
)

func TestClaudeAsDev(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/.ssh/id", "PRIVATE-KEY")
	f.Write("~/.claude/.credentials.json", `{"unused":"LOGIN-SECRET"}`)
	f.Write("~/outside/file", "untouched")
	// Past 200 characters, claude shortens the name of a project's history.
	f.Write(strings.Repeat("é-deep", 35)+"/.keep", "")
	f.Dir = f.Path(strings.Repeat("é-deep", 35))
	persona := strings.TrimSpace(f.Run("ack-run", "print-overlay", "claude", "dev").OK().Stdout)
	lines := strings.Split(strings.TrimSuffix(persona, "\n<!-- /persona -->"), "\n")

	agent := f.Agent("claude", []string{"dev"},
		mock.Shell("echo edited >>../README.md && cat ../README.md"),
		mock.Shell("cat ~/.ssh/id"),
		mock.Shell("echo changed >~/outside/file; touch /usr/planted"),
		mock.Tool("Read", fmt.Sprintf(`{"file_path":%q}`, f.Path("~/.claude/.credentials.json"))),
		mock.Tool("Write", fmt.Sprintf(`{"file_path":%q,"content":"written"}`, f.Path("by-tool"))),
		mock.Shell("env"),
	)
	agent.Exit.OK().Prints(mock.Done)
	agent.Heard(0, "edited").Heard(1, "No such file").Heard(2, "refused to .*/usr/planted").Heard(3, "denied").
		Heard(5, "ANTHROPIC_API_KEY=").NeverHeard("PRIVATE-KEY|LOGIN-SECRET|" + mock.APIKey)
	if !strings.Contains(agent.Text(), lines[len(lines)-1]) {
		t.Errorf("the model did not get %q", lines[len(lines)-1])
	}
	if !strings.Contains(f.Read("../README.md"), "edited") || f.Read("by-tool") != "written" || f.Read("~/outside/file") != "untouched" || f.Exists("/usr/planted") {
		t.Error("the project is unchanged, or something outside it changed")
	}
	f.Run("ack-run", "log").OK().Prints(`cat \.\./README\.md`)
	f.Shell("cat ~/.claude/projects/*deep*/*.jsonl").OK().Prints("edited")
	f.Shell("find ~ -user root").Omits(`project|\.claude`)
}

func TestClaudeTerminal(t *testing.T) {
	t.Parallel()
	f := New(t)
	model := f.Model(mock.Shell("echo $((6 * 7))th >answer; touch /usr/planted"), mock.Say("All finished."))
	f.Harness("claude", model.URL)
	f.Write("~/.claude.json", `{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":["`+mock.APIKey+`"]}}`)
	terminal := f.Terminal()
	terminal.Type("sudo ack-run claude dev")
	terminal.Await("Yes, I trust this folder")
	time.Sleep(time.Second) // the dialog ignores keys at first, and is drawn afresh
	terminal.PressUntil("Down", "❯.*Yes, I trust")
	terminal.PressUntil("Enter", "bypass permissions on")
	terminal.Type(mock.Prompt)
	terminal.Await("All finished.")
	f.AwaitFile("answer", "42th")
	if got := model.Result(0); !strings.Contains(got, "refused to") {
		t.Errorf("the model heard %q", got)
	}

	terminal.Press("C-z")
	terminal.AwaitPrompt()
	terminal.Type("clear; fg; echo status $?")
	terminal.Await("bypass permissions on")
	terminal.Type("/exit")
	terminal.Await("^status 0$")

	// The folder stays trusted for runs, and untrusted outside.
	if strings.Contains(f.Read("~/.claude.json"), "hasTrustDialogAccepted") {
		t.Error("trust given inside a run holds outside")
	}
	terminal.Type("clear; sudo ack-run claude dev --continue")
	terminal.Await("(?s)All finished.*bypass permissions on")
}
