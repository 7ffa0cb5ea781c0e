package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// Pattern is one entry of a network list. With no port it matches every port.
//
//   - *:443  example.com  *.example.com:443  10.0.0.5  10.0.0.0/8:22  [2001:db8::/32]:443  localhost:5432
type Pattern struct {
	text   string
	name   string       // an exact name, or
	suffix string       // ".example.com" for the names below it, or
	prefix netip.Prefix // addresses; with none of the three, any host
	port   uint16
}

// Parse reads an entry of a deny list.
func Parse(entry string) (Pattern, error) {
	p, err := parsePattern(strings.TrimSpace(entry))
	if err != nil {
		return Pattern{}, fmt.Errorf("bad host %q: %w", entry, err)
	}
	p.text = strings.TrimSpace(entry)
	return p, nil
}

// ParseAllow reads an entry that opens something. It is stricter than Parse.
func ParseAllow(entry string) (Pattern, error) {
	p, err := Parse(entry)
	if err == nil && p.prefix.Addr().IsLoopback() && (p.port == 0 || !p.prefix.IsSingleIP()) {
		return Pattern{}, fmt.Errorf(`bad host %q: the host's loopback is opened one port at a time, as in "localhost:5432"; the run's own loopback always works`, entry)
	}
	if err == nil && p.prefix.IsSingleIP() && p.prefix.Addr().IsUnspecified() {
		return Pattern{}, fmt.Errorf(`bad host %q: a server listens on that address, but is reached by another, as in "localhost:5432"`, entry)
	}
	return p, err
}

func parsePattern(entry string) (Pattern, error) {
	host, port, err := splitPort(entry)
	if err != nil {
		return Pattern{}, err
	}
	switch {
	case host == "":
		return Pattern{}, errors.New(`it names no host; "*" is the public internet`)
	case host == "*":
		return Pattern{port: port}, nil
	case strings.HasPrefix(host, "*."):
		name, err := parseName(host[2:])
		return Pattern{suffix: "." + name, port: port}, err
	case strings.Contains(host, "/"):
		prefix, err := netip.ParsePrefix(host)
		if err != nil || prefix.Addr().Is4In6() {
			return Pattern{}, errors.New(`it is not a range such as "10.0.0.0/8", and a host has no path`)
		}
		return Pattern{prefix: prefix.Masked(), port: port}, nil
	}
	t, err := ParseTarget(entry)
	return Pattern{name: t.Name, prefix: netip.PrefixFrom(t.Addr, t.Addr.BitLen()), port: port}, err
}

// String is the entry as it was written.
func (p Pattern) String() string { return p.text }

// IsAny reports whether the entry is "*" or "*:PORT".
func (p Pattern) IsAny() bool { return p.name == "" && p.suffix == "" && !p.prefix.IsValid() }

// HasPort reports whether the entry is for one port.
func (p Pattern) HasPort() bool { return p.port != 0 }

// Matches reports whether the entry covers the target. Names match whole labels.
func (p Pattern) Matches(t Target) bool {
	switch {
	case p.port != 0 && t.Port != 0 && p.port != t.Port:
		return false
	case p.name != "":
		return t.Name == p.name
	case p.suffix != "":
		return strings.HasSuffix(t.Name, p.suffix)
	case p.prefix.IsValid():
		inner, _ := embedded(t.Addr)
		return p.prefix.Contains(t.Addr) || p.prefix.Contains(inner) || isLocalhost(t.Addr) && isLocalhost(p.prefix.Addr())
	}
	return true
}

// Loopback is the port of the host's loopback that the entry opens, if it opens one.
func (p Pattern) Loopback() (netip.AddrPort, bool) {
	return netip.AddrPortFrom(p.prefix.Addr(), p.port), p.prefix.Addr().IsLoopback()
}

// leadsTo reports whether the entry is explicit enough for the address, of class c, that t has.
func (p Pattern) leadsTo(t Target, addr netip.Addr, c class) bool {
	literal := p.prefix.IsValid() && p.Matches(Target{Addr: addr, Port: t.Port})
	switch c {
	case public:
		return true
	case private:
		return literal || p.name != "" && p.Matches(t)
	case linkLocal, loopback:
		return literal && classify(p.prefix.Addr()) == c
	default:
		return false
	}
}
