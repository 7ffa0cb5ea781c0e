package harness

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ack-run/policy"
)

// chooseServers keeps the MCP servers that may run, in a form that every harness takes.
func (r *run) chooseServers() {
	r.servers = map[string]Server{}
	for _, name := range slices.Sorted(maps.Keys(r.brief.Servers)) {
		server := r.brief.Servers[name]
		if server.Enabled != nil && !*server.Enabled || !r.allowsServer(name) {
			continue
		}
		if name == "" || strings.ContainsFunc(name, func(c rune) bool { return !isAlphanumeric(c) && c != '-' && c != '_' }) {
			r.refuse(`use letters, digits, "-" and "_"`, "%q cannot be the name of an MCP server", name)
		}
		r.servers[name] = r.completeServer(name, server)
	}
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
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

// completeServer fills in variables here, so that they need not be in the environment of the model's commands.
func (r *run) completeServer(name string, server Server) Server {
	server.Env, server.Headers = r.expandAll(name, server.Env), r.expandAll(name, server.Headers)
	if server.URL != "" {
		server.Transport = cmp.Or(server.Transport, TransportHTTP)
		if server.BearerTokenEnvVar != "" {
			server.Headers["Authorization"] = "Bearer " + r.serverVariable(name, server.BearerTokenEnvVar)
		}
		r.reach(server.URL)
		return server
	}
	server.Transport = TransportStdio
	if strings.Contains(server.Command, "/") {
		server.Command = from(from(r.plan.Command.Dir, server.Cwd), server.Command)
		if r.lookPath(server.Command) != "" {
			r.showOutside(server.Command)
		}
	}
	server.Args = append([]string{}, server.Args...)
	if server.Cwd != "" { // not every harness has a setting for it
		server.Args = slices.Concat([]string{"-c", `cd "$0" && exec "$@"`, from(r.plan.Command.Dir, server.Cwd), server.Command}, server.Args)
		server.Command = "/bin/sh"
	}
	r.plan.Helpers = append(r.plan.Helpers, policy.Helper{Program: server.Command, Args: server.Args, Tree: true})
	return server
}

// expandAll replaces ${NAME} and ${NAME:-fallback}. A bare $ stays, as passwords have them.
func (r *run) expandAll(server string, values map[string]string) map[string]string {
	expanded := make(map[string]string, len(values))
	for key, rest := range values {
		var value strings.Builder
		for {
			before, after, _ := strings.Cut(rest, "${")
			name, after, closed := strings.Cut(after, "}")
			if !closed {
				break
			}
			value.WriteString(before)
			if name, fallback, optional := strings.Cut(name, ":-"); optional && r.env[name] == "" {
				value.WriteString(fallback)
			} else {
				value.WriteString(r.serverVariable(server, name))
			}
			rest = after
		}
		expanded[key] = value.String() + rest
	}
	return expanded
}

func (r *run) serverVariable(server, name string) string {
	if matchesAny(r.plan.Layers.Root.Env.Deny, name) {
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

// guardServers keeps a file that holds the servers' secrets from the model's commands.
func (r *run) guardServers(path string) {
	for _, server := range r.servers {
		if len(server.Env)+len(server.Headers) > 0 {
			r.private(path)
			return
		}
	}
}
