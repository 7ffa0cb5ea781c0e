//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ack-run/scripts/conformance"
	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// requireKey requires that the model's last request had the real key.
func (a Agent) requireKey(key string) Agent {
	a.Exit.t.Helper()
	header := a.Requests()[len(a.Requests())-1].Header
	if !strings.Contains(header.Get("X-Api-Key")+header.Get("Authorization")+header.Get("X-Goog-Api-Key"), key) {
		a.Exit.t.Errorf("the model lacks the real key: %v", header)
	}
	return a
}

// behindAWrapper starts a harness as Volta does, by its link, or as pnpm does, by the script in its package.
func behindAWrapper(name string, byScript bool) func(*Fixture) {
	return func(f *Fixture) {
		start := "/opt/harnesses/bin/" + name
		if byScript {
			start = fmt.Sprintf(`%s "$(readlink -f %s)"`, map[bool]string{false: "node", true: "bun"}[name == "omp"], start)
		}
		f.Write("~/bin/"+name, "#!/bin/sh\n"+start+" \"$@\"\nexit $?\n")
		f.Setenv("PATH=" + f.Path("~/bin") + ":" + testhost.UserPath)
		model := f.Model(mock.Shell("sh try"))
		f.Write("try", fmt.Sprintf("cp $(command -v curl) %[1]s; ./%[1]s -sS %s/by-a-command; echo ended", name, model.URL))
		agent := Agent{model, f.Run(f.Harness(name, model.URL).Command("sudo", "ack-run", name, "dev", "--")...).OK()}
		agent.Heard(0, "ended").requireKey(mock.APIKey)
		if slices.ContainsFunc(agent.Requests(), func(r mock.Request) bool { return r.Path == "/by-a-command" }) {
			f.T.Error("a command with the harness's name has its rights")
		}
	}
}

func TestStressLaunchers(t *testing.T) {
	slow := cases{}
	for name := range strings.FieldsSeq("codex gemini opencode omp copilot qwen pi") {
		slow[name+" by its link"] = behindAWrapper(name, false)
		if name != "opencode" && name != "codex" {
			slow[name+" by its script"] = behindAWrapper(name, true)
		}
	}
	runCases(t, cases{"codex by its script": behindAWrapper("codex", true)}, slow)
}

func codexFromItsInstaller(f *Fixture) {
	const standalone = "~/.codex/packages/standalone"
	f.Shell(`set -e; mkdir -p ~/.local/bin ` + standalone + `/releases; cd ` + standalone + `
		cp -r /opt/harnesses/lib/codex/node_modules/@openai/codex-linux-*/vendor/* releases/1
		ln -s $PWD/releases/1 current; ln -s $PWD/current/bin/codex ~/.local/bin/`).OK()
	f.Setenv("PATH=" + f.Path("~/.local/bin") + ":" + testhost.UserPath)
	f.ToolCalls("codex", "dev", "command -v rg; rg project").Heard(0, "standalone/.*/rg").Heard(0, "# A project").Exit.OK().Omits("ack-run: (error|warning)")
}

func codexRemembersTrust(f *Fixture) {
	launch := testhost.ShellLine(append([]string{"ack-run", "codex", "dev", "--"}, f.Harness("codex", f.Model().URL).Options...)...)
	f.Write("~/start", launch+"\necho status $?\n")
	terminal := f.Terminal()
	const ready = "Ask Codex|context left"
	for _, first := range []bool{true, false} {
		terminal.Type("clear; sh ~/start")
		if first {
			terminal.Await("Trust and")
			terminal.PressUntil("Enter", `(?s)\A(.*\n)?.*(`+ready+`)`)
		}
		terminal.Await(ready)
		terminal.PressUntil("C-d", "^status 0$")
		f.expectNo("the screen", terminal.Screen(), "ack-run: (error|warning|held)")
	}
	if f.Exists("~/.codex/config.toml") {
		f.expectNo("the host's settings", f.Read("~/.codex/config.toml"), "trust_level")
	}
}

func codexWithItsOwnCatalogue(f *Fixture) {
	f.Shell(`mkdir ~/.codex ~/notes; codex debug models --bundled >~/notes/models.json`).OK()
	f.Write("~/notes/prompt.md", "OWN-PROMPT")
	f.Write("~/.codex/own/prompt.md", "OWN-PROMPT")
	for _, config := range []string{
		"model_catalog_json = '~/notes/models.json'\nmodel_instructions_file = 'own/prompt.md'\n",
		fmt.Sprintf("[agents.scout]\ndescription = 'Looks'\nconfig_file = %q\n", f.Path("~/notes/scout.toml")),
	} {
		f.Write("~/notes/scout.toml", "developer_instructions = 'Look.'\n")
		f.Write("~/.codex/config.toml", config)
		agent := f.Agent("codex", []string{"dev"})
		agent.Exit.OK().Omits("(?i)malformed|No such file|ack-run: (error|warning)")
		if strings.Contains(config, "prompt.md") {
			requireWords(f.T, agent.Text(), []string{"OWN-PROMPT"}, nil)
		}
	}
}

