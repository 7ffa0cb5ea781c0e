package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

const geminiSettings = "/etc/gemini-cli/settings.json"

func gemini() spec {
	return spec{
		name: "gemini", Definition: geminiData(), openFolder: geminiFolder, inject: injectGemini, addHooks: geminiRecipeHooks,
		serversByShell: true, // it drops a server of the system's settings whose program is not root's
	}
}

func geminiData() Definition {
	return Definition{
		Executables: []string{"gemini"}, InstructionFile: "GEMINI.md",
		Flags: grammar{
			Aliases: words("-m=--model -p=--prompt -i=--prompt-interactive -y=--yolo -s=--sandbox -d=--debug -r=--resume " +
				"-e=--extensions -o=--output-format -w=--worktree"),
			Switches:    words("--yolo --sandbox --debug --skip-trust --screen-reader --raw-output --acp --experimental-acp"),
			Lists:       words("--allowed-tools --allowed-mcp-server-names --extensions --include-directories --policy --admin-policy"),
			Utilities:   words("mcp extensions extension skills skill hooks hook models"),
			ChoosesMode: words("--yolo --approval-mode"),
			Removed:     words("--sandbox"),
			Controlled:  words("--yolo --approval-mode --allowed-tools --allowed-mcp-server-names --policy --admin-policy --sandbox"),
		},
		Tools: toolNames{
			Names: map[string][]string{
				"bash": {"run_shell_command"}, "read": {"read_file", "read_many_files"}, "write": {"write_file"}, "edit": {"replace"},
				"glob": {"glob", "list_directory"}, "grep": {"grep_search"}, "webfetch": {"web_fetch"}, "websearch": {"google_web_search"},
				"task": {"invoke_agent"}, "todowrite": {"write_todos"}, "askuserquestion": {"ask_user"}, "notebookedit": {},
			},
			Others:     words("activate_skill get_internal_docs enter_plan_mode exit_plan_mode"),
			VendorSide: words("websearch webfetch"), MCP: "mcp_{server}_{tool}", byName: true,
		},
		ProjectFiles: projectFiles{
			Files:        []string{".gemini/settings.json", ".gemini/.env"},
			Folders:      []string{".gemini/hooks", ".gemini/extensions"},
			HarmlessKeys: []string{"model", "ui"},
		},
		Folder: stateFolder{
			Logins: words("oauth_creds.json google_accounts.json gemini-credentials.json mcp-oauth-tokens.json"),
			Settings: map[string]settingsFile{
				"settings.json": {Harmless: words("security.auth.selectedType ui.theme model.name general.vimMode"), Servers: "mcpServers"},
				".env":          {},
			},
			Shown:   words("*.md *.sh *.py *.js keybindings.json agents commands extensions hooks policies skills"),
			Scratch: words("installation_id trusted_hooks.json"),
		},
		Model:       modelAccess{Vendors: keysForFirst("GEMINI_API_KEY GOOGLE_API_KEY", googleHosts), Passed: words("GEMINI_API_KEY_AUTH_MECHANISM")},
		Commands:    commandFolder{Folder: "commands", Format: commandsAsGemini},
		RecipeHooks: words("PreToolUse PostToolUse PreCompact SessionStart SessionEnd UserPromptSubmit Stop"),
		// The first variable keeps the model's client in the process that the run starts.
		Always:        delivery{Env: map[string]string{"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_SANDBOX": "false"}},
		Bypass:        delivery{Args: words("--approval-mode=yolo")},
		IgnoreProject: delivery{Block: words(".gemini .agents")},
	}
}

// geminiFolder follows a variable that names the folder's parent.
func geminiFolder(r *run) folder {
	f := r.folder(filepath.Join(r.place("GEMINI_CLI_HOME", ""), ".gemini"))
	if r.env["GEMINI_CLI_HOME"] != "" {
		r.env["GEMINI_CLI_HOME"] = filepath.Dir(f.path)
	}
	return f
}

