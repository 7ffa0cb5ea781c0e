package harness

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

// applyDefinition does what every harness's Definition says, around its adapter's own code.
func (r *run) applyDefinition() {
	r.skipLauncher()
	f := r.stateFolder()
	f.fill(r.Folder)
	r.Model.open(r)
	if r.Commands.Folder != "" {
		f.addCommands(r.Commands.Folder, r.Commands.Format)
	}
	f.deliver(r.Always, "")
	if r.brief.ReplaceProject {
		f.deliver(r.ProjectText, "")
	}
	if r.brief.IgnoreProject {
		f.deliver(r.IgnoreProject, "")
	}
	r.inject(f)
	r.Keyring.check(f)
	if r.brief.Bypass && !r.bridged && len(r.given(strings.Join(r.Flags.ChoosesMode, " "))) == 0 {
		f.deliver(r.Bypass, "")
	}
}

// injectDefined is the code of a harness that has only a harness file.
func injectDefined(f folder) {
	r, d := f.run, f.Definition
	d.checkProject(f)
	d.checkDeliveries(r)
	d.instructions(f)
	d.servers(f)
	d.Managed.write(r)
	for _, tool := range r.denied {
		f.deliver(d.DenyTool, tool)
	}
	if len(r.denied) > 0 && !r.Tools.byName {
		r.cannot("the policy rules out the tools %s, and %s has no way to turn them off", strings.Join(r.denied, ", "), r.name)
	}
	for _, path := range r.plan.State.Private {
		f.deliver(d.DenyPath, path)
	}
	if len(d.Scripts) > 0 {
		r.sharedScript(table{})
	}
	for _, name := range d.Scripts {
		script, err := readFrom(r.files, name)
		if err != nil {
			r.check(fmt.Errorf("read a script beside the harness file of %s: %w", r.name, err))
		}
		r.file(filepath.Join(ownDir, name), string(script))
	}
}

func (m managedSettings) write(r *run) {
	if m.Path == "" {
		return
	}
	settings := m.hooks(m.HookEvents, func(event string) table {
		return table{"type": "command", "command": r.hookLine(event)} // harnesses disagree on the unit of a time-out
	})
	if key := strings.Split(m.HooksOff, "."); m.HooksOff != "" && config.Get[bool](r.managed(m.Path), key...) {
		r.plan.Hookless = true // root's choice holds
	} else if m.HooksOff != "" {
		config.Set(settings, false, key...)
	}
	if m.DeniedTools != "" {
		config.Set(settings, config.List(r.denied...), strings.Split(m.DeniedTools, ".")...)
	}
	r.manage(m.Path, settings)
}

// hooks returns the settings that run a handler at each event.
func (m managedSettings) hooks(events []string, handler func(event string) table) table {
	if m.Format != hooksAsCopilot {
		return table{"hooks": hooks(strings.Join(events, " "), handler)}
	}
	all := table{}
	for _, event := range events {
		entry := handler(event)
		entry["bash"] = entry["command"]
		delete(entry, "command")
		all[event] = config.List(entry)
	}
	return table{"version": 1, "hooks": all}
}

// deliver applies a delivery, with value in the place of "{}".
func (f folder) deliver(d delivery, value string) {
	fill := strings.NewReplacer("{}", value, "{scripts}", ownDir).Replace
	args := slices.Clone(d.Args)
	for i := range args {
		args[i] = fill(args[i])
	}
	f.flag(args...)
	for name, text := range d.Env {
		f.env[name] = fill(text)
	}
	f.block(f.inProject(d.Block...)...)
}

// skipLauncher starts the program behind a package's launcher, which saves a start of Node. If the package has another layout, the launcher runs.
func (r *run) skipLauncher() {
	if len(r.Behind) == 0 {
		return
	}
	launcher, _ := filepath.EvalSymlinks(r.lookPath(r.program[0])) // the view reports a program that is missing
	behind := r.Behind[filepath.Base(launcher)]
	if behind == "" {
		return
	}
	program := findInPackages(launcher, forThisMachine(behind))
	switch {
	case program == "":
	case strings.HasSuffix(program, ".js"):
		modules, _, _ := strings.Cut(program, "/node_modules/")
		r.showOutside(modules + "/node_modules")
		r.program = []string{"node", program}
	default:
		r.program = []string{program}
	}
}

func (r *run) stateFolder() folder {
	if r.openFolder != nil {
		return r.openFolder(r)
	}
	f := r.folder(r.place(r.Folder.Variable, r.Folder.Path))
	if r.Folder.Variable != "" {
		f.moved = r.env[r.Folder.Variable] != ""
		r.env[r.Folder.Variable] = f.path
	}
	return f
}

