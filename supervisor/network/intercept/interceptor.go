// Package intercept catches the TCP connections that leave a network namespace with only lo.
//
// A client's connect stays pending until the supervisor has judged and dialled, so it fails just as
// it would on a real network:
//
//	connect hook   marks the socket with the caller's pid, unless a server inside will take it
//	routes         deliver TCP for every address to lo, and leave other protocols with no route
//	sk_lookup      steers what is not loopback to one listener
//	its filter     drops the SYN, while a raw socket shows it to the supervisor with the mark
//	supervisor     answers with a reset, or sends the SYN again with a mark that the filter passes
//
// Package netns sets the first four up, as root. Security does not depend on the interception: the namespace has
// no link, so traffic that evades it goes nowhere.
package intercept

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"ack-run/policy/hosts"
	"ack-run/sandbox/netns"
	"ack-run/supervisor/network/relay"
)

// handshakeTime is how long a released client has to finish its handshake. One that is merely slow
// sends its SYN again, and starts over.
const handshakeTime = 5 * time.Second

// Interceptor keeps the connect calls of one network namespace pending until they are judged.
type Interceptor struct {
	reserve func(netip.AddrPort) (int, error)
	v4, v6  *tap // v6 is nil on a host without IPv6
	see     func(syn segment, pid int)

	mu       sync.Mutex
	pending  map[flow]chan *net.TCPConn
	reserved map[netip.AddrPort]bool
	closers  []io.Closer
}

// Attempt is a connect call that waits for Accept or Refuse. Exactly one must follow.
type Attempt struct {
	Pid int // 0 when unknown
	To  netip.AddrPort

	owner    *Interceptor
	syn      segment
	accepted chan *net.TCPConn
}

// Open takes over the taps and the listener among a namespace's sockets. reserve opens another such listener on a loopback port.
func Open(sockets netns.Sockets, reserve func(netip.AddrPort) (fd int, err error)) (in *Interceptor, err error) {
	in = &Interceptor{reserve: reserve, pending: map[flow]chan *net.TCPConn{}, reserved: map[netip.AddrPort]bool{}}
	if in.v4, err = newTap(sockets.Tap4, false); err != nil {
		return nil, err
	}
	in.keep(in.v4)
	if sockets.Tap6 >= 0 {
		if in.v6, err = newTap(sockets.Tap6, true); err != nil {
			return nil, err
		}
		in.keep(in.v6)
	}
	return in, in.acceptOn(sockets.Listener)
}

func (in *Interceptor) acceptOn(fd int) error {
	listener, err := relay.ListenerOf(fd)
	if err != nil {
		return err
	}
	in.keep(listener)
	go relay.AcceptAll(listener.AcceptTCP, in.deliver)
	return nil
}

// Reserve takes a port of the namespace's loopback, so that connections to it become attempts.
func (in *Interceptor) Reserve(port netip.AddrPort) error {
	if in.Reserved(port) || port.Addr().Is6() && in.v6 == nil {
		return nil
	}
	fd, err := in.reserve(port)
	if err != nil {
		return err
	}
	if err := in.acceptOn(fd); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reserved[port] = true
	return nil
}

// Reserved reports whether Reserve took the port.
func (in *Interceptor) Reserved(port netip.AddrPort) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.reserved[port]
}

// HasIPv6 reports whether the namespace has IPv6.
func (in *Interceptor) HasIPv6() bool { return in.v6 != nil }

// Serve calls handle, on a goroutine of its own, for each attempt until Close. It calls missed for
// a connection that the kernel has refused by itself, as nothing inside listens on that loopback port.
func (in *Interceptor) Serve(handle func(*Attempt), missed func(pid int, to netip.AddrPort)) {
	in.see = func(syn segment, pid int) {
		addr := syn.to.Addr()
		isSelf := addr == hosts.Self4() || addr == hosts.Self6()
		if syn.to.Port() == netns.ListenerPort && (isSelf || addr.IsLoopback()) {
			// Test suites count on a refusal from 127.0.0.1:1, where the listener would only drop the SYN.
			_ = in.send(syn.reset()) // the client tries again if this is lost
		} else if isSelf {
			return
		} else if addr.IsLoopback() && !in.Reserved(syn.to) {
			missed(pid, syn.to)
		} else if attempt := in.hold(syn, pid); attempt != nil {
			go handle(attempt)
		}
	}
	go in.v4.watch(in.see)
	if in.v6 != nil {
		go in.v6.watch(in.see)
	}
}

// Flush returns once Serve's functions have been called for every connect that was made before it.
func (in *Interceptor) Flush() {
	if in.see == nil {
		return
	}
	in.v4.flush(in.see)
	if in.v6 != nil {
		in.v6.flush(in.see)
	}
}

// hold returns nil for a repeated SYN, and refuses one that is over the limit.
func (in *Interceptor) hold(syn segment, pid int) *Attempt {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.pending[syn.flow] != nil {
		return nil
	}
	if len(in.pending) >= netns.MaxPending {
		_ = in.send(syn.reset()) // the client tries again if this is lost
		return nil
	}
	attempt := &Attempt{Pid: pid, To: syn.to, owner: in, syn: syn, accepted: make(chan *net.TCPConn, 1)}
	in.pending[syn.flow] = attempt.accepted
	return attempt
}

func (in *Interceptor) send(s segment) error {
	if s.to.Addr().Is4() {
		return in.v4.send(s)
	}
	return in.v6.send(s)
}

// Refuse makes the client's connect fail with ECONNREFUSED.
func (a *Attempt) Refuse() {
	a.forget()
	_ = a.owner.send(a.syn.reset()) // the client tries again if this is lost
}

// Accept lets the client's connect succeed, and returns the other end of its connection.
func (a *Attempt) Accept() (*net.TCPConn, error) {
	if err := a.owner.send(a.syn); err != nil {
		a.forget()
		return nil, err
	}
	timeout := time.NewTimer(handshakeTime)
	defer timeout.Stop()
	select {
	case conn := <-a.accepted:
		return conn, nil
	case <-timeout.C:
		a.forget()
		return nil, errors.New("the client has given up")
	}
}

func (a *Attempt) forget() {
	a.owner.mu.Lock()
	defer a.owner.mu.Unlock()
	select {
	case late := <-a.accepted:
		_ = late.Close()
	default:
		delete(a.owner.pending, a.syn.flow)
	}
}

// deliver hands a new connection to the attempt that released it.
func (in *Interceptor) deliver(conn *net.TCPConn) {
	key := flow{from: addrPort(conn.RemoteAddr()), to: addrPort(conn.LocalAddr())}
	in.mu.Lock()
	defer in.mu.Unlock()
	if accepted := in.pending[key]; accepted != nil {
		delete(in.pending, key)
		accepted <- conn
	} else {
		_ = conn.Close()
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	both := tcp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

func (in *Interceptor) keep(c io.Closer) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closers = append(in.closers, c)
}

// Close stops catching connections. The hook on the cgroup goes with the cgroup.
func (in *Interceptor) Close() {
	in.mu.Lock()
	closers := in.closers
	in.closers = nil
	in.mu.Unlock()
	for _, c := range closers {
		c.Close()
	}
}