func injectGemini(f folder) {
	r := f.run
	geminiState(f)
	trusted := geminiTrusts(f) && !r.brief.IgnoreProject
	geminiModel(r, r.settingsFiles["settings.json"], f.read(f.onHost(".env")))
	folders := append([]string{textDir}, geminiGrantedFolders(f)...) // once all logins are known
	geminiProject(f, trusted, folders)
	if kind := text(r.settingsFiles["settings.json"], "security", "auth", "selectedType"); kind == "oauth-personal" || kind == "gemini-api-key" {
		f.warnOfKeyring("", "oauth_creds.json", "gemini-credentials.json", ".env")
	}

	// A project could switch off a hook whose name it knew.
	name := "ack-run-" + rand.Text()
	ours := table{
		"hooks": hooks("BeforeTool AfterTool BeforeAgent AfterAgent", func(event string) table {
			return table{"type": "command", "name": name, "command": r.hookLine(event), "timeout": hookSeconds * 1000}
		}),
		"hooksConfig": table{"enabled": true, "notifications": false},
		"general":     table{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"security":    table{"toolSandboxing": false},
		"context":     geminiInstructions(r, folders),
		"tools":       table{"sandbox": false},
		"mcpServers":  r.serverTable(usualServer),
	}
	r.plan.Command.ForceTerminal = isOn(r.env["AGENT_PERSONA_GEMINI_FORCE_TTY"])
	if !trusted {
		ours["advanced"] = table{"ignoreLocalEnv": true}
	}
	if isOn(r.env["AGENT_PERSONA_GEMINI_DISABLE_IDE"]) {
		ours["ide"] = table{"enabled": false}
	}
	allowed, denied := r.serverRules()
	ours["mcp"] = table{"excluded": config.List(denied...)}
	system := config.Merge(geminiSystemSettings(r), ours)
	if allowed != nil {
		if roots := config.Strings(system, "mcp", "allowed"); roots != nil {
			allowed = slices.DeleteFunc(allowed, func(name string) bool { return !slices.Contains(roots, name) })
		}
		config.Set(system, append(allowed, name), "mcp", "allowed") // an empty list would allow all
	}
	r.protectServerFile(r.write(geminiSettings, system))
	var rules []table
	if len(r.denied) > 0 {
		rules = append(rules, table{"toolName": r.denied, "decision": "deny", "priority": 999})
	}
	if len(r.allowed) > 0 { // or a headless gemini would leave out those that need an approval. Root's own rules come first.
		rules = append(rules, table{"toolName": r.allowed, "decision": "allow", "priority": 0, "allowRedirection": true})
	}
	if rules != nil {
		r.write("/etc/gemini-cli/policies/ack-run.toml", table{"rule": rules})
	}
}

// geminiSystemSettings returns root's settings. A file that the caller names goes beneath them, never in their place.
func geminiSystemSettings(r *run) table {
	const variable = "GEMINI_CLI_SYSTEM_SETTINGS_PATH"
	path, settings := r.env[variable], table{}
	if path != "" && r.plan.Strict {
		r.warn("strict mode ignores %s", variable)
	} else if path != "" && path != geminiSettings {
		settings = parseLeniently(path, r.read(r.real(from(r.plan.Command.Dir, path))))
	}
	r.env[variable] = geminiSettings // or the project's .env could set it
	return config.Merge(settings, r.managed(geminiSettings))
}

// geminiInstructions puts the text in a folder of its own. gemini expands @path within the folder of
// a file, and the one for global instructions holds the login.
func geminiInstructions(r *run, folders []string) table {
	replacement, addition := r.prompt()
	if replacement != "" {
		r.env["GEMINI_SYSTEM_MD"] = replacement
	}
	r.file(textDir+"/GEMINI.md", paragraphs(addition, joinRules(r.brief.Rules), r.listSkills()))
	return table{
		"includeDirectories": config.List(folders...), "loadMemoryFromIncludeDirectories": true,
		"memoryBoundaryMarkers": []string{".git"},
		"importFormat":          "flat", // the other format rewrites a word such as @scope/name
	}
}

// geminiGrantedFolders lists the folders that the policy shows beside the project, which gemini's file tools would
// refuse. That same check keeps those tools from the login, so a folder that holds it is left out.
func geminiGrantedFolders(f folder) (dirs []string) {
	for _, mount := range f.plan.Layers.Mounts(f.plan.Places) {
		dir := f.real(mount.Path)
		overlaps := func(other string) bool { return policy.Within(other, dir) || policy.Within(dir, other) }
		if info, err := os.Stat(dir); err == nil && info.IsDir() && (mount.Kind == policy.MountWritable || mount.Kind == policy.MountReadOnly) &&
			!slices.ContainsFunc([]string{f.plan.Places.Workspace, f.path, f.host, ownDir, geminiSettings}, overlaps) &&
			!slices.ContainsFunc(slices.Concat(f.plan.State.Private, f.plan.Places.GitDirs), overlaps) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// geminiTrusts reports whether the caller has told gemini to trust the project.
func geminiTrusts(f folder) bool {
	if isOn(f.env["GEMINI_CLI_TRUST_WORKSPACE"]) || slices.Contains(f.brief.Args, "--skip-trust") {
		return true
	}
	folders := parseLeniently("", f.read(f.onHost("trustedFolders.json")))
	trusted := false
	for _, path := range sortedKeys(folders) { // the deepest comes last
		if level := text(folders, path); policy.Within(f.plan.Command.Dir, path) ||
			level == "TRUST_PARENT" && policy.Within(f.plan.Command.Dir, filepath.Dir(path)) {
			trusted = level != "DO_NOT_TRUST"
		}
	}
	return trusted
}

// geminiProject keeps files of the project from gemini, which has no setting for that. A run has to
// mark the project as trusted, or there would be no hooks, yet its settings could send the login elsewhere.
func geminiProject(f folder, trusted bool, folders []string) {
	r := f.run
	r.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
	var instructions, settings []string
	for _, dir := range r.projectDirs() {
		if r.brief.ReplaceProject {
			instructions = append(instructions, dir+"/GEMINI.md")
		}
		if !trusted {
			settings = append(settings, dir+"/.gemini/settings.json", dir+"/.gemini/.env")
		}
	}
	if i := slices.IndexFunc(settings, exists); i >= 0 && !r.brief.IgnoreProject {
		r.warn("gemini will not load %s, as you have not trusted this folder in gemini; if you do trust it, pass --skip-trust", settings[i])
	}
	// Its terminal interface would ask about the persona's folder at each launch, and leave the text out until then.
	levels := table{}
	for _, dir := range folders {
		levels[dir] = "TRUST_FOLDER"
	}
	f.put("trustedFolders.json", []byte(f.format("", levels)))
	// gemini turns git's system settings off, and those are where a run has the caller's.
	f.put("gitconfig", []byte("[include]\n\tpath = /etc/gitconfig\n\tpath = ~/.gitconfig\n"))
	r.write(ownDir+"/gemini.json", table{
		"instructions": instructions, "settings": settings, "nodeOptions": r.env["NODE_OPTIONS"], "gitSettings": f.inside("gitconfig"),
		"logins": append(slices.Clone(r.plan.State.Private), geminiSettings),
	})
	r.env["NODE_OPTIONS"] += " --require=" + r.script(ownDir+"/gemini.cjs", "gemini.cjs")
	if len(r.given("--acp --experimental-acp")) > 0 {
		r.env["NODE_OPTIONS"] += " --import=" + r.plugin(ownDir+"/gemini-acp.mjs", "gemini-acp.mjs", table{})
	}
}

func geminiState(f folder) {
	f.showSharedSkills()
	f.copy("state.json", policy.Copy{Kind: policy.CopySettings, Harmless: keys("defaultBannerShownCount tipsShown terminalSetupPromptShown"), Held: [][]string{}})

	// gemini outside finds this folder again by the mark that gemini inside leaves in it.
	slug := geminiSlug(f)
	f.history("tmp/" + slug)
	f.put("projects.json", []byte(f.format("", table{"projects": table{f.plan.Command.Dir: slug}})))
}

// geminiSlug is gemini's name for the current folder: the one on record, or the first that is free.
func geminiSlug(f folder) string {
	dir, root := f.plan.Command.Dir, f.historyRoot(f.host)
	projects := config.Get[table](parseLeniently("", f.read(filepath.Join(root, "projects.json"))), "projects")
	if slug := text(projects, dir); slug != "" && slug == slugify(slug) {
		return slug
	}
	base := slugify(filepath.Base(dir))
	for slug, n := base, 1; ; slug, n = base+"-"+strconv.Itoa(n), n+1 {
		owner, _ := config.Read(filepath.Join(root, "tmp", slug, ".project_root")) // a folder without this file belongs to no project
		taken := slices.ContainsFunc(sortedKeys(projects), func(other string) bool { return text(projects, other) == slug })
		if owner := strings.TrimSpace(string(owner)); owner == dir || owner == "" && !taken {
			return slug
		}
	}
}

func slugify(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(c rune) bool { return !policy.IsAlphanumeric(c) })
	if len(words) == 0 {
		return "project"
	}
	return strings.Join(words, "-")
}

func geminiModel(r *run, settings table, dotEnv []byte) {
	env := policy.ParseEnv(append(r.env.List(), strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(string(dotEnv)))...))
	r.customHeaders("GEMINI_CLI_CUSTOM_HEADERS", googleHosts)
	r.endpointVariables(env, "GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL CODE_ASSIST_ENDPOINT")
	if isOn(env["GOOGLE_GENAI_USE_VERTEXAI"]) || text(settings, "security", "auth", "selectedType") == "vertex-ai" {
		r.vertex(env, env["GOOGLE_CLOUD_LOCATION"])
	}
}
