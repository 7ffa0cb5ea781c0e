// Package egress is a run's only way out. It answers the run's DNS, judges each TCP connection by the
// process that makes it, dials as the caller, and keeps secrets on this side. See docs/network.md.
package egress

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"ack-run/policy"
	"ack-run/supervisor/egress/intercept"
	"ack-run/supervisor/egress/names"
	"ack-run/supervisor/egress/secret"
	"ack-run/supervisor/egress/upstream"
)

// Config is what Start needs of a run.
type Config struct {
	Cgroup    *os.File
	InNetwork func(work func() error) error // as root in the run's network namespace, until Close
	RunDir    string                        // the run's folder on the host
	IsHarness func(pid int) bool
	Emit      policy.Sink
}

// Egress is the network of one run.
type Egress struct {
	config  Config
	strict  bool
	publish []uint16

	holders   atomic.Pointer[holders]
	trust     *trust
	authority *secret.Authority // nil in a run without secrets
	proxies   upstream.Proxies
	resolver  upstream.Resolver
	names     names.Table
	trap      *intercept.Trap
	events    events
	missed    chan miss

	ctx    context.Context // ends with the run
	cancel context.CancelFunc

	mu      sync.Mutex
	closers []io.Closer
}

// Prepare adds to the Plan what the run's network needs inside, and swaps its secrets for
// placeholders. env is the caller's whole environment.
func Prepare(plan *policy.Plan, env policy.Env) (*Egress, error) {
	e := &Egress{strict: plan.Strict, publish: publishedPorts(plan.Layers), trust: readTrust(env), missed: make(chan miss, maxMisses)}
	e.proxies = upstream.FindProxies(env, e.trust.roots)
	holders, err := newHolders(plan, env, nil)
	if err != nil {
		return nil, err
	}
	e.holders.Store(holders)
	var certificate []byte
	if holders.haveSecrets() {
		if e.authority, err = secret.NewAuthority(); err != nil {
			return nil, err
		}
		certificate = e.authority.PEM()
	}
	e.trust.show(plan, certificate)
	plan.Files = append(plan.Files, resolverFiles()...)
	return e, nil
}

// Start opens the network. If it fails, nothing is left to close.
func (e *Egress) Start(config Config) error {
	e.config, e.events.sink = config, config.Emit
	e.ctx, e.cancel = context.WithCancel(context.Background())
	if err := e.start(); err != nil {
		return errors.Join(err, e.Close())
	}
	return nil
}

func (e *Egress) start() error {
	var nameserver *names.Server
	err := e.config.InNetwork(func() (err error) {
		if e.trap, err = intercept.Open(e.config.Cgroup); err != nil {
			return err
		}
		if nameserver, err = names.Listen(intercept.Self4()); err != nil {
			return err
		}
		e.keep(nameserver)
		return e.reserve(e.holders.Load().loopbackPorts()...)
	})
	if err != nil {
		return err
	}
	nameserver.Serve(e.ctx, nameSource{e})
	e.trap.Serve(e.connect, e.noteMiss)
	go e.explainMisses()
	for _, port := range e.publish {
		if _, err := e.publishPort(port); err != nil {
			return err
		}
	}
	return e.serveControl()
}

func (e *Egress) keep(c io.Closer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closers = append(e.closers, c)
}

// Close takes no more connections and emits no more events. Those that are open end with their clients.
func (e *Egress) Close() error {
	e.cancel()
	e.events.stop()
	if e.trap != nil {
		e.trap.Close()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.closers {
		c.Close()
	}
	return nil
}

func (e *Egress) rightsOf(pid int) rights {
	holders := e.holders.Load()
	if pid != 0 && e.config.IsHarness(pid) {
		return holders.harness
	}
	return holders.tools
}
