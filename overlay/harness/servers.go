package harness

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
	"ack-run/policy/detect"
)

// chooseServers keeps the MCP servers that may run, in a form that every harness takes.
func (r *run) chooseServers() {
	r.servers = map[string]Server{}
	for _, name := range slices.Sorted(maps.Keys(r.brief.Servers)) {
		server := r.brief.Servers[name]
		if server.Enabled != nil && !*server.Enabled || !r.allowsServer(name) {
			continue
		}
		if slices.Contains(r.brief.ServiceServers, name) && !slices.Contains(r.plan.Layers.Grants(), policy.GrantContainers) {
			continue // the launch says that its service does not start
		}
		if name == "" || strings.ContainsFunc(name, func(c rune) bool { return !policy.IsAlphanumeric(c) && c != '-' && c != '_' }) {
			r.refuse(`use letters, digits, "-" and "_"`, "%q cannot be the name of an MCP server", name)
		}
		if server = r.completeServer(name, r.expandLine(name, server)); server.Transport == TransportStdio {
			r.plan.Helpers = append(r.plan.Helpers, policy.Helper{Program: server.Command, Args: server.Args, Tree: true})
		}
		r.servers[name] = server
	}
}

func (r *run) serverLists() []policy.Lists {
	return []policy.Lists{r.plan.Layers.Root.MCPServers, r.plan.Layers.Persona.MCPServers}
}

func (r *run) allowsServer(name string) bool {
	return !slices.ContainsFunc(r.serverLists(), func(lists policy.Lists) bool {
		return slices.Contains(lists.Deny, name) || lists.Allow != nil && !slices.Contains(lists.Allow, name)
	})
}

// serverRules sums up policy.mcpServers, for the caller's and the project's servers. A nil allow is no limit.
func (r *run) serverRules() (allow, deny []string) {
	deny = []string{}
	for _, lists := range r.serverLists() {
		deny = append(deny, lists.Deny...)
		if lists.Allow != nil {
			allow = slices.DeleteFunc(slices.Clone(lists.Allow), func(name string) bool { return !r.allowsServer(name) })
		}
	}
	return allow, deny
}

// expandLine fills in "~/" and variables in a server's command line and address, since each harness would do that
// in its own way or not at all. Every process of the run can read a command line, so no secret goes there.
func (r *run) expandLine(name string, server Server) Server {
	layers := r.plan.Layers
	denied := slices.Concat(layers.Root.Env.Deny, layers.Persona.Env.Deny)
	fill := func(text string) string {
		if below, ok := strings.CutPrefix(text, "~/"); ok {
			text = r.plan.Places.Home + "/" + below
		}
		return expand(text, func(ref reference) string {
			_, isServers := server.Env[ref.name]
			switch value := r.env[ref.name]; {
			case !isVariable(ref.name) || isServers || server.Credentials[ref.name] != nil: // for the server's own shell
			case value == "" && ref.optional:
				return ref.fallback
			case value == "":
				r.warn("the MCP server %q needs %s, which is not set", name, ref.name)
			case detect.Variable(ref.name, value) || policy.MatchesAny(denied, ref.name):
				r.warn(`the MCP server %q does not get %s, which is withheld from command lines and addresses; pass it in "env" or "headers"`, name, ref.name)
			default:
				return value
			}
			return ref.text
		})
	}
	server.Command, server.Cwd, server.URL = fill(server.Command), fill(server.Cwd), fill(server.URL)
	server.Args = slices.Clone(server.Args)
	for i, arg := range server.Args {
		server.Args[i] = fill(arg)
	}
	return server
}

// completeServer fills in variables here, so that they need not be in the environment of the model's commands.
func (r *run) completeServer(name string, server Server) Server {
	if server.URL != "" {
		return r.completeRemote(name, server)
	}
	server.Transport = TransportStdio
	server.Env = r.expandAll(server.Env, func(variable string) string {
		value := r.serverVariable(name, variable)
		if server.Credentials[variable] != nil || r.plan.Layers.Persona.Credentials[variable] != nil {
			return policy.Placeholder(variable, value)
		}
		return value
	})
	for variable := range server.Credentials {
		server.Env[variable] = policy.Placeholder(variable, r.serverVariable(name, variable))
	}
	server.Command = r.serverProgram(server)
	if !policy.Within(server.Command, r.plan.Places.Workspace) && r.lookPath(server.Command) == "" && r.env["PATH"] != "" {
		r.warn("the MCP server %q may not start: its program %q is not installed, or not on your PATH", name, server.Command)
	}
	server.Args = append([]string{}, server.Args...)
	if server.Cwd != "" || r.serversByShell { // not every harness has a setting for it
		server.Args = slices.Concat([]string{"-c", `cd "$0" && exec "$@"`, from(r.plan.Command.Dir, server.Cwd), server.Command}, server.Args)
		server.Command = "/bin/sh"
	}
	r.addRights(name, server)
	return server
}

// serverProgram returns a server's command, which the run then sees.
func (r *run) serverProgram(server Server) string {
	if !strings.Contains(server.Command, "/") {
		return server.Command
	}
	path := from(from(r.plan.Command.Dir, server.Cwd), server.Command)
	if r.lookPath(path) != "" {
		r.showOutside(path)
	}
	return path
}

// addRights gives a stdio server the rights that its entry asks for.
func (r *run) addRights(name string, server Server) {
	if server.Network.Allow != nil || server.Network.Deny != nil || server.Credentials != nil {
		r.plan.Servers = append(r.plan.Servers, policy.Server{
			Name: name, Argv: append([]string{server.Command}, server.Args...), Network: server.Network, Credentials: server.Credentials,
		})
	}
}

