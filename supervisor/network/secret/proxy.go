// Package secret is the credential proxy. It puts a credential's value in place of its placeholder in
// HTTP requests to the hosts that it is for, and scrubs the value from what those hosts send back.
package secret

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"ack-run/policy"
	"ack-run/policy/hosts"
)

// Proxy serves one HTTP/1 connection of a client in the run. TLS, if any, has been terminated already.
type Proxy struct {
	Target    hosts.Target
	Encrypted bool // between the supervisor and the server

	// Secrets returns those that the client may send to the target.
	Secrets func() []Secret
	// RunHelper returns the key that a key helper prints, or "" if it fails.
	RunHelper func(policy.KeyHelper) string
	// Redial connects again after the server has closed its connection.
	Redial func() (net.Conn, error)
	// Admit sees each request on its way out. It may change it, or end the connection with an error.
	Admit func(*http.Request) error
	// Deny reports what the proxy has refused.
	Deny func(*hosts.Denial)
}

// Serve passes the client's requests to the server. It returns at once, and closes both when the client is done.
func (p Proxy) Serve(client, server net.Conn) {
	unused := make(chan net.Conn, 1)
	unused <- server
	close(unused)
	transport := &http.Transport{
		DisableCompression: true, ExpectContinueTimeout: time.Second,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if conn, ok := <-unused; ok {
				return conn, nil
			}
			return p.Redial()
		},
	}
	web := http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.exchange(w, r, transport) }),
		ErrorLog: silent(), DisableGeneralOptionsHandler: true,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state != http.StateClosed && state != http.StateHijacked {
				return
			}
			transport.CloseIdleConnections()
			if conn, ok := <-unused; ok {
				conn.Close()
			}
		},
	}
	_ = web.Serve(&oneConnection{conn: client}) // fails at the second Accept, while the first connection goes on
}

// silent keeps net/http off the terminal. The client learns of a failure by its connection's end.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// oneConnection is a listener for a connection that is already accepted.
type oneConnection struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *oneConnection) Close() error   { return nil }

// exchange is one request and its reply.
type exchange struct {
	Proxy
	secrets  []Secret
	patterns patterns
	filled   bool                           // the request carries a real value
	login    struct{ written, sent string } // the Authorization header, from the client and to the server
}

func (p Proxy) exchange(w http.ResponseWriter, request *http.Request, transport http.RoundTripper) {
	x := &exchange{Proxy: p, secrets: p.withHelperKeys(p.Secrets(), request)}
	x.login.written = request.Header.Get("Authorization")
	request = x.fill(request)
	x.login.sent = request.Header.Get("Authorization")
	request.URL.Scheme, request.URL.Host = "http", p.Target.String() // the transport's connections have TLS already
	keepPath(request)
	if p.Admit(request) != nil {
		panic(http.ErrAbortHandler)
	}
	askForReadableReply(request.Header)
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
	forwarder := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: silent(),
		Rewrite: keepAsSent, ModifyResponse: x.scrubReply,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if coding, ok := errors.AsType[codingError](err); ok {
				p.Deny(hosts.DenyUnreadableReply(p.Target, coding))
			}
			panic(http.ErrAbortHandler) // a made-up 502 would pass for the server's
		},
	}
	forwarder.ServeHTTP(replyWriter{w, x.patterns}, request)
	x.patterns.scrubHeader(w.Header()) // the trailers, which are sent after this returns
}

// fill returns a copy of the request with the values that may go to the target.
func (x *exchange) fill(request *http.Request) *http.Request {
	request = copyHead(request)
	// One address serves many sites, and the Host header chooses among them.
	named, err := hosts.ParseTarget(request.Host)
	forTarget := request.Host == "" || err == nil && named.Host() == x.Target.Host()
	var forms []string
	for _, s := range x.secrets {
		forms = append(forms, s.forms()...)
		filled := copyHead(request)
		switch sent := s.fill(filled); {
		case len(sent) == 0 || !forTarget:
		case s.IsFor(x.Target, x.Encrypted):
			request, forms, x.filled = filled, append(forms, sent...), true
		default:
			x.Deny(hosts.DenyUnencrypted(x.Target, s.Name))
		}
	}
	x.patterns = newPatterns(forms)
	return request
}

// copyHead differs from Clone in sharing the trailers, which arrive later, at the body's end.
func copyHead(request *http.Request) *http.Request {
	copied := request.Clone(request.Context())
	copied.Trailer = request.Trailer
	return copied
}

