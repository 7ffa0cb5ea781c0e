package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/supervisor/egress/relay"
)

const (
	maxMisses = 16
	// missLife is how long a port is left alone once looked at, as clients poll for a server to start.
	missLife = 10 * time.Second
)

// localhosts returns 127.0.0.1 and ::1, starting with the family of first. A server often has only one.
func localhosts(first netip.Addr) []netip.Addr {
	if first.Is6() {
		return []netip.Addr{netip.IPv6Loopback(), hosts.Localhost()}
	}
	return []netip.Addr{hosts.Localhost(), netip.IPv6Loopback()}
}

// reserve takes, inside, ports of the host's loopback that some process may reach. No server in
// the run can then pose as the host's. It must run in InNetwork.
func (e *Egress) reserve(ports ...netip.AddrPort) error {
	for _, port := range ports {
		addrs := []netip.Addr{port.Addr()}
		if hosts.At(port).Host() == "localhost" {
			addrs = localhosts(port.Addr())
		}
		for _, addr := range addrs {
			if err := e.trap.Reserve(netip.AddrPortFrom(addr, port.Port())); errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("open %s: a server in the run listens on that port", hosts.At(port))
			} else if err != nil {
				return fmt.Errorf("open %s: %w", hosts.At(port), err)
			}
		}
	}
	return nil
}

// miss is a connection to a loopback port on which nothing in the run listens.
type miss struct {
	pid    int
	target hosts.Target
}

func (e *Egress) noteMiss(pid int, to netip.AddrPort) {
	select {
	case e.missed <- miss{pid, hosts.At(to)}:
	default: // a port scan needs no explanation for each port
	}
}

// explainMisses logs a refusal when the client may have meant a server of the host's.
func (e *Egress) explainMisses() {
	seen := map[uint16]time.Time{}
	for {
		select {
		case <-e.ctx.Done():
			return
		case m := <-e.missed:
			if time.Since(seen[m.target.Port]) < missLife {
				continue
			}
			seen[m.target.Port] = time.Now()
			denial := e.holders.Load().tools.rules.Check(m.target)
			if denial != nil && !slices.Contains(e.publish, m.target.Port) && hostListens(m.target.Port) {
				denial.Rule = "nothing in the run listens there; a server of the host's does, but " + denial.Rule
				e.events.denied(m.pid, m.target, denial)
			}
		}
	}
}

func hostListens(port uint16) bool {
	return listsListener("/proc/self/net/tcp", port) || listsListener("/proc/self/net/tcp6", port)
}

func listsListener(table string, port uint16) bool {
	const listening = "0A"
	file, err := os.Open(table)
	if err != nil {
		return false
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); { // after the heading; listeners come first
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			break
		}
		if strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) {
			return true
		}
	}
	return false
}

func publishedPorts(layers policy.Layers) []uint16 {
	ports := slices.Concat(layers.Root.Network.Publish, layers.Persona.Network.Publish, layers.Flags.Network.Publish)
	slices.Sort(ports)
	return slices.Compact(ports)
}

// publishPort shows a port of the run's loopback on the host's, until Close or until it is closed.
func (e *Egress) publishPort(port uint16) (listeners []io.Closer, err error) {
	if e.trap.Reserved(netip.AddrPortFrom(hosts.Localhost(), port)) {
		return nil, fmt.Errorf("publish port %d: inside, it leads to the host's own port %[1]d; take it out of one list", port)
	}
	for _, addr := range localhosts(hosts.Localhost()) {
		listener, err := relay.Listen(netip.AddrPortFrom(addr, port))
		if addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)) {
			break
		} else if err != nil {
			return listeners, &policy.HintError{
				Err: fmt.Errorf("publish port %d: %w", port, err), Fix: "choose a port above 1023 that nothing on the host uses",
			}
		}
		e.keep(listener)
		listeners = append(listeners, listener)
		go relay.AcceptAll(listener.AcceptTCP, func(visitor *net.TCPConn) { go e.admit(visitor, addr, port) })
	}
	return listeners, nil
}

func (e *Egress) admit(visitor *net.TCPConn, family netip.Addr, port uint16) {
	var server *net.TCPConn
	err := e.config.InNetwork(func() (err error) {
		for _, addr := range localhosts(family) {
			if server, err = new(net.Dialer).DialTCP(e.ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr, port)); err == nil {
				break
			}
		}
		return err
	})
	if err != nil {
		relay.Reset(visitor)
		return
	}
	relay.Join(visitor, server)
}
