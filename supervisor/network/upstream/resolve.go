package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	lookupTime = 20 * time.Second
	// The resolver does not tell a record's lifetime. These are short enough for a failover.
	answerLife  = 10 * time.Second
	failureLife = time.Second
	maxAnswers  = 1024
	ownLife     = time.Second
)

type answer struct {
	ready   chan struct{}
	addrs   []netip.Addr
	err     error
	expires time.Time
}

// Resolver asks the host's resolver and /etc/hosts, and remembers the answers briefly.
type Resolver struct {
	mu      sync.Mutex
	answers *simplelru.LRU[string, *answer]

	ownMu      sync.Mutex
	own        []net.Addr
	ownExpires time.Time
}

// NewResolver returns a resolver that has asked nothing yet.
func NewResolver() *Resolver {
	answers, _ := simplelru.NewLRU[string, *answer](maxAnswers, nil) // fails only for a size below 1
	return &Resolver{answers: answers}
}

// Lookup returns the addresses of a name, best first.
func (r *Resolver) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	a := r.ask(name)
	select {
	case <-a.ready:
		return a.addrs, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Resolver) ask(name string) *answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a, ok := r.answers.Get(name); ok && (a.expires.IsZero() || time.Now().Before(a.expires)) {
		return a
	}
	a := &answer{ready: make(chan struct{})}
	r.answers.Add(name, a)
	go func() {
		defer close(a.ready)
		ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
		defer cancel()
		a.addrs, a.err = net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		for i, addr := range a.addrs {
			a.addrs[i] = addr.Unmap()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if a.expires = time.Now().Add(answerLife); a.err != nil {
			a.expires = time.Now().Add(failureLife)
		}
	}()
	return a
}

// IsLocalName reports whether /etc/hosts leads the name to the loopback. It asks no nameserver.
func IsLocalName(ctx context.Context, name string) bool {
	hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	addrs, _ := hostsFile.LookupNetIP(ctx, "ip", name)
	return slices.ContainsFunc(addrs, netip.Addr.IsLoopback)
}

// IsOwn reports whether the host has the address. If the addresses cannot be listed, it says yes, which is the safe answer.
func (r *Resolver) IsOwn(addr netip.Addr) bool {
	r.ownMu.Lock()
	defer r.ownMu.Unlock()
	if time.Now().After(r.ownExpires) {
		own, err := net.InterfaceAddrs()
		if err != nil {
			return true
		}
		r.own, r.ownExpires = own, time.Now().Add(ownLife)
	}
	return slices.ContainsFunc(r.own, func(own net.Addr) bool {
		network, ok := own.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
