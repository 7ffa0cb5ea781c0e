//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"ack-run/scripts/mock"
)

// Words from the example catalog's files.
const (
	pairIdentity = "You pair with one developer"
	soloIdentity = "You take whole tasks"
	workflowRule = "Reproduce a fault with a test"
	pythonRule   = "Give every public function type hints"
)

// copyCatalog puts the example catalog in the project.
func copyCatalog(f *Fixture) {
	example := os.DirFS("../../docs/examples")
	f.Check(fs.WalkDir(example, "catalog", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(example, name)
		f.Write(name, string(data))
		return err
	}))
}

// stackLine starts a stack on its own harness, headless.
func stackLine(h mock.Harness, stack string, extra ...string) []string {
	return slices.Concat([]string{"ack-run", stack, "--"}, h.Headless(extra...))
}

func requireWords(t *testing.T, text string, present, absent []string) {
	t.Helper()
	for _, words := range slices.Concat(present, absent) {
		if got := strings.Contains(text, words); got != slices.Contains(present, words) {
			t.Errorf("whether the model got %q: %t", words, got)
		}
	}
}

func TestStackOnEveryHarness(t *testing.T) {
	EachHarness(t, func(f *Fixture, harness string) {
		copyCatalog(f)
		f.Write("main.py", "print()\n")
		f.Run("ack-run", "trust", "backend").OK().Prints("PYTHONDONTWRITEBYTECODE")
		steps := []mock.Step{mock.Shell("echo bytecode:$PYTHONDONTWRITEBYTECODE")}
		if harness == "claude" {
			steps = append(steps, mock.Tool("Read", `{"file_path": "`+f.Path("main.py")+`"}`))
		}
		agent := f.Agent(harness, []string{"backend"}, steps...).Heard(0, "bytecode:1")
		first, _ := agent.Turn(0)
		requireWords(f.T, first.Text(), []string{pairIdentity, workflowRule, "bisect"}, []string{soloIdentity})
		if harness == "claude" { // which loads a rule with paths once it has read such a file
			requireWords(f.T, first.Text(), nil, []string{pythonRule})
			requireWords(f.T, agent.Text(), []string{pythonRule}, nil)
		} else {
			requireWords(f.T, first.Text(), []string{pythonRule, "applies only to files that match `**/*.py`"}, nil)
		}
	})
}

func TestTwoOmpStacksAtOnce(t *testing.T) {
	t.Parallel()
	f := New(t)
	copyCatalog(f)
	const hostFile, hostText = "~/.omp/agent/APPEND_SYSTEM.md", "The user's own words\n"
	f.Write(hostFile, hostText)
	f.Run("ack-run", "build", "claude_superpowers").OK().
		Prints(`\.claude/CLAUDE.md +from .*/identity.md$`).Prints(`\.claude/rules/workflow.md +from recipe superpowers$`)
	f.Run("ack-run", "build", "omp_superpowers").OK()
	f.AwaitFile("~/.local/state/ack-run/profiles/omp_superpowers/.claude/CLAUDE.md", soloIdentity)

	soloModel := f.Model(mock.Shell("touch solo; until [ -e pair ]; do sleep 0.1; done"), mock.Say("Done."))
	solo := f.Start(stackLine(f.Harness("omp", soloModel.URL), "omp_superpowers")...)
	f.AwaitFile("solo", "")
	pair := f.ToolCalls("omp", "claude_superpowers", "touch pair")
	solo.Wait().OK()

	requireWords(t, soloModel.Text(), []string{soloIdentity, workflowRule, "The user's own words"}, []string{pairIdentity})
	requireWords(t, pair.Text(), []string{pairIdentity, workflowRule}, []string{soloIdentity})
	if f.Read(hostFile) != hostText || f.Exists("~/.omp/agent/RULES.md") {
		t.Error("the host's omp files changed")
	}
}

func TestHistoryFollowsTheProjectUnlessPrivate(t *testing.T) {
	t.Parallel()
	f := New(t)
	copyCatalog(f)
	f.Write("catalog/stacks/other/stack.yaml", "name: other\ninstructions: You are the other one.\n")
	f.Write("catalog/stacks/apart/stack.yaml", "name: apart\nstate: {session_state: volume}\n")
	f.Run("ack-run", "build", "apart").OK().Warns("session_state: volume")

	// A model's steps are counted from the start of the conversation.
	shared := f.Model(mock.Say("Shared one."), mock.Say("Shared two."))
	f.Run(stackLine(f.Harness("claude", shared.URL), "claude_superpowers")...).OK().Prints("Shared one.")
	private := f.Model(mock.Say("Private one."), mock.Say("Private two."))
	h := f.Harness("claude", private.URL)
	f.Run(stackLine(h, "apart")...).OK().Prints("Private one.").Warns("session_state: volume")
	f.Run(stackLine(h, "apart", "--continue")...).OK().Prints("Private two.")
	f.Run(stackLine(f.Harness("claude", shared.URL), "other", "--continue")...).OK().Prints("Shared two.")

	resumed, _ := shared.Turn(1)
	requireWords(t, resumed.Text(), []string{"Shared one.", "You are the other one."}, []string{pairIdentity, "Private one."})
	requireWords(t, private.Text(), []string{"Private one."}, []string{"Shared one."})
	f.Run("grep", "-rl", "Private one", f.Path("~/.claude")).Exits(1)
}

// The harnesses have imports of their own, which must not be a way around the rule for includes.
func TestProjectsTextImportsNoLogin(t *testing.T) {
	t.Parallel()
	for harness, login := range map[string]string{"claude": "~/.claude/.credentials.json", "gemini": "~/.gemini/oauth_creds.json"} {
		t.Run(harness, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Write(login, `{"unused": "LOGIN-SECRET"}`)
			imports := "\n\n@" + login + "\n\n@" + f.Path(login) + "\n"
			f.Write(".personas/p/AGENTS.md", "PERSONA-TEXT"+imports)
			f.Write(".personas/p/rules/r.md", "RULE-TEXT"+imports)
			agent := f.Agent(harness, []string{"p"})
			requireWords(t, agent.Text(), []string{"PERSONA-TEXT", "RULE-TEXT"}, []string{"LOGIN-SECRET"})
		})
	}
}

func TestSwapReachesARealHarness(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("CLAUDE.md", "PROJECT-TEXT\n")
	f.Write(".personas/p/AGENTS.md", "PERSONA-TEXT\n")
	agent := f.Agent("claude", []string{"p", "--force-swap"}).NeverHeard("PROJECT-TEXT")
	if first, _ := agent.Turn(0); strings.Count(first.Text(), "PERSONA-TEXT") != 1 || f.Read("CLAUDE.md") != "PROJECT-TEXT\n" {
		t.Errorf("the model must get the persona once, and the file, now %q, must come back", f.Read("CLAUDE.md"))
	}
}
