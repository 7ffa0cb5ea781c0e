package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Lists are one layer's entries. A nil Allow is not given; an empty one allows nothing.
type Lists struct {
	Allow, Deny []string
}

// Layers are the network lists of a run.
type Layers struct {
	Root, Persona Lists
	PersonaName   string   // for refusals
	Flags         []string // these beat the persona, never root
	Strict        bool     // flags are refused, so no fix may suggest one
}

// Rules judges connections. It never changes, so it is safe for concurrent use.
type Rules struct {
	root, persona layer
	flags         []Pattern
	strict        bool
}

type layer struct {
	owner       string
	allow, deny []Pattern
	closedBy    string // the rule that closes all but allow, if there is one
}

const rootOwner = "root's policy"

// New compiles the layers, and reports every bad entry.
func New(layers Layers) (*Rules, error) {
	persona := "the persona"
	if layers.PersonaName != "" {
		persona = "persona " + layers.PersonaName
	}
	r := &Rules{strict: layers.Strict}
	var errs [3]error
	r.root, errs[0] = newLayer(rootOwner, layers.Root)
	r.persona, errs[1] = newLayer(persona, layers.Persona)
	r.flags, errs[2] = parseAll("--allow-net", layers.Flags, ParseAllow)
	return r, errors.Join(errs[:]...)
}

// Only makes rules that reach these entries and nothing else. Of the layers, only what root denies by name or
// address still holds.
func Only(owner string, entries, rootDeny []string) (*Rules, error) {
	only, err := newLayer(owner, Lists{Allow: append([]string{}, entries...)})
	root, rootErr := newLayer(rootOwner, Lists{Deny: rootDeny})
	root.closedBy = ""
	return &Rules{root: root, persona: only}, errors.Join(err, rootErr)
}

func newLayer(owner string, lists Lists) (layer, error) {
	allow, allowErr := parseAll("network.allow of "+owner, lists.Allow, ParseAllow)
	deny, denyErr := parseAll("network.deny of "+owner, lists.Deny, Parse)
	l := layer{owner: owner, allow: allow}
	if lists.Allow != nil {
		l.closedBy = "it is not in network.allow of " + owner
	}
	for _, p := range deny {
		if p.IsAny() && p.port == 0 {
			l.closedBy = `network.deny "*" of ` + owner
		} else {
			l.deny = append(l.deny, p)
		}
	}
	return l, errors.Join(allowErr, denyErr)
}

func parseAll(list string, entries []string, parse func(string) (Pattern, error)) ([]Pattern, error) {
	var patterns []Pattern
	var errs []error
	for _, entry := range entries {
		if p, err := parse(entry); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", list, err))
		} else {
			patterns = append(patterns, p)
		}
	}
	return patterns, errors.Join(errs...)
}

// With returns the rules with one more flag entry.
func (r *Rules) With(p Pattern) *Rules {
	wider := *r
	wider.flags = append(slices.Clip(r.flags), p)
	return &wider
}

// Check judges a target before any name is resolved. For an address the answer is final, unless
// it is the host's own. A name that passes may be resolved, and its addresses go to CheckAddress.
func (r *Rules) Check(t Target) *Denial { return r.CheckAddress(t, t.Addr, false) }

