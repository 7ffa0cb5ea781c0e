package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"ack-run/overlay/harness/config"
	"ack-run/overlay/harness/recipehook"
	"ack-run/policy"
)

const claudeEtc = "/etc/claude-code"

func claude() spec {
	return spec{
		name: "claude", Definition: claudeData(), inject: injectClaude, addHooks: claudeRecipeHooks,
		bridge: acpBridge{
			executable: "claude-agent-acp", variable: "CLAUDE_CODE_EXECUTABLE", oursLast: true,
			bundled: "@anthropic-ai/claude-agent-sdk-linux-$NODE_ARCH/claude",
		},
	}
}

func claudeData() Definition {
	return Definition{
		Executables: []string{"claude", "claude-code"}, InstructionFile: "CLAUDE.md",
		Flags: grammar{
			Aliases: words("--allowed-tools=--allowedTools --disallowed-tools=--disallowedTools -p=--print -c=--continue " +
				"-r=--resume -n=--name -w=--worktree -d=--debug"),
			Switches: words("--print --continue --verbose --bare --safe-mode --brief --chrome --no-chrome --ide --fork-session " +
				"--dangerously-skip-permissions --allow-dangerously-skip-permissions --strict-mcp-config " +
				"--no-session-persistence --include-partial-messages --disable-slash-commands"),
			Lists:       words("--allowedTools --disallowedTools --tools --add-dir --mcp-config --betas --file"),
			Repeated:    words("--mcp-config --plugin-dir"),
			Utilities:   words("auth auto-mode doctor mcp plugin plugins setup-token install update"),
			ChoosesMode: words("--permission-mode --dangerously-skip-permissions"),
			Controlled: words("--permission-mode --dangerously-skip-permissions --allow-dangerously-skip-permissions --tools " +
				"--allowedTools --disallowedTools --settings --setting-sources --mcp-config --plugin-dir --plugin-url " +
				"--agents --bare --safe-mode"),
		},
		Tools: toolNames{
			Names: map[string][]string{
				"bash": {"Bash", "Monitor"}, "read": {"Read"}, "write": {"Write"}, "edit": {"Edit"}, "glob": {"Glob"}, "grep": {"Grep"},
				"webfetch": {"WebFetch"}, "websearch": {"WebSearch"}, "task": {"Agent", "Task"}, "notebookedit": {"NotebookEdit"},
				"todowrite": {"TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"}, "askuserquestion": {"AskUserQuestion"},
			},
			VendorSide: words("websearch"), byName: true,
		},
		ProjectFiles: projectFiles{
			Files:        []string{".claude/settings.json", ".claude/settings.local.json"},
			Folders:      []string{".claude/hooks"},
			HarmlessKeys: []string{"model", "outputStyle"},
		},
		Folder: stateFolder{
			Path: ".claude", Variable: "CLAUDE_CONFIG_DIR", // which brings .claude.json into the folder too
			Logins: words(".credentials.json"),
			Settings: map[string]settingsFile{"settings.json": {
				Harmless: words("model theme effortLevel alwaysThinkingEnabled editorMode language verbose spinnerTipsEnabled autoCompactEnabled"),
			}},
			Shown:  words("*.md *.sh *.py *.js *.mjs *.cjs *.ts keybindings.json agents bin commands hooks output-styles rules scripts skills themes workflows"),
			Cached: words("plugins"),
			Kept:   words("file-history/ plans/ tasks/ history.jsonl"),
		},
		Model: modelAccess{
			Vendors: keysForFirst("ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_FOUNDRY_API_KEY CLAUDE_CODE_OAUTH_TOKEN", anthropicHosts),
			Passed:  words("ANTHROPIC_CUSTOM_HEADERS CLAUDE_CODE_CLIENT_KEY* CLAUDE_CODE_SKIP_*_AUTH"),
		},
		RecipeHooks:   recipehook.Events(),
		Always:        delivery{Args: words("--system-prompt-snapshot=off")}, // or a resumed conversation keeps its first persona
		Bypass:        delivery{Args: words("--permission-mode=bypassPermissions")},
		IgnoreProject: delivery{Args: words("--setting-sources=user")},
	}
}