// keepPath sends the path as the client wrote it. If it holds a character such as "|" or "{", net/http would
// escape it anew, and so turn %2F into a slash. An opaque path that starts with two slashes would be taken for a host.
func keepPath(request *http.Request) {
	if path, _, _ := strings.Cut(request.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		request.URL.Opaque = path
	}
}

// askForReadableReply turns down compression and HTTP/2, which would hide a value from the scrubber.
func askForReadableReply(header http.Header) {
	if header.Get("Accept-Encoding") != "" {
		header.Set("Accept-Encoding", "identity")
	}
	header.Del("Sec-WebSocket-Extensions")
	switch protocol := header.Get("Upgrade"); {
	case strings.Contains(strings.ToLower(protocol), "h2c"):
		header.Del("Upgrade")
	case protocol != "":
		header.Set("Connection", "Upgrade") // some clients leave it out, and ReverseProxy would then drop Upgrade
	}
}

// keepAsSent puts back what ReverseProxy removes for a server's protection. The client chose this server itself.
func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery, r.Out.Trailer = r.In.URL.RawQuery, r.In.Trailer
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Proxy-Authorization"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

func (x *exchange) scrubReply(reply *http.Response) (err error) {
	x.expireRejected(reply.StatusCode)
	x.restorePlaceholders(reply.Header)
	x.patterns.scrubHeader(reply.Header)
	if stream, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		scrub := scrubEachRead
		if strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
			scrub = scrubFrames
		}
		reply.Status, reply.Body = http.StatusText(reply.StatusCode), upgraded{scrub(stream, x.patterns), stream}
		return nil
	}
	var body io.Reader
	switch coding := contentCoding(reply.Header); {
	case reply.Body == http.NoBody:
		return nil
	case coding == "":
		if body, err = x.restoreLogin(reply); err == nil {
			body = scrubStream(body, x.patterns)
		}
	default:
		body, err = scrubCompressed(reply, coding, x.patterns)
		if _, unreadable := errors.AsType[codingError](err); unreadable && !x.filled {
			return nil // the request has nothing to quote
		}
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{body, reply.Body}
	return err
}

// restorePlaceholders keeps a redirect or a link to the next page working, when it repeats a key from the query.
func (x *exchange) restorePlaceholders(header http.Header) {
	for _, s := range x.secrets {
		if len(s.value) < policy.MinSecretLength {
			continue
		}
		for _, values := range [][]string{header["Location"], header["Link"]} {
			for i := range values {
				values[i] = strings.ReplaceAll(values[i], url.QueryEscape(s.value), url.QueryEscape(s.Placeholder))
			}
		}
	}
}

// restoreLogin returns the reply's body. Some Git LFS servers hand the request's Authorization header back, for the
// client to send with each object. With stars in it, git-lfs would be turned away and try again for ever.
func (x *exchange) restoreLogin(reply *http.Response) (io.Reader, error) {
	if x.login.sent == x.login.written || !strings.HasPrefix(reply.Header.Get("Content-Type"), "application/vnd.git-lfs+json") {
		return reply.Body, nil
	}
	start, err := io.ReadAll(io.LimitReader(reply.Body, maxCheckedWhole))
	reply.ContentLength = -1
	reply.Header.Del("Content-Length")
	// Only a whole JSON string is replaced, so no other copy of the value is cut and then missed by the scrubber.
	restored := strings.ReplaceAll(string(start), strconv.Quote(x.login.sent), strconv.Quote(x.login.written))
	return io.MultiReader(strings.NewReader(restored), reply.Body), err
}

// upgraded is the server's side of a connection that has left HTTP.
type upgraded struct {
	io.Reader
	io.WriteCloser
}

// CloseWrite passes on the end of the client's data.
func (u upgraded) CloseWrite() error {
	if stream, ok := u.WriteCloser.(interface{ CloseWrite() error }); ok {
		return stream.CloseWrite()
	}
	return errors.ErrUnsupported
}

// replyWriter scrubs the headers of interim replies, which ReverseProxy passes on by itself. It also
// keeps net/http from adding headers that the server has not sent.
type replyWriter struct {
	http.ResponseWriter
	patterns patterns
}

func (w replyWriter) WriteHeader(status int) {
	header := w.Header()
	w.patterns.scrubHeader(header)
	for _, name := range []string{"Content-Type", "Date"} {
		if len(header[name]) == 0 {
			header[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
