//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// Server is a listener on another machine, with an address and a name of its own.
type Server struct {
	net.Listener
	Name string // resolves to IP, as do all names below it
	IP   netip.Addr
}

var serversNamed atomic.Int32

// Listen opens a TCP port on a new machine in one of testhost's ranges, until the test ends.
func (f *Fixture) Listen(where testhost.Range, port uint16) Server {
	f.T.Helper()
	server := Server{Name: fmt.Sprintf("server%d.test", serversNamed.Add(1))}
	var err error = unix.EADDRINUSE
	for errors.Is(err, unix.EADDRINUSE) {
		server.IP = where.Next()
		server.Listener, err = testhost.ListenOutside(netip.AddrPortFrom(server.IP, port))
	}
	f.Check(err)
	f.T.Cleanup(func() { server.Close() })
	f.Check(testhost.SetName(server.Name, server.IP))
	return server
}

// Serve serves HTTP at port 80 of a new machine.
func (f *Fixture) Serve(where testhost.Range, handler http.Handler) Server {
	f.T.Helper()
	server := f.Listen(where, 80)
	web := &http.Server{Handler: handler}
	go web.Serve(server)                //nolint:errcheck // returns once closed
	f.T.Cleanup(func() { web.Close() }) //nolint:errcheck // only the listener can fail to close
	return server
}

// ServeLocal serves HTTP on the host's own loopback, and returns the URL.
func (f *Fixture) ServeLocal(handler http.Handler) string {
	server := httptest.NewServer(handler)
	f.T.Cleanup(server.Close)
	return server.URL
}

// Model is a mock model on the host's loopback.
type Model struct {
	*mock.Model
	URL string
}

// Model starts a mock model.
func (f *Fixture) Model(steps ...mock.Step) Model {
	model := mock.NewModel(steps...)
	return Model{model, f.ServeLocal(model)}
}

// Harness points a real harness at the model at url, through the user's environment and settings.
// Run it with f.Run(h.Command("sudo", "ack-run", name, "dev", "--")...).
func (f *Fixture) Harness(name, url string) mock.Harness {
	f.T.Helper()
	harness, err := mock.FindHarness(name, url)
	f.Check(err)
	f.Setenv(harness.Env...)
	f.AsUser(func() error { return harness.WriteSettings(f.Home) })
	return harness
}