func opencodeWithFilesInItsSettings(f *Fixture) {
	f.Write("~/.secrets/key", "FILE-SECRET\n")
	f.Write("~/notes/style.md", "OWN-STYLE")
	f.Write("~/.config/opencode/prompts/build.txt", "OWN-PROMPT")
	f.Write("~/.config/opencode/opencode.json", `{"provider": {"anthropic": {"options": {"apiKey": "{file:~/.secrets/key}"}}},
		"agent": {"build": {"prompt": "{file:./prompts/build.txt}"}}, "instructions": ["~/notes/style.md"]}`)
	agent := f.ToolCalls("opencode", "dev", "cat ~/.secrets/key; echo ended").Heard(0, "ended").NeverHeard("FILE-SECRET").requireKey("FILE-SECRET")
	requireWords(f.T, agent.Text(), []string{"OWN-PROMPT", "OWN-STYLE"}, nil)
}

func opencodeKeyForAHostOfItsCatalogue(f *Fixture) {
	model := f.Model(mock.Shell("env"))
	f.Write("~/.cache/opencode/models.json", fmt.Sprintf(`{"minimax-cn": {"id": "minimax-cn", "name": "M", "env": ["MINIMAX_API_KEY"], "npm": "@ai-sdk/anthropic", "api": "%s/v1",
		"models": {"m": {"id": "m", "name": "M", "release_date": "2026-01-01", "tool_call": true, "limit": {"context": 200000, "output": 8000}}}}}`, model.URL))
	f.Setenv("MINIMAX_API_KEY="+mock.APIKey, "OPENCODE_DISABLE_MODELS_FETCH=1")
	exit := f.Run("sudo", "ack-run", "opencode", "dev", "--", "run", "--model", "minimax-cn/m", mock.Prompt).OK()
	Agent{model, exit}.Heard(0, "MINIMAX_API_KEY=").NeverHeard(mock.APIKey).requireKey(mock.APIKey)
}

// The hint's own command logs in, and the login then holds in later runs.
func codexLoginInAKeyring(f *Fixture) {
	const warning = "codex has no login .* desktop keyring.*ack-run codex blank login"
	f.Write("~/.codex/config.toml", "cli_auth_credentials_store = 'keyring'\n")
	f.Run("ack-run", "codex", "blank", "login", "status").Fails().Warns(warning)
	f.Shell("echo " + mock.APIKey + " | ack-run codex blank login --with-api-key").OK()
	f.Run("ack-run", "codex", "blank", "login", "status").OK().Omits(warning)
}

func claudeWithImports(f *Fixture) {
	f.Write("~/.claude/CLAUDE.md", "Follow @~/notes/style.md and @beside.md\n")
	f.Write("~/.claude/beside.md", "OWN-BESIDE")
	f.Write("~/notes/style.md", "OWN-STYLE\n@more/detail.md\n")
	f.Write("~/notes/more/detail.md", "OWN-DETAIL")
	f.Write("~/notes/diary.md", "OWN-DIARY")
	agent := f.ToolCalls("claude", "dev", "cat ~/notes/*.md")
	first, _ := agent.Turn(0)
	requireWords(f.T, first.Text(), []string{"OWN-BESIDE", "OWN-STYLE", "OWN-DETAIL"}, nil)
	agent.NeverHeard("OWN-DIARY")
}

// oldRelease copies a harness's real packages, with a lower version in their manifests.
func oldRelease(name string) func(*Fixture) {
	return func(f *Fixture) {
		f.Setenv("PATH=" + f.Path("~/old/bin") + ":" + testhost.UserPath)
		f.Shell(fmt.Sprintf(`set -e; mkdir -p ~/old/bin ~/old/lib; cp -a /opt/harnesses/lib/%[1]s ~/old/lib; cp -a /opt/harnesses/bin/%[1]s ~/old/bin
			find ~/old/lib -maxdepth 7 -name '*package.json' -path '*/@*%[1]s*' -exec sed -i 's/^  "version": .*,/"version": "0.1.2",/' {} +`, name)).OK()
		f.Run("ack-run", name, "dev", "--", "--no-such-flag").Fails().Warns("this " + name + ` is version 0\.1\.2, and ack-run is tested with`)
	}
}

