// Package containers gives a run a container engine of its own: the machine's podman, started at its first use.
//
// Podman must mount, so it cannot be under Landlock and the gate. It is confined by what it is given:
//   - Its root is a FUSE mount, which package files serves from inside the run.
//   - Its IP sockets are made in the run's network namespace, by package engine.
//   - It is in the run's cgroup, and in a pid namespace below the run's.
//   - It shares no Unix socket with the run, over which it could be handed a descriptor. This package relays the API as bytes.
//
// So nothing in the API needs to be filtered.
package containers

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/containers/api"
	"ack-run/supervisor/containers/mappings"
	"ack-run/supervisor/network/relay"
)

// Config is what a run's Engine needs.
type Config struct {
	Box *sandbox.Sandbox
	// Refuse explains and records the request of a client in a run without the grant.
	Refuse func(pid int) *policy.Refusal
	// Launched is closed once the harness has started. The monitor starts nothing before that.
	Launched <-chan struct{}
	// Tell reaches the model and the person.
	Tell func(text string)
	// Mappings is the run's list. Lost takes its notice when the engine ends with files on it.
	Mappings mappings.File
	Lost     func(notice string)
}

// Engine serves a run's policy.EngineSocket. It is safe for concurrent use.
type Engine struct {
	config   Config
	plan     atomic.Pointer[policy.Plan] // nil without the grant
	listener func() (net.Listener, error)
	listens  atomic.Bool

	mu       sync.Mutex
	current  *instance // nil before the first use
	services map[string]*service
	closed   bool
}

// New starts nothing.
func New(config Config) *Engine {
	e := &Engine{config: config, services: map[string]*service{}}
	e.listener = sync.OnceValues(func() (net.Listener, error) {
		listener, err := config.Box.Listen(policy.EngineSocket)
		if err == nil {
			e.listens.Store(true)
			go relay.AcceptAll(listener.Accept, func(conn net.Conn) {
				client, _ := conn.(*net.UnixConn)
				go e.serve(client)
			})
		}
		return listener, err
	})
	return e
}

// Listen makes the socket, unless it exists.
func (e *Engine) Listen() error {
	_, err := e.listener()
	return err
}

// Grant lets clients through from now on. The Plan must have Granted.Engine.
func (e *Engine) Grant(plan *policy.Plan) error {
	e.plan.Store(plan)
	return errors.Join(e.Listen(), e.reserveServices(plan.Services))
}

func (e *Engine) serve(client *net.UnixConn) {
	if e.plan.Load() == nil {
		answer(client, http.StatusForbidden, func(request *http.Request) string {
			if path.Base(request.URL.Path) == "_ping" { // even `docker --version` sends one, and goes on
				return "this run has no container engine; see --grant containers"
			}
			return e.config.Refuse(linux.PeerPid(client)).Error()
		})
	} else if server, err := e.dial(); err != nil {
		answer(client, http.StatusServiceUnavailable, func(*http.Request) string { return "the container engine did not start: " + err.Error() })
	} else {
		relay.Join(client, server)
	}
}

// answer fails a client's first request as an engine would. It reads on until the client hangs up, which would otherwise
// see a reset.
func answer(client *net.UnixConn, status int, message func(*http.Request) string) {
	defer client.Close() //nolint:errcheck // nobody is left to tell
	_ = client.SetDeadline(time.Now().Add(answerTime))
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(client, http.DefaultMaxHeaderBytes)))
	if err != nil {
		return
	}
	failure := api.Error{Status: status, Message: "ack-run: " + message(request)}
	if failure.Answer(client, request) == nil && client.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, client)
	}
}

const answerTime = time.Minute

// dial starts the engine unless it is running.
func (e *Engine) dial() (*net.UnixConn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, sandbox.ErrRunEnded
	}
	if e.current != nil {
		if conn, err := e.current.dial(); err == nil {
			return conn, nil
		} else if !errors.Is(err, unix.ECONNREFUSED) {
			return nil, err
		}
		e.current.close()
	}
	var err error
	if e.current, err = start(e.config, e.plan.Load()); err != nil {
		return nil, err
	}
	return e.current.dial()
}

// hasEnded reports whether the run has, so that the engine cannot start.
func (e *Engine) hasEnded() bool {
	e.mu.Lock()
	if e.current != nil && e.current.ping() != nil {
		e.current.waiting.Wait() // podman is gone, and the engine follows once it has saved its containers' writes
	}
	e.mu.Unlock()
	conn, err := e.dial()
	if err == nil {
		conn.Close() //nolint:errcheck // nothing was sent
	}
	return errors.Is(err, sandbox.ErrRunEnded)
}

// Close releases what the supervisor holds of the engine. The run's processes must be dead.
func (e *Engine) Close() error {
	if e.listens.Load() {
		listener, _ := e.listener()
		listener.Close()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.services {
		s.listener.Close() //nolint:errcheck // only a descriptor
	}
	if e.closed = true; e.current != nil {
		e.current.close()
		e.current = nil
	}
	return nil
}
