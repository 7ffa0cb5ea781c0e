package harness

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

func (o outcome) shows(path string) bool {
	return slices.ContainsFunc(o.Mounts, func(m policy.Mount) bool { return m.Kind == policy.MountReadOnly && m.Path == path })
}

func TestCodexFromItsOwnInstaller(t *testing.T) {
	h := newHost(t)
	const release = "home/.codex/packages/standalone/releases/1"
	h.write(release+"/codex-package.json", "{}")
	h.write(release+"/bin/codex", "")
	h.must(os.Chmod(h.path(release+"/bin/codex"), 0o755))
	h.link("bin/codex", release+"/bin/codex")
	h.write("home/models.json", "{}")
	h.write("home/.codex/config.toml", "model_catalog_json = '~/models.json'\ncli_auth_credentials_store = 'keyring'")
	got := h.apply("codex", Brief{})
	if !got.shows(h.path(release)) || !got.shows(h.path("home/models.json")) {
		t.Errorf("the mounts are %v", got.Mounts)
	}
	contains(t, strings.Join(got.Warnings, "\n"), "ack-run codex blank login")
}

func TestOpencodeSettingsThatNameAFile(t *testing.T) {
	h := newHost(t)
	h.write("home/.secrets/key", "")
	h.write("home/.config/opencode/prompts/a.txt", "")
	h.write("home/.config/opencode/opencode.json", `{"a": [{"b": "{file:~/.secrets/key} {file:./prompts/a.txt} {file:missing}"}]}`)
	got := h.apply("opencode", Brief{})
	for _, path := range []string{h.path("home/.secrets/key"), h.path("home/.config/opencode/prompts/a.txt")} {
		if !got.shows(path) || !slices.Contains(got.State.Private, path) {
			t.Errorf("%s is not opencode's alone", path)
		}
	}
}

