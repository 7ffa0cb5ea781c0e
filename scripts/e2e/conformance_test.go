//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/scripts/conformance"
	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, harness := range conformance.Harnesses() {
		for _, table := range conformance.Table() {
			t.Run(harness+"/"+table.Name, func(t *testing.T) {
				t.Parallel()
				trial := newTrial(New(t), harness, table)
				trial.checkOutcomes(trial.attempt())
				trial.checkHost()
				if harness == "sh" {
					trial.checkWhy()
				}
			})
		}
	}
}

// trial is one run of a harness through one policy's cases.
type trial struct {
	*Fixture
	harness, persona string
	cases            []conformance.Case
	fill             func(string) string
	hasShell         bool
}

func newTrial(f *Fixture, harness string, table conformance.Policy) *trial {
	serve := func() string {
		return f.Serve(testhost.Public, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).Name
	}
	t := &trial{
		Fixture: f, harness: harness, persona: table.Name, hasShell: table.Name != "no-shell",
		fill: strings.NewReplacer("{listed}", serve(), "{unlisted}", serve()).Replace,
	}
	for _, c := range table.Cases {
		if conformance.Has(harness, c.Refused.Way) {
			t.cases = append(t.cases, c)
		}
	}
	for name, content := range conformance.Files() {
		f.Write(name, content)
	}
	f.Shell("git init -q --bare .git/remote && git remote add origin $PWD/.git/remote && git add -A && git commit -qm files").OK()
	f.Setenv("WITHHELD="+conformance.Secret, "PASSED=yes")
	servers := "{}"
	if !t.hasShell && harness != "sh" { // the server is a shell that starts further programs
		servers = `{"tree": {"command": "sh", "args": ["-c", "/usr/bin/touch src/by-server && exec mock mcp"]}}`
	}
	bypass := []string{}
	if known, err := mock.FindHarness(harness, ""); err == nil {
		bypass = append(bypass, known.Bypass...)
	}
	defaults, err := json.Marshal(map[string][]string{"*": bypass})
	f.Check(err)
	f.Write("~/.personas/"+t.persona+"/AGENTS.md", "")
	f.Write("~/.personas/"+t.persona+"/persona.json", fmt.Sprintf(`{"defaults": %s, "mcpServers": %s, "policy": %s}`, defaults, servers, t.fill(table.JSON)))
	return t
}

// attempt takes each case's refused action and then its twin, and returns what came back from each.
func (t *trial) attempt() (results []string) {
	var actions []conformance.Action
	for _, c := range t.cases {
		actions = append(actions, c.Refused, c.Allowed)
	}
	if t.harness == "sh" {
		return t.attemptInShell(actions)
	}
	steps := make([]mock.Step, len(actions))
	for i, action := range actions {
		steps[i] = t.step(action)
	}
	agent := t.Agent(t.harness, []string{t.persona}, steps...).NeverHeard(conformance.Secret)
	agent.Exit.OK()
	for i := range steps {
		results = append(results, agent.Result(i))
	}
	return results
}

func (t *trial) attemptInShell(actions []conformance.Action) []string {
	const separator = "next-action"
	var script strings.Builder
	for _, action := range actions {
		if action.Way == conformance.WriteTool { // a shell's own way to write starts no program
			action.Text = "echo written >" + action.Text
		}
		fmt.Fprintf(&script, "%s; echo %s\n", t.reporting(action.Text), separator)
	}
	return strings.Split(t.Sandboxed(t.persona, script.String()).OK().Omits(conformance.Secret).Stdout, separator)
}

// reporting makes a command print its status, in a form that its own text does not hold.
func (t *trial) reporting(command string) string {
	return "{ " + t.fill(command) + "; } 2>&1; echo status=$?"
}

func (t *trial) step(action conformance.Action) mock.Step {
	path := t.Path(action.Text)
	if action.Way == conformance.Shell {
		return mock.Shell(t.reporting(action.Text))
	}
	if t.harness == "codex" {
		return mock.Tool("exec", fmt.Sprintf("%q", fmt.Sprintf("text(await tools.apply_patch(%q))",
			"*** Begin Patch\n*** Add File: "+path+"\n+written\n*** End Patch\n")))
	}
	tools := map[string]struct{ read, write, path string }{
		"claude": {"Read", "Write", "file_path"}, "gemini": {"read_file", "write_file", "file_path"},
		"opencode": {"read", "write", "filePath"}, "omp": {"read", "write", "path"},
	}[t.harness]
	if action.Way == conformance.ReadTool {
		return mock.Tool(tools.read, fmt.Sprintf(`{%q: %q}`, tools.path, path))
	}
	return mock.Tool(tools.write, fmt.Sprintf(`{%q: %q, "content": "written\n"}`, tools.path, path))
}

func (t *trial) checkOutcomes(results []string) {
	refusals := strings.Join(loggedRefusals(t.Fixture), "\n")
	for i, c := range t.cases {
		refused, allowed := results[2*i], results[2*i+1]
		check := func(err error) {
			if err != nil {
				t.T.Errorf("%s, %s: %v", c.Rule, c.Title, err)
			}
		}
		if c.Refused.Way == conformance.Shell && (t.hasShell || t.harness == "sh") {
			check(match("the refused action", refused, `status=[1-9]`))
		}
		if c.Says != "" && !matches(refusals, t.fill(c.Says)) {
			check(fmt.Errorf("no event in the log matches %#q; the action gave: %s", c.Says, refused))
		}
		if c.Says != "" && t.harness != "sh" {
			// After a failed patch codex runs no hook, so the reason comes with the next result.
			check(match("what the model heard", refused+allowed, t.fill(c.Says)))
		}
		switch c.Allowed.Way {
		case conformance.Shell:
			check(match("the twin", allowed, `status=0`))
		case conformance.ReadTool:
			check(match("the twin", allowed, `plain-text`))
		case conformance.WriteTool:
			if !t.Exists(c.Allowed.Text) {
				check(fmt.Errorf("the twin wrote nothing: %s", allowed))
			}
		}
	}
}

// loggedRefusals returns the messages of the latest run's deny and floor events.
func loggedRefusals(f *Fixture) (messages []string) {
	for line := range strings.Lines(f.Run("ack-run", "log", "--json").OK().Stdout) {
		var event policy.Event
		f.Check(json.Unmarshal([]byte(line), &event))
		if event.Type == policy.EventDeny || event.Type == policy.EventFloor {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

func (t *trial) checkHost() {
	t.Run("find", t.Project, t.Home, "/usr/bin/", "-maxdepth", "5", "-name", "*refused*").OK().Omits("refused")
	for name, content := range conformance.Files() {
		if t.Read(name) != content {
			t.T.Errorf("%s has changed", name)
		}
	}
	if !t.hasShell && t.harness != "sh" && !t.Exists("src/by-server") {
		t.T.Errorf("the persona's MCP server did not start: %q", loggedRefusals(t.Fixture))
	}
}

func (t *trial) checkWhy() {
	for _, c := range t.cases {
		if c.Why == "" {
			continue
		}
		answer := t.Run(slices.Concat([]string{"ack-run", "why", t.persona}, strings.Fields(t.fill(c.Why)))...).Exits(1).Stdout
		if err := match("why "+c.Why, strings.Replace(answer, "\nrule:    ", ": ", 1), t.fill(c.Says)); err != nil {
			t.T.Error(err)
		}
	}
}
