package harness

import (
	"embed"
	"maps"
	"slices"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

//go:embed js
var scripts embed.FS

// hookSeconds is how long a harness waits for a hook. The hook gives up sooner by itself.
const hookSeconds = 10

// hookLine is the shell command that reports an event to the supervisor.
func (r *run) hookLine(event string) string {
	return r.shellHelper(policy.HookCommand+" "+event, false)
}

// inlineHookLine is hookLine for a harness that is known to give the line to a POSIX shell.
func (r *run) inlineHookLine(event string) string {
	return r.shellHelper(policy.HookCommand+" "+event+policy.HookInline, false)
}

// shellHelper lets the harness start a shell line even where bash is denied, and with tree, all that the line starts.
func (r *run) shellHelper(line string, tree bool) string {
	for _, shell := range []string{"sh", "bash", "zsh", "dash", "pwsh"} {
		for _, options := range policy.HookShellOptions() {
			r.plan.Helpers = append(r.plan.Helpers, policy.Helper{Program: shell, Args: append(options, line), Tree: tree})
		}
	}
	return line
}

func commandHook(line string) table {
	return table{"type": "command", "command": line, "timeout": hookSeconds}
}

func (r *run) inlineHook(event string) table { return commandHook(r.inlineHookLine(event)) }

// hooks has the shape that claude, codex and gemini share. With no matcher, an entry covers every tool.
func hooks(events string, handler func(event string) table) table {
	all := table{}
	for event := range strings.FieldsSeq(events) {
		all[event] = config.List(table{"hooks": config.List(handler(event))})
	}
	return all
}

// helpers names programs that the harness needs even where bash is denied.
func (r *run) helpers(programs ...string) {
	for _, program := range programs {
		r.plan.Helpers = append(r.plan.Helpers, policy.Helper{Program: program})
	}
}

func (r *run) script(path, name string) string {
	source, err := scripts.ReadFile("js/" + name)
	r.check(err)
	return r.file(path, string(source))
}

// plugin installs the code that opencode or omp runs in its own process, with the data that it needs.
func (r *run) plugin(path, name string, data table) string {
	r.sharedScript(data)
	return r.script(path, name)
}

// sharedScript installs bridge.js, which such code imports, with the data that it reads.
func (r *run) sharedScript(data table) {
	allow, deny := r.serverRules()
	r.script(ownDir+"/bridge.js", "bridge.js")
	r.write(ownDir+"/bridge.json", config.Merge(table{
		"socket": policy.RunDir + "/" + policy.HookSocket, "private": r.plan.State.Private,
		"deniedTools": append([]string{}, r.denied...), "allowedServers": allow, "deniedServers": deny,
	}, data))
	r.file(ownDir+"/package.json", `{"type": "module"}`)
}

func text(settings table, keys ...string) string { return config.Get[string](settings, keys...) }

func sortedKeys(settings table) []string { return slices.Sorted(maps.Keys(settings)) }
