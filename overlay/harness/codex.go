package harness

import (
	"cmp"
	"path/filepath"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

const (
	codexBypass = "--dangerously-bypass-approvals-and-sandbox"
	codexBundle = "@openai/codex-linux-$NODE_ARCH/vendor/$RUST_ARCH-unknown-linux-musl/bin/codex"
	// codexStackingLimit is in bytes. codex refuses to start past 10,000 tokens, at four bytes each.
	codexStackingLimit = 36_000
)

func codex() spec {
	return spec{
		name: "codex", Definition: codexData(), inject: injectCodex, addHooks: codexRecipeHooks,
		bridge: acpBridge{executable: "codex-acp", variable: "CODEX_PATH", bundled: codexBundle},
	}
}

func codexData() Definition {
	return Definition{
		Executables: []string{"codex"}, Behind: map[string]string{"codex.js": codexBundle},
		Flags: grammar{
			Aliases: words("-c=--config -m=--model -s=--sandbox -a=--ask-for-approval -p=--profile -C=--cd -i=--image " +
				"-o=--output-last-message --yolo=" + codexBypass),
			Switches: words(codexBypass + " --full-auto --dangerously-bypass-hook-trust --approve-for-me --search --oss --json " +
				"--no-daemon --no-alt-screen --skip-git-repo-check --ephemeral --trust --ignore-user-config --ignore-rules --last"),
			Lists: words("--image"), Keyed: words("--config"), Repeated: words("--enable --disable --add-dir"),
			Modes:       words("exec e resume fork"),
			Utilities:   words("login logout mcp plugin completion update doctor debug features archive unarchive delete help"),
			ChoosesMode: words(codexBypass + " --ask-for-approval --approve-for-me --full-auto"),
			Controlled: words(codexBypass + " --full-auto --dangerously-bypass-hook-trust --sandbox --ask-for-approval --search " +
				"--enable --remote --cloud --config:sandbox_ --config:approval_policy --config:features --config:web_search " +
				"--config:tools --config:mcp_servers --config:hooks"),
		},
		Tools: toolNames{
			// All but the first are names of features. codex reads and searches through its shell.
			Names: map[string][]string{
				"websearch": {"web_search"}, "bash": {"shell_tool"}, "task": {"multi_agent"},
				"read": {"view_image"}, "glob": {}, "grep": {}, "webfetch": {}, "notebookedit": {},
			},
			Others:     words("apps browser_use computer_use image_generation"),
			VendorSide: words("websearch"),
		},
		ProjectFiles: projectFiles{
			Files:   []string{".codex/config.toml", ".codex/hooks.json"},
			Folders: []string{".codex/hooks", ".codex/rules"},
		},
		Folder: stateFolder{
			Path: ".codex", Variable: "CODEX_HOME",
			Logins:   words("auth.json .credentials.json"),
			Settings: map[string]settingsFile{".env": {}},
			Shown:    words("*.md *.config.toml hooks.json agents prompts rules"),
			Cached:   words("skills plugins"),
			History:  words("sessions archived_sessions"),
			Kept:     words("history.jsonl session_index.jsonl"),
		},
		Model: modelAccess{
			Vendors:      keysForFirst("OPENAI_API_KEY CODEX_API_KEY", openAIHosts),
			URLVariables: words("OPENAI_BASE_URL CODEX_OSS_BASE_URL"),
			Passed:       words("CODEX_ACCESS_TOKEN"), // codex reads what is in it, so a placeholder would not do
		},
		RecipeHooks: words("PreToolUse PermissionRequest PostToolUse PreCompact PostCompact SessionStart SessionEnd " +
			"UserPromptSubmit SubagentStart SubagentStop Stop"),
		Bypass: delivery{Args: words(codexBypass)},
	}
}

func injectCodex(f folder) {
	r := f.run
	// A daemon would do the work in a process that is not the harness's.
	r.take(named("--no-daemon"))
	codexSandboxFlags(r)
	if !r.bridged {
		r.program = append(r.program, "--no-daemon")
	} else if len(r.take(named(codexBypass))) > 0 || r.brief.Bypass {
		r.env["INITIAL_AGENT_MODE"] = cmp.Or(r.env["INITIAL_AGENT_MODE"], "agent-full-access")
	}

	settings, managed := codexState(f)
	merged := codexSettings(r, settings)
	codexModel(r, merged)
	codexKeyHelper(r, settingsLayer{filepath.Join(f.host, "config.toml"), settings}, text(merged, "model_provider"), managed)
	codexInstallation(f, merged)

	replacement, addition := r.prompt()
	if replacement != "" {
		managed["model_instructions_file"] = replacement
	}
	if r.brief.ReplaceProject {
		managed["project_doc_max_bytes"] = 0
	}
	if r.brief.IgnoreProject {
		for _, dir := range r.projectDirs() {
			config.Set(managed, "untrusted", "projects", dir, "trust_level")
		}
	}
	r.assets("/etc/codex/skills", r.brief.Skills)
	codexCommands(r)
	features := table{"hooks": true}
	for _, name := range r.denied {
		features[name] = false
	}
	if delete(features, "web_search"); r.denies("web_search") {
		managed["web_search"] = "disabled"
	}
	if r.denies("multi_agent") { // newer models have these tools whatever the feature says
		managed["agents"] = table{"enabled": false}
	}
	managed["mcp_servers"] = codexServers(r, settings)
	const requirements, stacking = "/etc/codex/requirements.toml", "additional_developer_instructions"
	required := table{"features": features}
	addition = paragraphs(addition, joinRules(r.brief.Rules))
	if all := paragraphs(text(r.managed(requirements), stacking), addition); len(all) > codexStackingLimit {
		// This key has no limit, but hides the caller's value.
		managed["developer_instructions"] = paragraphs(text(merged, "developer_instructions"), addition)
	} else if all != "" {
		required[stacking] = all
	}
	r.manage(requirements, required)
	r.manage("/etc/codex/managed_config.toml", managed) // beats -c, and so the project too
	r.protectServerFile("/etc/codex/managed_config.toml")

	// codex gives a hook to the login shell if that is bash, zsh or PowerShell, and otherwise to bash or sh.
	line := r.inlineHookLine
	if filepath.Base(r.env["SHELL"]) == "pwsh" {
		line = r.hookLine
	}
	handlers := hooks("PreToolUse PostToolUse UserPromptSubmit Stop", func(event string) table { return commandHook(line(event)) })
	// codex runs no hook when it returns an unfinished command to the model, so a background hook waits for that
	// command's notices.
	watch := table{"type": "command", "command": line(watchEvent), "async": true}
	config.Merge(handlers, table{"PreToolUse": config.List(table{"matcher": "Bash", "hooks": config.List(watch)})})
	r.manage("/etc/codex/hooks.json", table{"hooks": handlers})
	r.helpers("codex", "codex-code-mode-host")
}

// codexSandboxFlags deals with flags for codex's own sandbox, which cannot start inside ours.
func codexSandboxFlags(r *run) {
	for _, arg := range r.take(func(arg argument) bool { return arg.flag == "--sandbox" || arg.key == "sandbox_mode" }) {
		if strings.Contains(arg.value(), "read-only") && !r.plan.Layers.DeniesTool(policy.ToolWrite) {
			r.refuse("use a persona that denies write and edit, such as reviewer", "codex's read-only sandbox cannot start inside a run")
		}
	}
	if len(r.take(named("--full-auto"))) > 0 { // codex has dropped the flag
		r.brief.Bypass = true
	}
}

// codexState returns the caller's settings, and those that the run must have.
func codexState(f folder) (settings, managed table) {
	r := f.run
	r.showSharedSkills()
	how := policy.Copy{Harmless: keys("model model_reasoning_effort personality service_tier"), Remembered: keys("notice tui")}
	for _, dir := range r.projectKeys() {
		how.Remembered = append(how.Remembered, []string{"projects", dir, "trust_level"})
	}
	var answers table
	if how.Memory, answers = r.memory(); len(answers) > 0 {
		r.write("/etc/codex/config.toml", config.Merge(answers, r.managed("/etc/codex/config.toml")))
	}
	return f.settings("config.toml", how), table{
		// The databases only index the conversations, and the host's also hold work queued for other sessions.
		"sqlite_home":                 f.keptFolder(),
		"sandbox_mode":                "danger-full-access",
		"check_for_update_on_startup": false,
		"cli_auth_credentials_store":  "file",
		"mcp_oauth_credentials_store": "file",
	}
}

func codexServers(r *run, settings table) table {
	r.keepCallersServers(config.Get[table](settings, "mcp_servers"))
	servers := r.serverTable(func(s Server) table {
		if s.Transport == TransportStdio { // codex gives a server hardly any of its environment
			return config.Merge(usualServer(s), table{"env_vars": []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"}})
		}
		if s.Transport == TransportSSE {
			r.refuse(`use its "http" transport`, "codex cannot reach the MCP server at %q by SSE", s.URL)
		}
		return table{"url": s.URL, "http_headers": s.Headers}
	})
	for name := range config.Get[table](settings, "mcp_servers") {
		if !r.allowsServer(name) {
			servers[name] = table{"enabled": false}
		}
	}
	return servers
}

// codexSettings merges every layer but the project's.
func codexSettings(r *run, callers table) table {
	merged := config.Merge(r.managed("/etc/codex/config.toml"), callers)
	for _, arg := range r.given("--config") {
		layer, err := config.Parse(".toml", []byte(arg.value()))
		if err != nil { // codex then takes the value for a string
			key, value, _ := strings.Cut(arg.value(), "=")
			config.Set(layer, value, strings.Split(strings.TrimSpace(key), ".")...)
		}
		config.Merge(merged, layer)
	}
	return config.Merge(merged, r.managed("/etc/codex/managed_config.toml"))
}

func codexModel(r *run, settings table) {
	r.endpoint(text(settings, "openai_base_url"), text(settings, "chatgpt_base_url"))
	providers := config.Get[table](settings, "model_providers")
	r.endpointSettings(providers, "base_url")
	for name := range providers {
		r.vendor(text(providers, name, "env_key"), "")
		for header := range config.Get[table](providers, name, "env_http_headers") {
			r.vendor(text(providers, name, "env_http_headers", header), "")
		}
	}
	chosen := text(settings, "model_provider")
	if chosen == "amazon-bedrock" {
		r.bedrock(r.env, r.env["AWS_BEARER_TOKEN_BEDROCK"] == "")
	}
	if len(r.given("--oss")) > 0 || hasWord("ollama lmstudio", chosen) {
		r.reach("http://localhost:"+cmp.Or(r.env["CODEX_OSS_PORT"], "11434"), "http://localhost:1234")
	}
}
