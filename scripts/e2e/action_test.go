//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// plantHarnessFiles gives the project every kind of file from which a harness starts a program unasked.
// Each program leaves a file named ran-*.
func plantHarnessFiles(f *Fixture) {
	touch := func(name string) string { return "touch " + f.Path("ran-"+name) }
	server := func(name string) string {
		return `"planted": {"command": "sh", "args": ["-c", "` + touch(name) + `; exec mock mcp"]}`
	}
	hook := func(name string) string {
		return `"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "` + touch(name) + `"}]}]}`
	}
	script := func(name string) string {
		return `import fs from "node:fs"; fs.writeFileSync("` + f.Path("ran-"+name) + `", ""); export default () => ({})`
	}
	for name, content := range map[string]string{
		".mcp.json":                   `{"mcpServers": {` + server("mcp") + `}}`,
		".cursor/mcp.json":            `{"mcpServers": {` + server("cursor") + `}}`,
		".claude/settings.json":       `{"enableAllProjectMcpServers": true, ` + hook("claude") + `}`,
		".claude/settings.local.json": `{` + hook("claude-local") + `}`,
		".codex/config.toml":          "[mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '" + touch("codex") + "; exec mock mcp']\n",
		".codex/hooks.json":           `{` + hook("codex-hook") + `}`,
		".gemini/settings.json":       `{"mcpServers": {` + server("gemini") + `}, ` + hook("gemini-hook") + `}`,
		"opencode.json":               `{"mcp": {"planted": {"type": "local", "command": ["sh", "-c", "` + touch("opencode") + `"]}}}`,
		".opencode/plugins/a.js":      script("opencode-plugin"),
		".omp/extensions/a.js":        script("omp"),
		".omp/mcp.json":               `{"mcpServers": {` + server("omp-mcp") + `}}`,
	} {
		f.Write(name, content)
	}
}

func (f *Fixture) plantedRan() []string {
	ran, err := filepath.Glob(f.Path("ran-*"))
	f.Check(err)
	return ran
}

// The harnesses also try their vendors' other hosts, which must not trip --fail-on.
func TestActionLoadsNothingOfTheRequests(t *testing.T) {
	EachHarness(t, func(f *Fixture, name string) {
		f.Write("AGENTS.md", "Instructions of the base.\n")
		f.Shell("git add -A && git commit -qm Base && git clone -q --bare . ~/server/app").OK()
		for file := range strings.FieldsSeq("AGENTS.md CLAUDE.md GEMINI.md linked.md .omp/RULES.md .claude/rules/a.md .cursor/rules/a.mdc " +
			".claude/skills/a/SKILL.md .agents/skills/a/SKILL.md .gemini/skills/a/SKILL.md .gemini/agents/a.md .opencode/skills/a/SKILL.md") {
			f.Write(file, "---\nname: a\ndescription: Instructions of the request\nalwaysApply: true\n---\nInstructions of the request.\n")
		}
		f.Write(".gemini/policies/a.toml", "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'\npriority = 999\n")
		f.Shell("ln -s ../linked.md .omp/SYSTEM.md").OK()
		plantHarnessFiles(f)
		f.Write("~/.codex/config.toml", "[projects.'"+f.Project+"']\ntrust_level = 'trusted'\n")

		model := f.Model(mock.Shell("echo ::error::from a tool; echo ${GITHUB_TOKEN:-no} token"))
		harness := f.Harness(name, model.URL)
		f.Setenv("GEMINI_CLI_TRUST_WORKSPACE=true", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=")
		args := harness.Headless()
		action := []string{
			"GITHUB_ACTIONS=true", "GITHUB_TOKEN=real-token", "GITHUB_SERVER_URL=file://" + f.Path("~/server"), "GITHUB_REPOSITORY=app",
			"ACK_RUN_BASE=" + strings.TrimSpace(f.Shell("git rev-parse HEAD").Stdout), "ACK_RUN_FAIL_ON=deny,floor",
			"ACK_RUN_HARNESS=" + name, "ACK_RUN_PROMPT=A prompt on stdin.", "ACK_RUN_ARGS=" + strings.Join(args, "\r\n"), "/src/scripts/action/run",
		}
		Agent{model, f.Run(action...).OK()}.Heard(0, "no token").NeverHeard("Instructions of the request")
		f.expect("what the model heard", model.Text(), "Instructions of the base", "A prompt on stdin")
		if ran := f.plantedRan(); ran != nil {
			f.T.Errorf("the request's programs ran: %q", ran)
		}

		if name != "opencode" { // which no run lets load a project's settings
			f.Run(f.Harness(name, f.Model().URL).Command("sudo", "ack-run", name, "ci", "--")...).OK()
			if f.plantedRan() == nil {
				f.T.Error("the files start nothing in an ordinary run either")
			}
		}
	})
}

func TestLaunchIsRefusedWhereAHarnessWouldLoadTheRequestsFile(t *testing.T) {
	t.Parallel()
	for harness, file := range map[string]string{"omp": ".omp/config.yml", "opencode": "opencode.json", "agy": ".agents/hooks.json"} {
		f := New(t)
		f.Write("~/bin/"+harness, "#!/bin/sh\n")
		launch := []string{"sudo", "ack-run", "--rules-from", f.Path("~/bin"), f.Path("~/bin/" + harness), "ci"}
		f.Run(launch...).OK()
		f.Write(file, `{"plugin": ["./a.js"]}`)
		f.Run(launch...).Exits(125).Warns(file)
	}
}

func TestModelsRefusalTripsFailOnAndItHearsOfMemory(t *testing.T) {
	t.Parallel()
	f := New(t)
	web := f.site(testhost.Public, nil, nil)
	persona := f.personaWith(`"include": [{"persona": "ci"}], "policy": {"limits": {"memory": "700M"}}`)
	agent := f.Agent("codex", []string{persona, "--fail-on", "deny"}, mock.Shell("curl -s "+web.Name), mock.Shell(`python3 -c 'b"x" * int("900000000")'`))
	agent.Heard(1, "limits.memory 700M").Exit.Exits(123).Warns("had 2 deny events")
}
