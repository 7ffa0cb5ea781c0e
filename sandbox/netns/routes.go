package netns

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	loIndex  = 1
	tcpTable = 100
)

func loopback() netlink.Link { return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loIndex}} }

// addRoutes brings lo up, gives it the run's addresses, without which getaddrinfo takes a family for absent, and
// delivers TCP for any address to lo. The rest has no route, so QUIC and ping fail at once.
func addRoutes(self4, self6 netip.Addr) (hasIPv6 bool, err error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return false, err
	}
	defer handle.Close()
	if err := handle.LinkSetUp(loopback()); err != nil {
		return false, err
	}
	if err := addFamily(handle, unix.AF_INET, self4); err != nil {
		return false, err
	}
	err = addFamily(handle, unix.AF_INET6, self6)
	// These are how a kernel says that IPv6 is left out or switched off.
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return true, err
}

// stopPacing picks the congestion control that every kernel has. A host's default such as BBR would pace
// lo with timers, which makes a download half again as slow. A failure only costs time.
func stopPacing() { _ = os.WriteFile("/proc/sys/net/ipv4/tcp_congestion_control", []byte("reno"), 0) }

// AllowLowPorts lets the run listen on ports such as 80, which containers publish. The listener's port and the nameserver's
// stay out of its reach. If this fails, the engine says that it cannot take the port.
func AllowLowPorts() {
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("54"), 0)
}

func addFamily(handle *netlink.Handle, family int, self netip.Addr) error {
	bits := self.BitLen()
	address := &netlink.Addr{IPNet: &net.IPNet{IP: self.AsSlice(), Mask: net.CIDRMask(bits, bits)}, Flags: unix.IFA_F_NODAD}
	if err := handle.AddrAdd(loopback(), address); err != nil {
		return err
	}
	err := handle.RouteAdd(&netlink.Route{
		LinkIndex: loIndex, Table: tcpTable, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST,
		Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}, Src: self.AsSlice(),
	})
	if err != nil {
		return err
	}
	rule := netlink.NewRule()
	rule.Family, rule.Table, rule.IPProto = family, tcpTable, unix.IPPROTO_TCP
	return handle.RuleAdd(rule)
}
