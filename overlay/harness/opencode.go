package harness

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

func opencode() spec {
	return spec{
		name: "opencode", Definition: opencodeData(), openFolder: opencodeStateFolder, inject: injectOpencode, addHooks: pluginRecipeHooks,
	}
}

func opencodeData() Definition {
	return Definition{
		Executables: []string{"opencode"},
		Flags: grammar{
			Aliases:     words("-m=--model -c=--continue -s=--session -f=--file"),
			Switches:    words("--continue --fork --pure --auto --print-logs --mini --share --thinking"),
			Lists:       words("--file"),
			Modes:       words("run"),
			Utilities:   words("auth providers mcp models agent debug stats export import session db plugin completion upgrade serve web acp"),
			ChoosesMode: words("--auto"),
			Removed:     words("--pure"), // it would turn off our plugin, which keeps the file tools from the login
			Controlled:  words("--auto --pure --attach"),
		},
		Tools: toolNames{
			Names: map[string][]string{
				"bash": {"bash"}, "read": {"read"}, "write": {"write"}, "edit": {"edit", "apply_patch"}, "glob": {"glob"}, "grep": {"grep"},
				"webfetch": {"webfetch"}, "websearch": {"websearch"}, "task": {"task"}, "todowrite": {"todowrite"},
				"askuserquestion": {"question"}, "notebookedit": {},
			},
			Others: words("skill lsp"), MCP: "{server}_{tool}", byName: true,
		},
		ProjectFiles: projectFiles{
			Files:   []string{"opencode.json", "opencode.jsonc", ".opencode/package.json"},
			Folders: []string{".opencode/plugin", ".opencode/plugins", ".opencode/tool", ".opencode/tools"},
		},
		Folder: stateFolder{Kept: words("prompt-history.jsonl")},
		Model: modelAccess{
			CommonVendors: true, Vendors: []vendor{{Hosts: words("models.opencode.ai")}},
			Passed: words("OPENCODE_CONFIG_CONTENT OPENCODE_AUTH_CONTENT"),
		},
		RecipeHooks: words("PreToolUse PostToolUse SessionStart UserPromptSubmit"), // it cannot be kept from stopping
		// A project's settings can load code into opencode's own process, which holds the login.
		Always:        delivery{Env: map[string]string{"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_PURE": "0"}},
		Bypass:        delivery{Args: words("--auto")},
		IgnoreProject: delivery{Block: words(".opencode/skill .opencode/skills .claude/skills .agents/skills")},
	}
}

// opencodeStateFolder is the smallest of its folders. The adapter brings in those for data, settings and the cache.
func opencodeStateFolder(r *run) folder {
	state := r.folder(filepath.Join(r.place("XDG_STATE_HOME", ".local/state"), "opencode"))
	state.copy("model.json", policy.Copy{Kind: policy.CopySettings, Harmless: keys("recent favorite variant"), Held: [][]string{}})
	state.copy("kv.json", policy.Copy{Kind: policy.CopySettings, Harmless: keys("theme"), Held: [][]string{}})
	return state
}

func injectOpencode(f folder) {
	r := f.run
	opencodeState(r)
	opencodeModel(r, opencodeSettings(r))
	if found := r.inProject("opencode.json", "opencode.jsonc", ".opencode"); found != nil && r.env["OPENCODE_CONFIG"]+r.env["OPENCODE_CONFIG_DIR"] == "" {
		r.warn("opencode will not load %s, which can run code with its login; if you trust it, name it in OPENCODE_CONFIG (a file) or OPENCODE_CONFIG_DIR", found[0])
	}
	opencodeBlockProject(r)
	replacement, addition := r.prompt()
	instructions := r.file(ownDir+"/instructions.md", paragraphs(addition, joinRules(r.brief.Rules)))
	var projects []string // the plugin reads them
	for _, name := range []string{"AGENTS.md", "CLAUDE.md"} {
		if projects == nil && !r.brief.ReplaceProject {
			projects = r.inProject(name)
		}
	}
	r.assets(ownDir+"/skills", r.brief.Skills)
	const path = "/etc/opencode/opencode.jsonc" // read after opencode.json
	r.protectServerFile(path)
	ours := table{
		"instructions": config.List(instructions),
		"plugin":       config.List("file://" + r.plugin(ownDir+"/opencode.js", "opencode.js", table{"commands": opencodeCommands(r), "projectInstructions": projects})),
		"autoupdate":   false,
		"$schema":      "https://opencode.ai/config.json", // or opencode tries to add it
		"mcp": r.serverTable(func(s Server) table {
			if s.Transport == TransportStdio {
				return table{"type": "local", "command": append([]string{s.Command}, s.Args...), "environment": s.Env, "enabled": true}
			}
			return table{"type": "remote", "url": s.URL, "headers": s.Headers, "enabled": true}
		}),
	}
	if r.brief.Bypass && len(r.user) > 0 && r.user[0].words[0] == "acp" { // which takes no --auto
		ours["permission"] = table{"external_directory": "allow"}
	}
	if len(r.brief.Skills) > 0 {
		ours["skills"] = table{"paths": config.List(ownDir + "/skills")}
	}
	if replacement != "" {
		ours["agent"] = table{"build": table{"prompt": "{file:" + replacement + "}"}}
	}
	r.manage(path, ours)
}