// CheckAddress judges dialling addr for the target. own says that addr is one of the host's.
func (r *Rules) CheckAddress(t Target, addr netip.Addr, own bool) *Denial {
	addr = addr.Unmap().WithZone("")
	c := public
	if addr.IsValid() {
		c = classify(addr)
	}
	if own && c == public {
		c = private
	}
	entry := t
	if c > private {
		entry = Target{Addr: addr, Port: t.Port}
	}
	matches := func(p Pattern) bool { return p.Matches(t) }
	leads := func(p Pattern) bool { return p.leadsTo(t, addr, c) }
	const askRoot = "Only root can change that, in /etc/ack-run/policy.json."

	if rule := r.root.refuses(t, addr); rule != "" {
		return deny(t, rule, askRoot)
	}
	if c != public && r.root.closedBy != "" && !slices.ContainsFunc(r.root.allow, leads) {
		return deny(t, r.root.closedBy, askRoot)
	}
	if rule := r.persona.refuses(t, addr); rule != "" {
		// A flag lifts the rule if it names the target and is explicit enough for the address.
		if !slices.ContainsFunc(r.flags, matches) || c != public && !slices.ContainsFunc(r.flags, leads) {
			return r.denyUnless(t, rule, t)
		}
	}
	if c == public || slices.ContainsFunc(r.flags, leads) || slices.ContainsFunc(r.persona.allow, leads) || slices.ContainsFunc(r.root.allow, leads) {
		return nil
	}
	rule := fmt.Sprintf("%s is a %s address, and those are closed", addr, c)
	if own || c == loopback {
		rule = fmt.Sprintf("%s is the host's own address, and its services are closed", addr)
	}
	if c == unusable {
		return deny(t, rule, "No entry opens one.")
	}
	return r.denyUnless(t, rule, entry)
}

// CheckEntry says why adding p to the flags could open nothing, as far as the entry itself shows.
func (r *Rules) CheckEntry(p Pattern) *Denial {
	t := Target{Name: p.name, Port: p.port}
	if p.prefix.IsSingleIP() {
		t.Addr = p.prefix.Addr()
	}
	if t.Name != "" || t.Addr.IsValid() {
		return r.With(p).Check(t)
	}
	if r.root.closedBy != "" && !slices.ContainsFunc(r.root.allow, func(root Pattern) bool { return root.text == p.text || root.IsAny() && !p.prefix.IsValid() }) {
		return &Denial{What: fmt.Sprintf("connect to %q", p), Rule: r.root.closedBy, Fix: "Name one host that it allows."}
	}
	return nil
}

// refuses names the rule of this layer that stops the target, if one does.
func (l layer) refuses(t Target, addr netip.Addr) string {
	resolved := Target{Addr: addr, Port: t.Port}
	for _, p := range l.deny {
		// A target without a port is not refused by an entry that denies only one port.
		if (t.Port != 0 || p.port == 0) && (p.Matches(t) || p.Matches(resolved)) {
			return fmt.Sprintf("network.deny %q of %s", p, l.owner)
		}
	}
	if slices.ContainsFunc(l.allow, func(p Pattern) bool { return p.Matches(t) }) {
		return ""
	}
	return l.closedBy
}

// denyUnless refuses a target that the entry would open.
func (r *Rules) denyUnless(t Target, rule string, entry Target) *Denial {
	if r.strict {
		return deny(t, rule, fmt.Sprintf("The policy is strict, so only the persona's network lists can allow %s.", entry))
	}
	denial := deny(t, rule, "")
	denial.Entry = entry.String()
	return denial
}

// Open reports whether the rules leave the whole public internet open. If they do not, the name
// that a request carries matters as well as the address that it goes to.
func (r *Rules) Open() bool {
	return r.root.closedBy == "" && r.persona.closedBy == "" && len(r.root.deny)+len(r.persona.deny) == 0
}

// ListsAddress reports whether an allow entry is an address or a range that covers addr, on any port.
func (r *Rules) ListsAddress(addr netip.Addr) bool {
	return slices.ContainsFunc(slices.Concat(r.root.allow, r.persona.allow, r.flags), func(p Pattern) bool {
		return p.prefix.IsValid() && p.Matches(Target{Addr: addr})
	})
}

// LoopbackPorts are the places on the host's loopback that the rules reach.
func (r *Rules) LoopbackPorts() []netip.AddrPort {
	var ports []netip.AddrPort
	for _, p := range slices.Concat(r.root.allow, r.persona.allow, r.flags) {
		if port, ok := p.Loopback(); ok && r.Check(At(port)) == nil {
			ports = append(ports, port)
		}
	}
	return ports
}

// HasFlagFor reports whether an entry of the flags matches the target.
func (r *Rules) HasFlagFor(t Target) bool {
	return slices.ContainsFunc(r.flags, func(p Pattern) bool { return p.Matches(t) })
}
