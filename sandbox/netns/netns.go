// Package netns sets up a run's network namespace, which has only lo, and opens the sockets in it that
// need root. It runs in the monitor, whose threads are in that namespace. Package intercept, which
// uses the sockets, explains how they fit together.
package netns

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
)

// ListenerPort is out of the run's reach for bind, so the listener takes no port from it.
const ListenerPort = 1

// Sockets are the descriptors through which the supervisor serves a run's network.
type Sockets struct {
	Listener       int // takes every TCP connection that is not for loopback
	DNSUDP, DNSTCP int // port 53 of the run's IPv4 address
	Tap4, Tap6     int // raw sockets that see each SYN; Tap6 is -1 on a host without IPv6
}

// List returns the descriptors in the order that SocketsFrom takes.
func (s Sockets) List() []int {
	if s.Tap6 < 0 {
		return []int{s.Listener, s.DNSUDP, s.DNSTCP, s.Tap4}
	}
	return []int{s.Listener, s.DNSUDP, s.DNSTCP, s.Tap4, s.Tap6}
}

// SocketsFrom is the reverse of List.
func SocketsFrom(fds []int) Sockets {
	fds = append(fds, -1)
	return Sockets{fds[0], fds[1], fds[2], fds[3], fds[4]}
}

// Open gives the namespace its own two addresses, its routes and its sockets. mark tells the supervisor's own
// packets from the run's. The steering of connections lasts until the process ends.
func Open(mark uint32, self4, self6 netip.Addr) (s Sockets, err error) {
	stopPacing()
	hasIPv6, err := addRoutes(self4, self6)
	if err != nil {
		return s, fmt.Errorf("route the run's network: %w", err)
	}
	if s.Tap4, err = openTap(unix.AF_INET, mark); err != nil {
		return s, err
	}
	anywhere := netip.IPv4Unspecified()
	if s.Tap6 = -1; hasIPv6 {
		if s.Tap6, err = openTap(unix.AF_INET6, mark); err != nil {
			return s, err
		}
		anywhere = netip.IPv6Unspecified()
	}
	if s.Listener, err = Listen(netip.AddrPortFrom(anywhere, ListenerPort), mark); err != nil {
		return s, err
	}
	nameserver := netip.AddrPortFrom(self4, 53)
	if s.DNSUDP, err = bound(unix.SOCK_DGRAM, nameserver, nil); err == nil {
		s.DNSTCP, err = bound(unix.SOCK_STREAM, nameserver, nil)
	}
	if err != nil {
		return s, fmt.Errorf("open the run's nameserver: %w", err)
	}
	return s, bpf.Steer(s.Listener, self4, self6)
}