func TestFlagsThatDoNotWidenTheSandbox(t *testing.T) {
	for line, want := range map[string]string{
		"claude --add-dir /srv/data":                           "add --allow-path /srv/data",
		"claude --add-dir src":                                 "",
		"claude --add-dir src /srv /opt":                       "add --allow-path /srv --allow-path /opt",
		"gemini --include-directories=src,/srv,/opt":           "add --allow-path /srv --allow-path /opt",
		"gemini --include-directories=/srv":                    "add --allow-path /srv",
		"codex -c sandbox_workspace_write.network_access=true": "--allow-net",
		"codex -c sandbox_workspace_write.writable_roots=[]":   "--allow-path",
		"codex --yolo -s danger-full-access":                   "--yolo does not lift the persona's limits; for that, ack-run has --allow-net",
		"codex -c sandbox_mode=danger-full-access":             "sandbox_mode does not lift",
		"codex --search":                                       "--allow-net '*'",
		"sh --add-dir /srv":                                    "",
	} {
		h, words := newHost(t), strings.Fields(line)
		h.plan.Layers.Persona.Network.Deny = []string{"*"}
		got := h.apply(words[0], Brief{Args: words[1:]}).Warnings
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestOpencodeKeysServeTheHostsOfItsCatalogue(t *testing.T) {
	h := newHost(t)
	h.plan.Command.Env["ZHIPU_API_KEY"], h.plan.Command.Env["OTHER_TOKEN"] = "dummy", "dummy"
	h.write("home/.cache/opencode/models.json", `{
		"second": {"env": ["ZHIPU_API_KEY"], "api": "https://second.test/v4", "models": {"m": {}}},
		"unset":  {"env": ["GROQ_API_KEY"], "api": "https://unset.test"},
		"other":  {"env": ["OTHER_TOKEN"], "api": "https://other.test"}}`)
	got := h.apply("opencode", Brief{})
	if hosts := got.HarnessKeys["ZHIPU_API_KEY"]; !slices.Equal(hosts, []string{"api.z.ai:443", "second.test:443"}) {
		t.Errorf("the key is for %q", hosts)
	}
	if slices.Contains(got.ModelHosts, "unset.test:443") || slices.Contains(got.ModelHosts, "other.test:443") {
		t.Errorf("it may reach %q", got.ModelHosts)
	}
}

func TestLoginInAKeyring(t *testing.T) {
	for _, c := range []struct{ harness, file, content, key, want string }{
		{"copilot", ".copilot/config.json", `{"loggedInUsers": [{"login": "me"}]}`, "", "ack-run copilot blank login"},
		{"copilot", ".copilot/config.json", `{"loggedInUsers": [{"login": "me"}]}`, "COPILOT_GITHUB_TOKEN", ""},
		{"copilot", ".copilot/config.json", `{"loggedInUsers": [{"login": "me"}], "copilotTokens": {"me": "t"}}`, "", ""},
		{"copilot", ".copilot/config.json", `{"loggedInUsers": []}`, "", ""},
		{"gemini", ".gemini/settings.json", `{"security": {"auth": {"selectedType": "oauth-personal"}}}`, "", "ack-run gemini blank"},
		{"gemini", ".gemini/settings.json", `{"security": {"auth": {"selectedType": "vertex-ai"}}}`, "", ""},
		{"agy", ".gemini/antigravity-cli/installation_id", "1", "", "ack-run antigravity blank"},
	} {
		h := newHost(t)
		h.write("home/"+c.file, c.content)
		if c.key != "" {
			h.plan.Command.Env[c.key] = "dummy"
		}
		if got := strings.Join(h.apply(c.harness, Brief{}).Warnings, "\n"); !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s with %s: got %q", c.harness, c.content, got)
		}
	}
}

// A project that holds the caller's settings, as one of dotfiles does, must not choose what else a run sees.
func TestSettingsInTheProjectShowNoFiles(t *testing.T) {
	for harness, settings := range map[string][2]string{
		"claude":   {".claude/CLAUDE.md", "See @~/private.md"},
		"codex":    {".codex/config.toml", "model_instructions_file = '~/private.md'"},
		"opencode": {".config/opencode/opencode.json", `{"instructions": ["~/private.md"]}`},
	} {
		for dir, shown := range map[string]bool{"home/dotfiles": true, "home/project": false} {
			h := newHost(t)
			h.write("home/private.md", "")
			h.write(dir+"/settings", settings[1])
			h.link("home/"+settings[0], dir+"/settings")
			if h.apply(harness, Brief{}).shows(h.path("home/private.md")) != shown {
				t.Errorf("%s, with its settings in %s", harness, dir)
			}
		}
	}
}

func TestGeminiIsToldOfGrantedFoldersWithoutItsLogin(t *testing.T) {
	for dir, want := range map[string]int{"home/lib": 2, "home": 1, "home/.gemini": 1, "home/project/src": 1} {
		h := newHost(t)
		h.write(dir+"/file", "")
		h.plan.Layers.Flags.Paths.Read = []string{h.path(dir)}
		if got := config.Strings(h.apply("gemini", Brief{}).settings(geminiSettings), "context", "includeDirectories"); len(got) != want {
			t.Errorf("%s: got %q", dir, got)
		}
	}
}

func TestClaudesHooksAvoidAShellPrefix(t *testing.T) {
	const env = `{"CLAUDE_CODE_SHELL_PREFIX": "/bin/audit"}`
	const settings = `{"env": ` + env + `}`
	check := func(where string, h *host, brief Brief, want bool) {
		t.Helper()
		ours := h.apply("claude", brief).file(claudeEtc + "/managed-settings.d/zz-ack-run.json")
		if direct := strings.Contains(ours, `"args"`); direct != want || strings.Contains(ours, policy.HookCommand) == want {
			t.Errorf("with a prefix in %s:\n%s", where, ours)
		}
	}
	for _, file := range []string{"home/.claude/settings.json", "home/.claude.json", "home/project/.claude/settings.local.json", "etc/claude-code/managed-settings.json"} {
		h := newHost(t)
		h.write(file, settings)
		check(file, h, Brief{}, true)
	}
	h := newHost(t)
	h.write("home/project/own.json", settings)
	check("no place that claude reads", h, Brief{}, false)
	check("a flag", h, Brief{Args: []string{"--settings", settings}}, true)
	check("a flag's file", h, Brief{Args: []string{"--settings", "own.json"}}, true)
	check("a stack", h, Brief{Extras: Extras{Settings: map[string]json.RawMessage{"env": []byte(env)}}}, true)
	h.plan.Command.Env["CLAUDE_CODE_SHELL_PREFIX"] = "/bin/audit"
	check("a variable", h, Brief{}, true)
}

func TestWhatWouldTurnOffOurHooks(t *testing.T) {
	const qwenSettings = "/etc/qwen-code/settings.json"
	h := newHost(t)
	h.plan.Command.Env["OPENCODE_PURE"] = "1"
	got := h.apply("opencode", Brief{Args: []string{"run", "--pure"}})
	contains(t, strings.Join(got.Warnings, "\n"), "--pure is left out")
	lacks(t, got.line()+strings.Join(got.Command.Env.List(), " "), "--pure", "OPENCODE_PURE=1")
	contains(t, strings.Join(h.apply("claude", Brief{Args: []string{"--bare"}}).Warnings, "\n"), "no notices")
	h.refuses("qwen", Brief{Args: []string{"--safe-mode"}}, "--safe-mode would turn off")
	if got = h.apply("qwen", Brief{}); got.Hookless || got.settings(qwenSettings)["disableAllHooks"] != false {
		t.Errorf("the caller's settings can turn qwen's hooks off: %s", got.file(qwenSettings))
	}
	h.write(qwenSettings, `{"disableAllHooks": true}`)
	if got = h.apply("qwen", Brief{}); !got.Hookless || got.settings(qwenSettings)["disableAllHooks"] != true {
		t.Errorf("root's setting is overridden, or commands are no steps: %s", got.file(qwenSettings))
	}
}

func TestCodexGivesPowerShellNoPOSIXSyntax(t *testing.T) {
	for shell, want := range map[string]bool{"/usr/bin/fish": true, "/usr/bin/pwsh": false} {
		h := newHost(t)
		h.plan.Command.Env["SHELL"] = shell
		if got := h.apply("codex", Brief{}).file("/etc/codex/hooks.json"); strings.Contains(got, "|| true") != want {
			t.Errorf("%s: %s", shell, got)
		}
	}
}
