package testhost

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/vishvananda/netns"
)

// The host's only link leads to a second network namespace, named outside, which stands
// for every other machine and owns all of the ranges below. Nothing leads further.
const (
	Outside = "outside"

	HostAddress  = "192.168.77.2" // the host's own end of the link
	HostAddress6 = "fd77::2"
	Nameserver   = "192.168.77.1"
)

// Range is a block of addresses that the outside namespace owns.
type Range string

// The public ranges are those set aside for documentation, which no real server has.
const (
	Public   Range = "203.0.113.0/24"
	Public6  Range = "2001:db8:77::/120"
	Private  Range = "10.77.0.0/24"
	Private6 Range = "fd77:1::/120"
)

var addressesGiven atomic.Uint32

// Next returns another address of the range. It never returns the first nine, which are
// for use by hand, and it repeats itself only after 240 calls.
func (r Range) Next() netip.Addr {
	bytes := netip.MustParsePrefix(string(r)).Addr().AsSlice()
	bytes[len(bytes)-1] = byte(10 + addressesGiven.Add(1)%240)
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

// ListenOutside listens for TCP as another machine would, on an address in one of the ranges.
func ListenOutside(addr netip.AddrPort) (net.Listener, error) {
	var listener net.Listener
	err := RunOutside(func() (err error) {
		listener, err = net.Listen("tcp", addr.String())
		return err
	})
	return listener, err
}

// RunOutside calls f in the outside namespace. Sockets that f opens stay there.
func RunOutside(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		outside, err := netns.GetFromName(Outside)
		if err != nil {
			done <- fmt.Errorf("open the network namespace %q: %w", Outside, err)
			return
		}
		defer outside.Close() //nolint:errcheck // nothing was written
		if err := netns.Set(outside); err != nil {
			done <- err
			return
		}
		done <- f()
	}()
	return <-done
}

// StartNetwork builds the outside namespace and the link to it, and serves its DNS
// for as long as this process lives. The host's first process calls it.
func StartNetwork() error {
	if err := Require(); err != nil {
		return err
	}
	err := ipBatch(
		"link set lo up",
		"netns add "+Outside,
		"link add uplink type veth peer name downlink netns "+Outside,
		"address add "+HostAddress+"/24 dev uplink",
		"address add "+HostAddress6+"/64 dev uplink nodad",
		"link set uplink up",
		"route add default via "+Nameserver,
		"route add default via fd77::1",
	)
	if err != nil {
		return err
	}
	return RunOutside(configureOutside)
}

func configureOutside() error {
	// As a router with nowhere to forward to, it refuses other addresses at once.
	for setting, value := range map[string]string{
		"ipv4/ip_forward": "1", "ipv4/icmp_ratemask": "0",
		"ipv6/conf/all/forwarding": "1", "ipv6/ip_nonlocal_bind": "1", "ipv6/conf/downlink/accept_dad": "0",
	} {
		if err := os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0); err != nil {
			return err
		}
	}
	commands := []string{
		"link set lo up",
		"address add " + Nameserver + "/24 dev downlink",
		"address add fd77::1/64 dev downlink nodad",
		"link set downlink up",
	}
	for _, r := range []Range{Public, Public6, Private, Private6} {
		commands = append(commands, fmt.Sprintf("route add local %s dev lo", r))
	}
	if err := ipBatch(commands...); err != nil {
		return err
	}
	return startDNS()
}

func ipBatch(commands ...string) error {
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("configure the network: %w: %s", err, output)
	}
	return nil
}