func injectClaude(f folder) {
	r := f.run
	global := claudeState(f)
	rootSettings, flag := claudeRootSettings(r), claudeFlagSettings(r)
	callers := settingsLayer{filepath.Join(f.host, "settings.json"), r.settingsFiles["settings.json"]}
	claudeModel(r, callers.table, flag.table, rootSettings)
	keyHelper := claudeKeyHelper(r, callers, flag, rootSettings)
	claudeImports(f)
	claudeInstructions(r)
	claudeServers(r)
	r.showNamed("--settings --mcp-config --plugin-dir --system-prompt-file")
	if r.bridged && len(r.take(named("--dangerously-skip-permissions"))) > 0 {
		r.brief.Bypass = true
	}
	if r.brief.IgnoreProject {
		r.take(named("--setting-sources"))
	}
	if r.allowed != nil {
		r.flag("--tools="+strings.Join(r.allowed, ","), "--allowedTools="+strings.Join(r.allowed, ","))
	}
	if len(r.denied) > 0 {
		r.flag("--disallowedTools=" + strings.Join(r.denied, ","))
	}
	if os.Getuid() == 0 {
		r.env["IS_SANDBOX"] = "1" // or it refuses bypass mode
	}
	if len(r.given("--bare")) > 0 { // it runs the hooks, and discards what they say
		r.warn("with --bare, claude passes no notices or habits on to the model")
	}
	hook := r.inlineHook
	if claudeHasShellPrefix(r, callers.table, flag.table, rootSettings, global) {
		hook = directHook
	}
	// A file among the drop-ins leaves root's own as they are, and beats the project's and the user's.
	settings := r.write(claudeEtc+"/managed-settings.d/zz-ack-run.json",
		config.Merge(config.Merge(claudeSettings(r, rootSettings, hook), keyHelper), table{"env": claudeProxy(r, callers.table, flag.table, rootSettings)}))
	// The flag is for when an organisation's server replaces the managed files. claude refuses it beside the bridge's settings.
	if len(r.given("--settings")) == 0 && !r.bridged {
		r.flag("--settings=" + settings)
	}
}

// claudeHasShellPrefix reports whether claude may hand each shell line to a program of the user's, as it then
// does with a hook's line too. The supervisor could not tell such a hook from a command of the model's.
func claudeHasShellPrefix(r *run, layers ...table) bool {
	const name = "CLAUDE_CODE_SHELL_PREFIX"
	files := r.inProject(r.ProjectFiles.Files...)
	for _, arg := range r.given("--settings") {
		files = append(files, from(r.plan.Command.Dir, arg.value()))
	}
	for _, path := range files {
		data, _ := config.Read(path) // claude reports a file that it cannot read
		layers = append(layers, parseLeniently("", data))
	}
	layers = append(layers, table{"env": parseLeniently("", r.brief.Settings["env"])})
	return r.env[name] != "" || slices.ContainsFunc(layers, func(layer table) bool { return text(layer, "env", name) != "" })
}

// directHook is a hook that claude starts with no shell, and so with no prefix. It costs a start of ack-run.
func directHook(event string) table {
	command := strings.Fields(policy.HookCommand + " " + event)
	return config.Merge(commandHook(command[0]), table{"args": command[1:]})
}