// opencodeBlockProject is for opencode's second reader of settings, which no variable turns off. It
// passes over a plugin that it may not open, but fails on such a file of settings.
func opencodeBlockProject(r *run) {
	isNamed := func(file string) bool {
		return slices.ContainsFunc([]string{r.env["OPENCODE_CONFIG"], r.env["OPENCODE_CONFIG_DIR"]}, func(named string) bool {
			return named != "" && !r.plan.Strict && policy.Within(file, from(r.plan.Command.Dir, named))
		})
	}
	for _, file := range r.inProject("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc") {
		data, err := config.Read(file)
		settings, malformed := config.Parse(file, data)
		listed := slices.Concat(config.Get[[]any](settings, "plugin"), config.Get[[]any](settings, "plugins"))
		if err = cmp.Or(err, malformed); !isNamed(file) && (err != nil || len(listed) > 0) {
			r.refuse("if you trust it, name it in OPENCODE_CONFIG", "opencode would run the plugins of %q with its login, and cannot be kept from it", file)
		}
	}
	r.block(slices.DeleteFunc(r.inProject(".opencode/plugin", ".opencode/plugins"), isNamed)...)
}

// opencodeSettings brings in the folders that opencode reads settings from, and returns every layer but the project's.
func opencodeSettings(r *run) []table {
	var layers []table
	for _, dir := range []string{filepath.Join(r.place("XDG_CONFIG_HOME", ".config"), "opencode"), r.home(".opencode")} {
		f := r.folder(dir)
		f.show("*.md tui.json* agent agents command commands mode modes plugin plugins skill skills themes tool tools")
		for _, name := range []string{"config.json", "opencode.json", "opencode.jsonc"} {
			layers = append(layers, f.settings(name, policy.Copy{Harmless: keys("theme"), Held: keys("mcp plugin provider agent permission model")}))
			if r.isCallers(f.onHost(name)) {
				opencodeNamedFiles(r, f.path, layers[len(layers)-1])
			}
		}
		r.private(f.inside("plugin"), f.inside("plugins"), f.inside("tool"), f.inside("tools")) // run in its process
		// With any plugin, opencode waits for a package install here, unless that seems done.
		f.showOnly("node_modules")
		if !exists(f.onHost("node_modules")) {
			f.put("node_modules/.keep", nil)
		}
		f.put("package-lock.json", []byte(`{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`))
	}
	r.showSharedSkills()
	r.showOutside(r.home(".claude/CLAUDE.md")) // its global instructions, when it has no AGENTS.md
	r.showOutside(r.home(".claude/skills"))
	for _, variable := range []string{"OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"} {
		if r.env[variable] != "" && r.plan.Strict {
			r.warn("strict mode ignores %s", variable)
			delete(r.env, variable)
		} else if r.env[variable] != "" {
			r.showOutside(from(r.plan.Command.Dir, r.env[variable]))
		}
	}
	if path := r.env["OPENCODE_CONFIG"]; path != "" {
		path = from(r.plan.Command.Dir, path)
		if layers = append(layers, parseLeniently("", r.read(r.real(path)))); r.isCallers(r.real(path)) {
			opencodeNamedFiles(r, filepath.Dir(path), layers[len(layers)-1])
		}
	}
	return append(layers, parseLeniently("", []byte(r.env["OPENCODE_CONFIG_CONTENT"])),
		r.managed("/etc/opencode/opencode.json"), r.managed("/etc/opencode/opencode.jsonc"))
}

// opencodeState shares the real data folder: every conversation is in one database, and no variable
// moves the folder for opencode alone. What in it could name a program is private to the run.
func opencodeState(r *run) {
	dir := filepath.Join(r.place("XDG_DATA_HOME", ".local/share"), "opencode")
	data := r.real(dir)
	r.database(data, "opencode.db", "auth.json", "mcp-auth.json")
	if data != dir && policy.Within(dir, r.plan.Places.Home) {
		r.plan.Files = append(r.plan.Files, policy.File{Path: dir, Link: data})
	}
	for name := range strings.FieldsSeq("bin log plans repos snapshot storage tool-output worktree") {
		r.plan.State.Folders = append(r.plan.State.Folders, filepath.Join(data, name))
		r.mount(policy.MountTemp, filepath.Join(data, name), "")
	}
	r.env["OPENCODE_DB"] = "opencode.db"
	if r.brief.PrivateState != "" {
		r.database(r.historyRoot(data), "opencode.db")
		r.env["OPENCODE_DB"] = filepath.Join(r.historyRoot(data), "opencode.db")
	}

	cache := r.folder(filepath.Join(r.place("XDG_CACHE_HOME", ".cache"), "opencode"))
	cache.showOnly("packages")
	cache.cache("bin")
	cache.scratch("models.json")
}

func opencodeModel(r *run, layers []table) {
	model := ""
	for _, layer := range layers {
		providers := config.Get[table](layer, "provider")
		for _, name := range sortedKeys(providers) {
			options := config.Get[table](providers, name, "options")
			address := cmp.Or(text(options, "baseURL"), text(options, "endpoint"), text(providers, name, "api"))
			if variable, ok := opencodeVariable(address); ok {
				address = r.env[variable]
			}
			r.endpoint(address)
			variable, _ := opencodeVariable(text(options, "apiKey"))
			r.vendor(strings.Join(append(config.Strings(providers, name, "env"), variable), " "), "")
		}
		r.keepCallersServers(config.Get[table](layer, "mcp"))
		model = cmp.Or(text(layer, "model"), model)
	}
	r.cloudOf(model)
	opencodeCatalogue(r)
}

func opencodeVariable(value string) (name string, ok bool) {
	if name, ok = strings.CutPrefix(value, "{env:"); !ok {
		return "", false
	}
	return strings.TrimSuffix(name, "}"), true
}
