package network

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/net/dns/dnsmessage"

	"ack-run/policy/hosts"
	"ack-run/supervisor/network/dns"
	"ack-run/supervisor/network/upstream"
)

// nameSource answers the run's DNS. It cannot tell which process asks, so it resolves a name only if
// the model's commands may reach it. Any other name gets stand-ins without being resolved, and is
// judged at the connect, where the process and the port are known.
type nameSource struct{ *Network }

func (s nameSource) Addresses(ctx context.Context, name string) ([]netip.Addr, error) {
	target, table := hosts.Target{Name: name}, s.rights.Load()
	// Behind a proxy the host may have no outside DNS, but it still knows its names for itself.
	proxied := s.proxies.For(hosts.Target{Name: name, Port: 443}) != nil && !upstream.IsLocalName(ctx, name)
	if table.tools.rules.Check(target) != nil || proxied {
		// The stand-ins look public. A client that refuses private addresses then goes on to connect, and gets the
		// policy's refusal with its explanation.
		return s.standIns(name, dns.Public)
	}
	resolved, err := s.resolver.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	// A name for this machine means the run's own loopback, unless the name carries rights.
	if !slices.ContainsFunc(resolved, func(addr netip.Addr) bool { return !addr.IsLoopback() }) &&
		table.harness.model.Check(target) != nil && !s.secrets.IsListed(target) {
		return resolved, nil
	}
	answer := slices.DeleteFunc(slices.Clone(resolved), func(addr netip.Addr) bool {
		return !s.mayStandFor(target, addr) || !s.names.Claim(name, addr)
	})
	return s.completeFamilies(name, answer, resolved)
}

// mayStandFor reports whether every connection to one of a name's real addresses can be taken for one to the name.
// It cannot if the name is not allowed to lead there, if an entry allows the address by itself, or if TLS would be
// terminated with the wrong certificate.
func (s nameSource) mayStandFor(target hosts.Target, addr netip.Addr) bool {
	table := s.rights.Load()
	return !addr.IsLoopback() && addr.Zone() == "" && table.tools.rules.CheckAddress(target, addr, s.resolver.IsOwn(addr)) == nil &&
		!table.listsAddress(addr) && !s.secrets.IsListed(target) && !s.secrets.IsListed(hosts.Target{Addr: addr})
}

// completeFamilies adds a stand-in for each address family that the name has and the answer lacks. It looks public
// only if all of the name's addresses are, so a client that refuses private addresses decides as it would outside.
func (s nameSource) completeFamilies(name string, answer, resolved []netip.Addr) ([]netip.Addr, error) {
	from := dns.Public
	if slices.ContainsFunc(resolved, func(addr netip.Addr) bool { return !hosts.IsPublic(addr) }) {
		from = dns.Reserved
	}
	for i, inFamily := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if slices.ContainsFunc(resolved, inFamily) && !slices.ContainsFunc(answer, inFamily) {
			standIns, err := s.standIns(name, from)
			if err != nil {
				return nil, err
			}
			answer = append(answer, standIns[i])
		}
	}
	return answer, nil
}

// standIns returns an IPv4 address and an IPv6 one, in that order.
func (s nameSource) standIns(name string, from dns.Range) ([]netip.Addr, error) {
	v4, v6, ok := s.names.StandIns(name, from)
	if !ok {
		s.events.denied(0, hosts.Target{Name: name}, hosts.DenyMoreNames(dns.Max))
		return nil, errors.New("too many names")
	}
	return []netip.Addr{v4, v6}, nil
}

func (s nameSource) Records(ctx context.Context, name string, kind dnsmessage.Type) ([]dnsmessage.Resource, error) {
	rules := s.rights.Load().tools.rules
	target := hosts.Target{Name: name}
	if denial := rules.Check(target); denial != nil {
		s.events.denied(0, target, denial.OfLookup(name))
		return nil, dns.ErrRefused
	}
	return upstream.Records(ctx, upstream.Nameservers(), name, kind)
}
