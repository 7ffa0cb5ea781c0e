package harness

import (
	"slices"
	"strings"

	"ack-run/policy"
)

// toolNames translates the policy's names for tools.
type toolNames struct {
	// Names maps a name of the policy to the harness's. An empty entry is a tool that the harness does not have.
	Names map[string][]string `json:"names"`
	// Others are the harness's further tools. They are denied when an allow list leaves them out.
	Others []string `json:"others"`
	// VendorSide are the policy's names for the tools that reach the web from the vendor's servers.
	VendorSide []string `json:"vendorSide"`
	// AlsoFetch are the harness's tools, other than its webfetch, that take a URL.
	AlsoFetch []string `json:"alsoFetch"`
	// MCP is the harness's name for the tool that a policy calls mcp__{server}__{tool}, if it has another.
	MCP string `json:"mcp"`

	// byName is set if the harness can deny any tool by its name, an MCP server's too.
	byName bool
}

// of returns the harness's names for a tool of the policy.
func (t toolNames) of(tool policy.Tool) []string { return t.Names[string(tool)] }

// translate returns the harness's names. One that it does not know stays as written.
func (t toolNames) translate(names []string) []string {
	var native []string
	for _, name := range names {
		if mapped, ok := t.Names[string(policy.ToolNamed(name))]; ok {
			native = append(native, mapped...)
		} else if i := slices.IndexFunc(t.all(), equalFold(name)); i >= 0 {
			native = append(native, t.all()[i])
		} else if server, tool, ok := cutMCPTool(name); ok && t.MCP != "" {
			native = append(native, strings.NewReplacer("{server}", server, "{tool}", tool).Replace(t.MCP))
		} else if t.byName {
			native = append(native, name)
		}
	}
	return sortedSet(native)
}

// cutMCPTool reads the name that a policy has for an MCP server's tool, which is Claude Code's.
func cutMCPTool(name string) (server, tool string, ok bool) {
	rest, isMCP := strings.CutPrefix(name, "mcp__")
	server, tool, ok = strings.Cut(rest, "__")
	return server, tool, isMCP && ok
}

func (t toolNames) all() []string {
	all := slices.Clone(t.Others)
	for _, mapped := range t.Names {
		all = append(all, mapped...)
	}
	return all
}

func equalFold(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

func sortedSet(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}

// ruledOut returns the harness's tools that one layer denies, or leaves out of its allow list.
func (t toolNames) ruledOut(lists policy.Lists) []string {
	denied := t.translate(lists.Deny)
	if lists.Allow != nil {
		allowed := t.translate(lists.Allow)
		denied = append(denied, slices.DeleteFunc(t.all(), func(name string) bool { return slices.Contains(allowed, name) })...)
	}
	return sortedSet(denied)
}

// chooseTools works out which tools the harness is to offer, and reports denials that nothing enforces.
func (r *run) chooseTools() {
	r.plan.Tools = policy.HarnessTools{
		Read:  slices.Concat(r.Tools.of(policy.ToolRead), r.Tools.of(policy.ToolEdit)),
		Fetch: slices.Concat(r.Tools.of(policy.ToolWebFetch), r.Tools.AlsoFetch),
	}
	layers := r.plan.Layers
	webDenied := r.vendorSideDenials()
	r.denied = sortedSet(slices.Concat(
		r.Tools.ruledOut(layers.Root.Tools), r.Tools.ruledOut(layers.Persona.Tools), r.Tools.translate(webDenied)))
	for _, lists := range []policy.Lists{layers.Root.Tools, layers.Persona.Tools} {
		if lists.Allow != nil {
			r.allowed = slices.DeleteFunc(append([]string{}, r.Tools.translate(lists.Allow)...), r.denies)
		}
	}
	for _, name := range sortedSet(slices.Concat(layers.Root.Tools.Deny, layers.Persona.Tools.Deny, webDenied)) {
		if !r.canDeny(policy.ToolNamed(name)) {
			r.cannot("the policy rules out the tool %q, and %s has no way to turn it off", name, r.name)
		}
	}
	if r.allowed != nil && r.Tools.Names == nil {
		r.cannot("the policy has tools.allow, and %s has no way to turn its other tools off", r.name)
	}
}

func (r *run) denies(native string) bool { return slices.Contains(r.denied, native) }

// vendorSideDenials names the tools that would get around a limited network, since the kernel never sees their traffic.
func (r *run) vendorSideDenials() []string {
	if r.Tools.VendorSide == nil || r.networkIsOpen() {
		return nil
	}
	var denied []string
	for _, name := range r.Tools.VendorSide {
		isIt := func(other string) bool { return policy.ToolNamed(other) == policy.Tool(name) }
		if slices.ContainsFunc(r.plan.Layers.Persona.Tools.Allow, isIt) && r.isOpen(policy.Layers{Root: r.plan.Layers.Root}) {
			r.cannot("the policy limits the network but allows %s, which runs on the vendor's side, beyond that limit", name)
		} else {
			denied = append(denied, name)
		}
	}
	return denied
}

func (r *run) networkIsOpen() bool { return r.isOpen(r.plan.Layers) }

// isOpen reports whether layers let a run reach a public host that none of their entries names.
func (r *run) isOpen(layers policy.Layers) bool {
	closes := func(network policy.Network) bool {
		return (network.Allow != nil || slices.Contains(network.Deny, "*")) && !slices.Contains(network.Allow, "*")
	}
	return !closes(layers.Root.Network) && (!closes(layers.Persona.Network) || slices.Contains(layers.Flags.Network.Allow, "*"))
}

func (r *run) canDeny(name policy.Tool) bool {
	layers := r.plan.Layers
	_, known := r.Tools.Names[string(name)]
	_, _, isMCPTool := cutMCPTool(string(name))
	switch {
	case strings.HasPrefix(string(name), "mcp__") && !isMCPTool: // a whole server, which only claude takes that way
		return r.name == "claude"
	case known, r.Tools.byName, name == policy.ToolBash, slices.ContainsFunc(r.Tools.all(), equalFold(string(name))):
		return true
	case name == policy.ToolWrite || name == policy.ToolEdit:
		return layers.DeniesTool(policy.ToolWrite) && layers.DeniesTool(policy.ToolEdit) // the workspace is then read-only
	case name == policy.ToolWebFetch || name == policy.ToolWebSearch:
		return !r.Known() && !r.networkIsOpen() // it has no vendor to ask
	}
	return false
}