func claudeSettings(r *run, rootSettings table, hook func(event string) table) table {
	deny := r.Tools.ruledOut(r.plan.Layers.Root.Tools) // no flag may lift these
	if r.bridged {                                     // the bridge's own --tools would add to ours
		deny = slices.Clone(r.denied)
	}
	if !r.networkIsOpen() && r.denies("WebSearch") {
		deny = append(deny, "WebSearch")
	}
	for _, path := range r.plan.State.Private {
		if !slices.Contains(r.plan.Layers.Flags.Paths.Read, policy.EscapePath(path)) {
			deny = append(deny, "Read(/"+path+")")
		}
		deny = append(deny, "Edit(/"+path+")")
	}
	settings := table{
		"hooks":           hooks("PreToolUse PostToolBatch UserPromptSubmit Stop", hook),
		"disableAllHooks": false,
		"permissions":     table{"deny": deny},
		"sandbox":         table{"enabled": false},
		// A project's own "env" could otherwise switch the hooks and the rules off.
		"env": table{
			"DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0",
			"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "0",
		},
		"skipDangerousModePermissionPrompt": true,
	}
	if r.bridged && r.brief.Bypass { // the editor then shows the mode, and the user can change it there
		config.Set(settings, "bypassPermissions", "permissions", "defaultMode")
	}
	if config.Get[bool](rootSettings, "disableAllHooks") {
		settings["allowManagedHooksOnly"] = true
	}
	if r.brief.ReplaceProject {
		var excludes []string
		for _, dir := range r.projectDirs() {
			excludes = append(excludes, escapeGlob(dir)+"/{CLAUDE.md,AGENTS.md,.claude/CLAUDE.md}")
		}
		settings["claudeMdExcludes"] = excludes
	}
	allowed, denied := r.serverRules()
	settings["deniedMcpServers"] = claudeServerNames(denied)
	if allowed != nil && rootSettings["allowedMcpServers"] == nil { // the lists would add up
		settings["allowedMcpServers"] = claudeServerNames(allowed)
	}
	return settings
}

func claudeServerNames(names []string) []table {
	entries := []table{}
	for _, name := range names {
		entries = append(entries, table{"serverName": name})
	}
	return entries
}

// escapeGlob uses brackets, since claude turns backslashes into slashes.
func escapeGlob(path string) string {
	return strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]", "{", "[{]", "}", "[}]", "(", "[(]", ")", "[)]").Replace(path)
}

func claudeInstructions(r *run) {
	replacement, addition := r.prompt()
	if replacement != "" && len(r.given("--system-prompt --system-prompt-file")) == 0 {
		r.flag("--system-prompt-file=" + replacement)
	}
	// claude takes only one appended system prompt, so the caller's is joined with the persona's.
	callers := ""
	for _, arg := range r.take(named("--append-system-prompt")) {
		callers = arg.value()
	}
	for _, arg := range r.take(named("--append-system-prompt-file")) {
		callers = r.namedText(arg)
	}
	if addition = paragraphs(addition, callers); addition != "" {
		r.flag("--append-system-prompt-file=" + r.file(ownDir+"/instructions.md", addition))
	}
	for _, rule := range r.brief.Rules {
		r.assets(claudeEtc+"/.claude/rules/ack-run", []Asset{{Path: rule.fileName(), Data: []byte(rule.WithFrontMatter())}})
	}
	r.assets(claudeEtc+"/.claude/skills", r.brief.Skills)
	r.assets(claudeEtc+"/.claude/commands", r.brief.Commands)
}

func claudeServers(r *run) {
	if len(r.servers) == 0 {
		return
	}
	if exists(r.etc + "/claude-code/managed-mcp.json") {
		r.refuse("launch with --no-mcp, or ask root to list them there",
			"%s/managed-mcp.json allows no other MCP servers, and the persona has some", claudeEtc)
	}
	path := r.write(ownDir+"/mcp.json", table{"mcpServers": r.serverTable(usualServer)})
	r.protectServerFile(path)
	r.flag("--mcp-config=" + path)
}

// claudeState returns the content of .claude.json.
func claudeState(f folder) table {
	r := f.run
	globalConfig := f.onHost(".claude.json")
	if !f.moved {
		globalConfig = r.real(r.home(".claude.json"))
	}
	r.private(f.inside("backups"))

	// Conversations are filed under the current folder, and memories under the repository.
	for _, dir := range r.projectKeys() {
		f.history("projects/" + claudeSlug(dir))
	}
	r.plan.State.Additions = append(r.plan.State.Additions, policy.Additions{ // its worktrees get folders of their own
		Dir: f.inside("projects"), Host: filepath.Join(r.historyRoot(f.host), "projects"),
		Names: []string{claudeSlug(r.plan.Places.Workspace+"/.claude/worktrees/") + "*"}, Harmless: true,
	})
	return claudeGlobalConfig(f, globalConfig)
}