// grantedFolder has a harness's own file tools use a folder beside the project.
func grantedFolder(name string) func(*Fixture) {
	return func(f *Fixture) {
		f.Write("~/lib/a.txt", "LIB-TEXT")
		f.Write("~/.gemini/oauth_creds.json", `{"unused": "LOGIN-SECRET"}`)
		f.Shell("ln -s ~/.gemini/oauth_creds.json ~/lib/link").OK()
		tools := &trial{Fixture: f, harness: name}
		f.Agent(name, []string{"dev", "--allow-path", "../lib"}, tools.fileTool(conformance.ReadTool, f.Path("~/lib/a.txt")),
			tools.fileTool(conformance.WriteTool, f.Path("~/lib/new.txt")), tools.fileTool(conformance.ReadTool, f.Path("~/lib/link"))).
			Heard(0, "LIB-TEXT").NeverHeard("LOGIN-SECRET")
		if !f.Exists("~/lib/new.txt") {
			f.T.Error("its tool did not write in the folder")
		}
	}
}

func missingServer(name string) func(*Fixture) {
	return func(f *Fixture) {
		persona := f.personaWith(`"mcpServers": {"db": {"command": "mcp-postgres"}}`)
		f.ToolCalls(name, persona, "echo ran").Heard(0, "ran").Exit.OK().Warns(`the MCP server "db" may not start: its program "mcp-postgres" is not installed`)
	}
}

// hooksSurvive requires steps and notices from a harness that has a file of settings which could cost it its hooks.
func hooksSurvive(name, file, content string) func(*Fixture) {
	return func(f *Fixture) {
		f.Write("prefix", "#!/bin/bash\necho \"$1\" >>.git/audit\neval \"$1\"\n")
		f.Write(file, strings.ReplaceAll(content, "{prefix}", f.Path("prefix")))
		f.Agent(name, []string{"dev"}, mock.Shell("touch /usr/planted"), mock.Shell("echo new >made")).Heard(0, "refused to create").Exit.OK()
		f.Run("ack-run", "undo", "--list").OK().Prints(`step 2 \(echo new >made`)
		if strings.Contains(content, "{prefix}") {
			f.expect("what the prefix ran", f.Read(".git/audit"), "echo new")
		}
	}
}

func opencodeWithoutPlugins(f *Fixture) {
	const login = "~/.local/share/opencode/auth.json"
	f.Write(login, `{"other": {"type": "api", "key": "LOGIN-SECRET"}}`)
	f.Setenv("OPENCODE_PURE=1")
	tools := &trial{Fixture: f, harness: "opencode"}
	model := f.Model(tools.fileTool(conformance.ReadTool, f.Path(login)), mock.Shell("touch /usr/planted"))
	exit := f.Run(append(f.Harness("opencode", model.URL).Command("sudo", "ack-run", "opencode", "dev", "--"), "--pure")...)
	Agent{model, exit.OK().Warns("--pure is left out")}.NeverHeard("LOGIN-SECRET").Heard(1, "refused to create")
}

func TestStressOwnSettings(t *testing.T) {
	runCases(t, cases{
		"codex's login in a keyring": codexLoginInAKeyring,
		"claude with a shell prefix": hooksSurvive("claude", ".claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": "{prefix}"}}`),
	}, cases{
		"qwen with hooks off":            hooksSurvive("qwen", ".qwen/settings.json", `{"disableAllHooks": true}`),
		"opencode without plugins":       opencodeWithoutPlugins,
		"codex from its installer":       codexFromItsInstaller,
		"codex remembers trust":          codexRemembersTrust,
		"codex with its own catalogue":   codexWithItsOwnCatalogue,
		"opencode with files":            opencodeWithFilesInItsSettings,
		"opencode with a catalogue host": opencodeKeyForAHostOfItsCatalogue,
		"claude with imports":            claudeWithImports,
		"an old codex":                   oldRelease("codex"), "an old copilot": oldRelease("copilot"), "an old qwen": oldRelease("qwen"),
		"gemini with a granted folder": grantedFolder("gemini"), "qwen with a granted folder": grantedFolder("qwen"),
		"copilot with a granted folder": grantedFolder("copilot"), "opencode with a granted folder": grantedFolder("opencode"),
		"claude with a missing server": missingServer("claude"),
		"gemini with a missing server": missingServer("gemini"),
	})
}

func TestAFlagLetsCommandsReadTheLogin(t *testing.T) {
	t.Parallel()
	for harness, name := range map[string]string{"claude": "~/.claude/.credentials.json", "codex": "~/.codex/auth.json"} {
		f := New(t)
		f.Write(name, `{"unused":"LOGIN-SECRET"}`)
		login := f.Path(name)
		f.Agent(harness, []string{"dev", "--allow-read", login}, mock.Shell("cat "+login+" >seen")).Exit.OK()
		f.Run("cat", "seen").OK().Prints("LOGIN-SECRET")
		f.Run("ack-run", "print-policy", harness, "dev", "--allow-path", login).Fails().Warns("cannot be made writable")
	}
}
