package network

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"ack-run/policy"
	"ack-run/policy/hosts"
)

// rights are what one kind of process may reach.
type rights struct {
	holder policy.Holder // selects its credentials
	rules  *hosts.Rules
	model  *hosts.Rules // only the harness has these, and they override the rules
}

// check judges dialling addr for the target. With the zero Addr, it judges resolving the target's name.
func (r rights) check(target hosts.Target, addr netip.Addr, own bool) *hosts.Denial {
	if r.model != nil && r.model.CheckAddress(target, addr, own) == nil {
		return nil
	}
	return r.rules.CheckAddress(target, addr, own)
}

// rightsTable has the rights of each kind of process in a run. It never changes: `ack-run allow` replaces it.
type rightsTable struct {
	tools, harness rights
	servers        []rights
}

func newRightsTable(plan *policy.Plan) (*rightsTable, error) {
	rules, rulesErr := plan.HostRules(plan.Layers.Persona.Network, plan.Persona)
	model, modelErr := hosts.Only("the harness's own hosts", plan.ModelHosts, plan.Layers.Root.Network.Deny)
	errs := []error{rulesErr, modelErr}
	table := &rightsTable{tools: rights{rules: rules}, harness: rights{holder: policy.Holder{Harness: true}, rules: rules, model: model}}
	for _, server := range plan.Servers {
		own := rights{holder: policy.Holder{Server: server.Name}, rules: rules}
		if server.Network.Allow != nil || server.Network.Deny != nil {
			var err error
			own.rules, err = plan.HostRules(server.Network, fmt.Sprintf("%s (its MCP server %q)", plan.Persona, server.Name))
			errs = append(errs, err)
		}
		table.servers = append(table.servers, own)
	}
	return table, errors.Join(errs...)
}

func (t *rightsTable) all() []rights { return append([]rights{t.tools, t.harness}, t.servers...) }

// with returns a table in which every process may also reach the entry.
func (t *rightsTable) with(entry hosts.Pattern) *rightsTable {
	all := t.all()
	for i := range all {
		all[i].rules = all[i].rules.With(entry)
	}
	return &rightsTable{tools: all[0], harness: all[1], servers: all[2:]}
}

// loopbackPorts are the ports of the host's loopback that at least one process may reach.
func (t *rightsTable) loopbackPorts() []netip.AddrPort {
	ports := t.harness.model.LoopbackPorts()
	for _, r := range t.all() {
		ports = append(ports, r.rules.LoopbackPorts()...)
	}
	return ports
}

// listsAddress reports whether an entry of any process's rules allows the address by itself.
func (t *rightsTable) listsAddress(addr netip.Addr) bool {
	return t.harness.model.ListsAddress(addr) || slices.ContainsFunc(t.all(), func(r rights) bool { return r.rules.ListsAddress(addr) })
}

// rightsOf gives a process that cannot be identified the rights of the model's commands.
func (n *Network) rightsOf(pid int) rights {
	table := n.rights.Load()
	if pid == 0 {
		return table.tools
	}
	process, _ := n.config.Process(pid)
	if process.IsHarness {
		return table.harness
	}
	if i := slices.IndexFunc(table.servers, func(r rights) bool { return r.holder.Server == process.Server }); i >= 0 && process.Server != "" {
		return table.servers[i]
	}
	return table.tools
}
