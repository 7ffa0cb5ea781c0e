package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Widens lists what p permits and base does not, one printable line each. The zero base stands for
// the defaults. An empty list proves that p is at least as strict; where two entries cannot be
// compared, p's counts as wider.
func (p Policy) Widens(base Policy) []string {
	var w widenings
	w.tools(p, base)
	w.paths(p.Paths, base.Paths)
	w.network(p.Network, base.Network)
	w.add("no longer denies the command", missing(base.Commands.Deny, p.Commands.Deny))
	w.add("passes the variable", missing(p.Env.Allow, base.Env.Allow))
	w.add("no longer withholds the variable", missing(base.Env.Deny, p.Env.Deny))
	w.add("no longer denies the MCP server", missing(base.MCPServers.Deny, p.MCPServers.Deny))
	w.allowList("mcpServers.allow", "allows the MCP server", p.MCPServers.Allow, base.MCPServers.Allow)
	for _, name := range slices.Sorted(maps.Keys(p.Credentials)) {
		w.add("sends the credential "+quote(name)+" to", missing(p.Credentials[name], base.Credentials[name]))
	}
	for _, grant := range missing(p.Grants, base.Grants) {
		w.add("grants", []string{string(grant)})
	}
	w.add("shows the socket", missing(p.Sockets, base.Sockets))
	w.limits(p.Limits, base.Limits)
	w.undo(p.Undo, base.Undo)
	return w
}

type widenings []string

func (w *widenings) add(what string, entries []string) {
	for _, entry := range entries {
		*w = append(*w, what+" "+quote(entry))
	}
}

// missing returns the entries of list that other lacks.
func missing[Entry comparable](list, other []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(list), func(entry Entry) bool { return slices.Contains(other, entry) })
}

// allowList compares two lists that allow everything when they are not given.
func (w *widenings) allowList(key, what string, list, base []string) {
	switch {
	case base == nil:
	case list == nil:
		*w = append(*w, "drops "+key)
	default:
		w.add(what, missing(list, base))
	}
}

func (w *widenings) tools(p, base Policy) {
	if base.Tools.Allow != nil && p.Tools.Allow == nil {
		*w = append(*w, "drops tools.allow")
	}
	for _, name := range unionBy(base.Tools.Deny, p.Tools.Allow, ToolNamed) {
		if tool := ToolNamed(name); base.deniesTool(tool) && !p.deniesTool(tool) {
			w.add("allows the tool", []string{name})
		}
	}
}

func (w *widenings) paths(p, base Paths) {
	writable := base.Allow
	if writable == nil {
		writable = []string{"./"}
	} else if p.Allow == nil {
		*w = append(*w, "drops paths.allow")
	}
	for i, entry := range p.Allow {
		// A deeper entry of paths.allow beats paths.read, so it may make writable what base made read-only.
		thaws := !slices.Contains(base.Allow, entry) && base.Read != nil
		if !isException(entry) && (thaws || !coveredBy(entry, p.Allow[i+1:], writable)) {
			w.add("makes writable", []string{entry})
		}
	}
	for i, entry := range p.Read {
		rest := p.Read[i+1:]
		if !isException(entry) && !coveredBy(entry, rest, []string{"./"}) && !coveredBy(entry, rest, base.Read) {
			w.add("shows", []string{entry})
		}
	}
	w.add("no longer keeps read-only", slices.DeleteFunc(dropped(base.Read, p.Read), func(entry string) bool {
		return base.Allow == nil && p.Allow == nil && isOutsideProject(entry)
	}))
	w.add("no longer denies", dropped(base.Deny, p.Deny))
	w.add("no longer masks", dropped(base.Mask, p.Mask))
}

// dropped returns the entries of base that list does not repeat with the same exceptions or fewer.
func dropped(base, list []string) []string {
	var lost []string
	for i, entry := range base {
		kept := false
		for at, other := range list {
			kept = kept || other == entry && len(missing(exceptions(list[at+1:]), base[i+1:])) == 0
		}
		if !kept && !isException(entry) {
			lost = append(lost, entry)
		}
	}
	return lost
}

func exceptions(list []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(entry string) bool { return !isException(entry) })
}

// coveredBy reports whether list covers all that entry does, when the entries in rest follow it.
func coveredBy(entry string, rest, list []string) bool {
	places := anyPlaces()
	inner, err := parsePattern(entry, places)
	if err != nil {
		return false
	}
	if inner.floats() {
		inner.base = places.Workspace
	}
	if isScratchFolder(inner.base) {
		return true
	}
	for i, text := range list {
		outer, err := parsePattern(text, places)
		later := exceptions(list[i+1:])
		if err != nil || outer.exception {
			continue
		}
		whole := len(outer.parts) == 0 && Within(inner.base, outer.base) && !climbs(entry) &&
			(!outer.folderOnly || outer.base == places.Workspace || inner.base != outer.base)
		if whole && len(later) == 0 || text == entry && len(missing(later, rest)) == 0 {
			return true
		}
	}
	return false
}

// climbs reports whether an entry has a ".." component. Its meaning depends on the actual folders, so it
// cannot be compared as text.
func climbs(entry string) bool {
	for at := 0; at < len(entry); at = componentEnd(entry, at) + 1 {
		if name, _ := unescape(entry[at:componentEnd(entry, at)]); name == ".." {
			return true
		}
	}
	return false
}

// isOutsideProject reports whether an entry is written from the home or the root.
func isOutsideProject(entry string) bool { return entry != "" && (entry[0] == '~' || entry[0] == '/') }

func (w *widenings) network(p, base Network) {
	closed := func(n Network) bool {
		return slices.Contains(n.Deny, "*") || n.Allow != nil && !slices.Contains(n.Allow, "*")
	}
	if closed(base) && !closed(p) {
		*w = append(*w, "opens the public internet")
	}
	for _, entry := range missing(p.Allow, base.Allow) {
		// Only wildcards are limited to public addresses. An exact name may resolve to a private one.
		if strings.HasPrefix(entry, "*") && !closed(base) || entry == "*" {
			continue
		}
		*w = append(*w, "connects to "+quote(entry)+", even if that is on your machine or LAN")
	}
	w.add("no longer denies the host", missing(missing(base.Deny, p.Deny), []string{"*"}))
	for _, port := range missing(p.Publish, base.Publish) {
		*w = append(*w, fmt.Sprintf("publishes port %d", port))
	}
	for _, ports := range missing(p.PublishAs, base.PublishAs) {
		*w = append(*w, fmt.Sprintf("publishes port %s", ports))
	}
}

func (w *widenings) limits(p, base Limits) {
	mine, _ := p.bounds()
	theirs, _ := base.bounds()
	if stricter(mine.Memory, theirs.Memory) != mine.Memory {
		*w = append(*w, "raises limits.memory")
	}
	if stricter(mine.Pids, theirs.Pids) != mine.Pids {
		*w = append(*w, "raises limits.pids")
	}
	if stricter(mine.Time, theirs.Time) != mine.Time {
		*w = append(*w, "raises limits.time")
	}
}
