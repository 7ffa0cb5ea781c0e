package network

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/network/relay"
)

// publication is one port of the host's that leads into the run.
type publication struct {
	inside    uint16
	listeners []net.Listener
}

func (n *Network) isPublished(hostPort uint16) bool { return n.publishedAt(hostPort) != 0 }

// publishedAt returns the run's port that a port of the host's leads to, or 0.
func (n *Network) publishedAt(hostPort uint16) uint16 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.published[hostPort].inside
}

// Publish shows a port of the run's loopback on the host's, until Close.
func (n *Network) Publish(ports policy.PortMap) error {
	if n.interceptor.Reserved(netip.AddrPortFrom(hosts.Localhost(), ports.Run)) {
		return &policy.HintError{
			Err: fmt.Errorf("publish port %d: inside, it leads to the host's own port %[1]d", ports.Run),
			Fix: "take it out of one list: publish is for a server in the run, and allow for one on the host",
		}
	}
	if n.publishedAt(ports.Host) == ports.Run {
		return nil
	}
	made := publication{inside: ports.Run}
	for _, addr := range localhosts(hosts.Localhost()) {
		listener, err := relay.Listen(netip.AddrPortFrom(addr, ports.Host))
		if addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)) {
			break
		} else if err != nil {
			made.close()
			return &policy.HintError{
				Err: fmt.Errorf("publish port %d: %w", ports.Host, err),
				Fix: fmt.Sprintf("choose a port above 1023 that nothing on the host uses, as in --publish %s", freePortFor(ports.Run, hostListeners())),
			}
		}
		n.keep(listener)
		made.listeners = append(made.listeners, listener)
		go relay.AcceptAll(listener.AcceptTCP, func(client *net.TCPConn) { go n.forwardInside(client, addr, ports.Run) })
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.published[ports.Host] = made
	return nil
}

// freePortFor pairs a port of the run's with the nearest one that the user can take on the host.
func freePortFor(inside uint16, taken map[uint16]bool) policy.PortMap {
	const firstUnprivileged, usualOffset = 1024, 8000
	host := inside
	if host < firstUnprivileged {
		host += usualOffset
	}
	for taken[host] && host < math.MaxUint16 {
		host++
	}
	return policy.PortMap{Host: host, Run: inside}
}

// publishFor publishes a port for a while, unless it is published already.
func (n *Network) publishFor(port uint16, while time.Duration) error {
	if n.publishedAt(port) == port {
		return nil
	}
	if err := n.Publish(policy.PortMap{Host: port, Run: port}); err != nil {
		return err
	}
	time.AfterFunc(while, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.published[port].close()
		delete(n.published, port)
	})
	return nil
}

func (p publication) close() {
	for _, listener := range p.listeners {
		listener.Close()
	}
}

// Offers returns the servers in the run that the host cannot reach. pid is a process in the run's network namespace.
func (n *Network) Offers(pid int) (offers []policy.PortMap) {
	own := map[string]bool{} // the name server and the ports that lead out of the run
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		link, _ := os.Readlink(fd)
		own[link] = true
	}
	servers := listenersIn(linux.ProcPath(pid, "net"), func(inode string) bool { return !own["socket:["+inode+"]"] })
	n.mu.Lock()
	for _, published := range n.published {
		delete(servers, published.inside)
	}
	n.mu.Unlock()
	taken := hostListeners()
	for _, port := range slices.Sorted(maps.Keys(servers)) {
		offer := freePortFor(port, taken)
		offers, taken[offer.Host] = append(offers, offer), true
	}
	return offers
}

// forwardInside connects a client on the host to the server inside, on whichever loopback address that has.
func (n *Network) forwardInside(client *net.TCPConn, family netip.Addr, port uint16) {
	for _, addr := range localhosts(family) {
		socket, err := n.config.Namespace.Dial(netip.AddrPortFrom(addr, port))
		if err != nil {
			continue
		}
		if server, err := relay.ConnOf(socket); err == nil {
			relay.Join(client, server)
			return
		}
	}
	relay.Reset(client)
}
