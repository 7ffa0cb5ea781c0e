package network

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/supervisor/network/inspect"
	"ack-run/supervisor/network/relay"
	"ack-run/supervisor/network/secret"
)

const handshakeTime = time.Minute

// forwardWithSecrets serves a connection to a credential's host. It terminates TLS if the client starts it, and
// gives HTTP to the credential proxy. Any other protocol, such as SSH, is relayed and gets no secret.
func (c *connection) forwardWithSecrets(client, server relay.Stream) {
	near, far := newPeeker(client), newPeeker(server)
	encrypted := clientOpensWith(inspect.StartsTLS, near, far)
	if encrypted {
		client, server, err := c.endTLS(near, far)
		if err != nil {
			c.report(explainHandshake(c.target, err))
			relay.Reset(near)
			relay.Reset(far)
			return
		}
		near, far = newPeeker(client), newPeeker(server)
	}
	if !clientOpensWith(inspect.StartsHTTP, near, far) {
		c.relay(near, far)
		return
	}
	secret.Proxy{
		Target: c.target, Encrypted: encrypted, Admit: c.admitRequest, RunHelper: c.runKeyHelper,
		Secrets: func() []secret.Secret { return c.secrets.For(c.rights.holder, c.target) },
		Redial:  func() (net.Conn, error) { return c.redial(encrypted) },
		Deny:    func(denial *hosts.Denial) { c.events.denied(c.pid, c.target, denial) },
	}.Serve(near, far)
}

func (n *Network) runKeyHelper(helper policy.KeyHelper) string {
	key, err := n.host.Key(helper)
	if err != nil {
		n.config.Say("warning: " + err.Error())
	}
	return key
}

// admitRequest does for the credential proxy's requests what checkRequest does for the others.
func (c *connection) admitRequest(request *http.Request) error {
	if request.Host != "" {
		if err := c.checkName(request.Host); err != nil {
			c.report(err)
			return err
		}
	}
	if c.proxy != nil && c.proxy.Plain {
		request.URL.Opaque = strings.TrimPrefix(c.origin(), "http:") + cmp.Or(request.URL.Opaque, request.URL.EscapedPath()) // net/http then sends the whole URL
		if login := c.proxy.Authorization(); login != "" {
			request.Header.Set("Proxy-Authorization", login)
		}
	}
	return nil
}

// redial is judged and logged like the first connection, as the name may have another address by now.
func (c *connection) redial(encrypted bool) (net.Conn, error) {
	again := *c
	server, err := again.dialAndLog()
	if err != nil || !encrypted {
		return server, err
	}
	verified, err := c.verifyServer(server)
	if err != nil {
		c.report(err)
		server.Close()
		return nil, err
	}
	return verified, nil
}

// endTLS verifies the server first, and then answers the client in its name.
func (c *connection) endTLS(client, server net.Conn) (near, far *tls.Conn, err error) {
	if far, err = c.verifyServer(server); err != nil {
		return nil, nil, err
	}
	config, err := c.authority.Load().Server(c.target)
	if err != nil {
		return nil, nil, err
	}
	near = tls.Server(client, config)
	return near, far, c.handshake(near)
}

// explainHandshake makes a refusal of a handshake that failed because a peer does not accept the supervisor
// in the other's place. A broken connection and an unverified server stay what they are.
func explainHandshake(target hosts.Target, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		errors.As(err, new(syscall.Errno)) || errors.As(err, new(*tls.CertificateVerificationError)) {
		return err
	}
	return deniedError{hosts.DenyHandshake(target, err)}
}

func (c *connection) verifyServer(server net.Conn) (*tls.Conn, error) {
	conn := tls.Client(server, &tls.Config{ServerName: c.target.Host(), RootCAs: c.roots(), NextProtos: []string{"http/1.1"}})
	return conn, c.handshake(conn)
}

func (c *connection) handshake(conn *tls.Conn) error {
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTime)
	defer cancel()
	return conn.HandshakeContext(ctx)
}

// peeker is a stream that can be looked at before it is read.
type peeker struct {
	relay.Stream
	in *bufio.Reader
}

func newPeeker(stream relay.Stream) peeker { return peeker{stream, bufio.NewReaderSize(stream, 32)} }

func (p peeker) Read(data []byte) (int, error) { return p.in.Read(data) }
func (p peeker) NetConn() net.Conn             { return p.Stream }

// clientOpensWith waits for whichever side speaks first, and reports whether that is the client with
// bytes that pass the test. Setting a deadline fails only on a closed connection, which the next read reports.
func clientOpensWith(test func(*bufio.Reader) bool, client, server peeker) bool {
	serverDone := make(chan struct{})
	go func() {
		defer close(serverDone)
		_, _ = server.in.Peek(1)
		_ = client.SetReadDeadline(time.Now())
	}()
	passed := test(client.in)
	_ = server.SetReadDeadline(time.Now())
	<-serverDone
	_, _ = client.SetReadDeadline(time.Time{}), server.SetReadDeadline(time.Time{})
	return passed
}