// claudeGlobalConfig copies .claude.json, which mixes the account, MCP servers, trust and statistics.
func claudeGlobalConfig(f folder, host string) table {
	const name, approvals = ".claude.json", "customApiKeyResponses"
	how := policy.Copy{
		Host: host, Held: keys("mcpServers"), Remembered: keys(approvals),
		Harmless: keys("oauthAccount primaryApiKey userID hasCompletedOnboarding lastOnboardingVersion lastReleaseNotesSeen theme editorMode"),
	}
	for _, dir := range f.projectKeys() {
		how.Held = append(how.Held, []string{"projects", dir, "mcpServers"})
		for key := range strings.FieldsSeq("hasTrustDialogAccepted hasCompletedProjectOnboarding " +
			"hasClaudeMdExternalIncludesApproved hasClaudeMdExternalIncludesWarningShown") {
			how.Remembered = append(how.Remembered, []string{"projects", dir, key})
		}
	}
	var answers table
	how.Memory, answers = f.memory()
	global := f.settings(name, how)
	f.keepCallersServers(config.Get[table](global, "mcpServers"))
	for _, dir := range f.projectKeys() {
		f.keepCallersServers(config.Get[table](global, "projects", dir, "mcpServers"))
	}

	// claude asks once whether to use a key, and knows it again by its end. In a run it sees the placeholder.
	end := func(key string) string { return key[max(0, len(key)-20):] }
	key := f.env["ANTHROPIC_API_KEY"]
	for _, verdict := range []string{"approved", "rejected"} {
		if slices.Contains(config.Strings(global, approvals, verdict), end(key)) {
			config.Set(answers, config.List(end(policy.Placeholder("ANTHROPIC_API_KEY", key))), approvals, verdict)
			config.Set(global, config.List[string](), approvals, verdict)
		}
	}
	if len(answers) > 0 {
		f.replace(name, []byte(f.format(name, config.Merge(global, answers))))
	}
	return global
}

// claudeSlug is claude's name for the folder of a project's conversations.
func claudeSlug(dir string) string {
	const longest = 200
	var hash int32
	var slug []byte
	for _, unit := range utf16.Encode([]rune(dir)) {
		hash = hash*31 + int32(unit)
		if !policy.IsAlphanumeric(rune(unit)) {
			unit = '-'
		}
		slug = append(slug, byte(unit))
	}
	if len(slug) <= longest {
		return string(slug)
	}
	return string(slug[:longest]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}

// claudeModel lets the harness reach its model's hosts. The "env" of the settings beats the environment.
func claudeModel(r *run, settings ...table) {
	env := policy.ParseEnv(r.env.List())
	for _, layer := range settings {
		for name := range config.Get[table](layer, "env") {
			env[name] = cmp.Or(text(layer, "env", name), env[name])
		}
	}
	if !isOn(env["CLAUDE_CODE_USE_BEDROCK"]) && env["CLAUDE_CODE_CLIENT_CERT"] == "" { // a signature or a client certificate would not survive the proxy
		r.customHeaders("ANTHROPIC_CUSTOM_HEADERS", anthropicHosts)
	}
	r.endpointVariables(env, "ANTHROPIC_BASE_URL ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_VERTEX_BASE_URL ANTHROPIC_FOUNDRY_BASE_URL")
	r.showLogin(env["CLAUDE_CODE_CLIENT_CERT"], env["CLAUDE_CODE_CLIENT_KEY"])
	if isOn(env["CLAUDE_CODE_USE_BEDROCK"]) {
		r.bedrock(env, env["AWS_BEARER_TOKEN_BEDROCK"] == "")
	}
	if isOn(env["CLAUDE_CODE_USE_VERTEX"]) {
		r.vertex(env, cmp.Or(env["CLOUD_ML_REGION"], "us-east5"))
	}
	if resource := env["ANTHROPIC_FOUNDRY_RESOURCE"]; resource != "" {
		r.endpoint(resource + ".services.ai.azure.com")
	}
}