// fill brings in the parts of the host's folder that are listed.
func (f folder) fill(parts stateFolder) {
	f.login(parts.Logins...)
	if len(parts.Shown) > 0 {
		f.show(strings.Join(parts.Shown, " "))
	}
	f.cache(parts.Cached...)
	f.scratch(parts.Scratch...)
	if len(parts.Kept) > 0 {
		f.keep(parts.Kept...)
	}
	dir := f.plan.Command.Dir
	slugs := strings.NewReplacer("{dashed}", strings.NewReplacer("/", "-", `\`, "-", ":", "-").Replace(dir), "{slug}", claudeSlug(dir))
	for _, name := range parts.History {
		if host := f.history(slugs.Replace(name)); !strings.Contains(name, "{") {
			f.private(host) // it has other projects' conversations too
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parts.Settings)) {
		f.settingsFiles[name] = parts.Settings[name].copy(f, name)
	}
}

// copy returns the caller's settings.
func (s settingsFile) copy(f folder, name string) table {
	how := policy.Copy{Harmless: keys(strings.Join(s.Harmless, " ")), Remembered: keys(strings.Join(s.Remembered, " "))}
	var answers table
	if len(how.Remembered) > 0 {
		how.Memory = f.projectData("answers-" + filepath.Base(name) + ".json")
		answers = parseLeniently(how.Memory, f.read(how.Memory))
	}
	settings := f.settings(name, how)
	if s.Servers != "" {
		f.keepCallersServers(config.Get[table](settings, s.Servers))
	}
	if len(s.URLKeys) > 0 {
		eachString(settings, "", func(key, value string) {
			if slices.Contains(s.URLKeys, key) {
				f.endpoint(value)
			}
		})
	}
	if len(answers) > 0 {
		f.replace(name, []byte(f.format(name, config.Merge(settings, answers))))
	}
	return settings
}

func (m modelAccess) open(r *run) {
	if m.CommonVendors {
		r.providers()
	}
	for _, vendor := range m.Vendors {
		entries := r.reach(vendor.Hosts...)
		for _, name := range vendor.Keys {
			r.modelKeys[name] = append(r.modelKeys[name], entries...)
		}
	}
	r.endpointVariables(r.env, strings.Join(m.URLVariables, " "))
	r.needs(m.Passed...)
}

// checkProject reports the project's files that the run should leave out, and that the harness file has no way for.
func (d Definition) checkProject(f folder) {
	if f.brief.ReplaceProject && !d.ProjectText.isGiven() {
		if found := f.inProject(f.InstructionFile()); found != nil {
			f.cannot("%s has no way to leave out %s, so the model may get it as well as the persona", f.name, found[0])
		}
	}
	if f.brief.IgnoreProject && !d.IgnoreProject.isGiven() {
		f.refuse(`give its harness file "withoutProjectSettings"`, "%s has no way to leave out the project's settings", f.name)
	}
}

// checkDeliveries warns of the keys that lack their "{}".
func (d Definition) checkDeliveries(r *run) {
	deliveries := map[string]delivery{
		"instructions": d.Instructions, "systemPrompt": d.SystemPrompt, "mcpServers": d.MCPServers, "denyTool": d.DenyTool, "denyPath": d.DenyPath,
	}
	for _, key := range slices.Sorted(maps.Keys(deliveries)) {
		if deliveries[key].dropsValue() {
			r.warn("%q in the harness file of %s has no {}, so its value does not reach the agent", key, r.name)
		}
	}
}

func (d Definition) instructions(f folder) {
	text := f.brief.Text
	if f.brief.ReplacePrompt && !d.SystemPrompt.isGiven() {
		f.refuse("add to the prompt instead", "%s's built-in prompt cannot be replaced", f.name)
	} else if f.brief.ReplacePrompt && strings.TrimSpace(text) != "" {
		f.deliverText(d.SystemPrompt, "prompt.md", text)
		text = ""
	}
	text = paragraphs(text, joinRules(f.brief.Rules), f.listSkills())
	if d.Commands.Folder == "" {
		text = paragraphs(text, f.listCommands())
	}
	switch dropping := f.given(strings.Join(f.Flags.DropsText, " ")); {
	case text == "":
	case len(dropping) > 0:
		f.cannot("the persona's text does not reach the model: %s does not read it with %s", f.name, dropping[0].flag)
	case d.Instructions.isGiven():
		f.deliverText(d.Instructions, "instructions.md", text)
	default:
		f.cannot("the persona's text does not reach the model: the harness file of %s has no \"instructions\"", f.name)
	}
}

// deliverText gives a delivery the path of a file with the text.
func (f folder) deliverText(d delivery, name, text string) {
	if d.File != "" {
		f.generate(d.File, paragraphs(string(f.read(f.onHost(d.File))), text))
	}
	f.deliver(d, f.file(filepath.Join(ownDir, name), text))
}

func (d Definition) servers(f folder) {
	servers := f.serverTable(usualServer)
	if d.MCPServers.File != "" { // it takes the place of the caller's, so it has their servers too
		callers := config.Get[table](parseLeniently(d.MCPServers.File, f.read(f.onHost(d.MCPServers.File))), "mcpServers")
		f.keepCallersServers(callers)
		maps.DeleteFunc(callers, func(name string, _ any) bool { return !f.allowsServer(name) })
		servers = config.Merge(table{}, callers)
		maps.Copy(servers, f.serverTable(usualServer))
		f.generate(d.MCPServers.File, f.format(d.MCPServers.File, table{"mcpServers": servers}))
	} else if allow, deny := f.serverRules(); allow != nil || len(deny) > 0 {
		f.cannot("policy.mcpServers holds for the persona's servers, but %s may start yours and the project's", f.name)
	}
	switch {
	case len(servers) == 0 || d.MCPServers.File != "":
	case d.MCPServers.isGiven():
		path := f.write(ownDir+"/mcp.json", table{"mcpServers": servers})
		f.protectServerFile(path)
		f.deliver(d.MCPServers, path)
	default:
		f.cannot("the persona's MCP servers do not start: the harness file of %s has no \"mcpServers\"", f.name)
	}
}