func (r *run) completeRemote(name string, server Server) Server {
	var entries []string
	if !slices.Contains(r.brief.ServiceServers, name) { // for which reach would open the host's port
		entries = r.reach(server.URL)
	}
	placeholder := func(variable string) string {
		r.secret(variable, entries)
		if value := r.serverVariable(name, variable); value != "" {
			return policy.Placeholder(variable, value)
		}
		return ""
	}
	server.Transport = cmp.Or(server.Transport, TransportHTTP)
	server.Headers = r.expandAll(server.Headers, placeholder)
	if server.BearerTokenEnvVar != "" {
		server.Headers["Authorization"] = "Bearer " + placeholder(server.BearerTokenEnvVar)
	}
	return server
}

// keepCallersServers keeps the servers in the caller's own settings working. The entries may be in any harness's form.
func (r *run) keepCallersServers(entries table) {
	for _, name := range sortedKeys(entries) {
		entry := config.Get[table](entries, name)
		if _, taken := r.servers[name]; taken || !r.allowsServer(name) || entry["enabled"] == false {
			continue
		}
		if url := cmp.Or(text(entry, "url"), text(entry, "httpUrl"), text(entry, "serverUrl")); url != "" {
			r.completeRemote(name, Server{
				URL: url, Headers: withReferences(config.Get[table](entry, "headers")), BearerTokenEnvVar: text(entry, "bearer_token_env_var"),
			})
		} else if argv := slices.Concat(config.Strings(entry, "command"), config.Strings(entry, "args")); argv != nil {
			r.keepCallersProgram(name, entry, Server{Command: argv[0], Args: argv[1:], Network: policy.Network{Allow: []string{"*"}}})
		}
	}
}

func (r *run) keepCallersProgram(name string, entry table, server Server) {
	server.Env = withReferences(config.Merge(config.Merge(table{}, config.Get[table](entry, "env")), config.Get[table](entry, "environment")))
	for _, variable := range config.Strings(entry, "env_vars") {
		server.Env[variable] = "${" + variable + ":-}"
	}
	if r.networkIsOpen() {
		server.Network = policy.Network{}
	}
	// The variables that it names may be withheld from the run, so it is defined anew with their values.
	if slices.ContainsFunc(slices.Collect(maps.Values(server.Env)), func(value string) bool { return strings.Contains(value, "${") }) {
		server.Cwd = text(entry, "cwd")
		r.servers[name] = r.completeServer(name, server)
		return
	}
	r.serverProgram(server)
	r.addRights(name, server)
}

// withReferences returns a table's strings, with opencode's {env:NAME} and gemini's $NAME as ${NAME}.
func withReferences(values table) map[string]string {
	found := map[string]string{}
	for key := range values {
		value := strings.ReplaceAll(text(values, key), "{env:", "${")
		if before, name, ok := strings.Cut(value, "$"); ok && (before == "" || before == "Bearer ") && isVariable(name) {
			value = before + "${" + name + "}"
		}
		found[key] = value
	}
	return found
}

func isVariable(name string) bool {
	return name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" && (name[0] < '0' || name[0] > '9')
}

// reference is ${NAME} or ${NAME:-fallback}.
type reference struct {
	text, name, fallback string
	optional             bool
}

// expand replaces each reference. A bare $ stays, as passwords have them.
func expand(text string, replace func(reference) string) string {
	var expanded strings.Builder
	for {
		before, after, _ := strings.Cut(text, "${")
		inner, after, closed := strings.Cut(after, "}")
		if !closed {
			return expanded.String() + text
		}
		ref := reference{text: "${" + inner + "}"}
		ref.name, ref.fallback, ref.optional = strings.Cut(inner, ":-")
		expanded.WriteString(before + replace(ref))
		text = after
	}
}

func (r *run) expandAll(values map[string]string, lookUp func(name string) string) map[string]string {
	expanded := make(map[string]string, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		expanded[key] = expand(values[key], func(ref reference) string {
			if ref.optional && r.env[ref.name] == "" {
				return ref.fallback
			}
			return lookUp(ref.name)
		})
	}
	return expanded
}

func (r *run) serverVariable(server, name string) string {
	if policy.MatchesAny(r.plan.Layers.Root.Env.Deny, name) {
		r.refuse("launch with --no-mcp, or ask root", "the MCP server %q needs %s, which root's policy denies", server, name)
	} else if r.env[name] == "" {
		r.warn("the MCP server %q needs %s, which is not set", server, name)
	}
	return r.env[name]
}

// serverTable describes the servers in one harness's words.
func (r *run) serverTable(describe func(Server) table) table {
	servers := table{}
	for name, server := range r.servers {
		servers[name] = describe(server)
	}
	return servers
}

// usualServer is the form of .mcp.json, which most harnesses share.
func usualServer(s Server) table {
	if s.Transport == TransportStdio {
		return table{"command": s.Command, "args": s.Args, "env": s.Env}
	}
	return table{"type": s.Transport, "url": s.URL, "headers": s.Headers}
}

// protectServerFile keeps a file that holds the servers' secrets from the model's commands.
func (r *run) protectServerFile(path string) {
	for _, server := range r.servers {
		if len(server.Env)+len(server.Headers) > 0 {
			r.private(path)
			return
		}
	}
}
