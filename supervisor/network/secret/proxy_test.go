package secret

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/policy/hosts"
)

const (
	value       = "real/token+value"
	placeholder = "placeholder-of-the-token"
	stars       = "****************"
)

// rig is a client whose connections go through a Proxy to a server on the loopback.
type rig struct {
	*testing.T
	client  *http.Client
	dial    func() net.Conn
	denials chan *hosts.Denial
}

func newRig(t *testing.T, handler http.HandlerFunc) rig {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	store, err := NewStore([]policy.Credential{{Name: "TOKEN", Hosts: []string{"api.test"}, Placeholder: placeholder, Value: value}})
	if err != nil {
		t.Fatal(err)
	}
	r := rig{T: t, denials: make(chan *hosts.Denial, 8)}
	target := hosts.Target{Name: "api.test", Port: 443}
	proxy := Proxy{
		Target: target, Encrypted: true, Secrets: func() []Secret { return store.For(policy.Holder{}, target) },
		Redial: func() (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) },
		Admit:  func(*http.Request) error { return nil }, Deny: func(denial *hosts.Denial) { r.denials <- denial },
	}
	r.dial = func() net.Conn {
		inside, outside := net.Pipe()
		t.Cleanup(func() { inside.Close() })
		if far, err := proxy.Redial(); err == nil {
			proxy.Serve(outside, far)
		}
		return inside
	}
	r.client = &http.Client{
		Transport:     &http.Transport{DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return r
}

// get sends the placeholder. The test ends the reply's body.
func (r rig) get(path string) (*http.Response, error) {
	request, _ := http.NewRequest(http.MethodGet, "http://api.test"+path, nil)
	request.Header.Set("X-Key", placeholder)
	request.Header.Set("Accept-Encoding", "gzip, br")
	return r.client.Do(request)
}

type reply struct {
	header, trailer http.Header
	body            string
}

func (r rig) fetch(path string) reply {
	r.Helper()
	got, err := r.get(path)
	if err != nil {
		r.Fatal(err)
	}
	body, err := io.ReadAll(got.Body)
	if err := errors.Join(err, got.Body.Close()); err != nil {
		r.Fatal(err)
	}
	return reply{got.Header, got.Trailer, string(body)}
}

func flush(w http.ResponseWriter, text string) {
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush()
}

func TestValueIsScrubbedFromEveryPartOfAReply(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Key")
		if key != value || r.Header.Get("Accept-Encoding") != "identity" || r.URL.RawQuery != "a=1;b&key="+url.QueryEscape(value) {
			t.Errorf("the server got %v with %v", r.URL, r.Header)
		}
		w.Header().Set("X-Seen", key)
		w.Header().Set("Link", "</next?key="+url.QueryEscape(key)+">")
		for i := range key {
			flush(w, key[i:i+1])
		}
		w.Header().Set(http.TrailerPrefix+"X-Last", key)
		fmt.Fprint(w, " ", strings.ReplaceAll(key, "/", `\/`), " ", url.QueryEscape(key), " real/")
	})
	got := r.fetch("/?a=1;b&key=" + placeholder)
	if got.body != stars+" "+stars+"* "+stars+"**** real/" || got.header.Get("X-Seen") != stars || got.trailer.Get("X-Last") != stars ||
		got.header.Get("Link") != "</next?key="+placeholder+">" {
		t.Errorf("got %+v", got)
	}
}

func TestInterimReplyIsScrubbed(t *testing.T) {
	conn := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", r.Header.Get("X-Key"))
		w.WriteHeader(http.StatusEarlyHints)
	}).dial()
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\nX-Key: %s\r\n\r\n", placeholder)
	if got, _ := io.ReadAll(conn); !bytes.HasPrefix(got, []byte("HTTP/1.1 103")) || bytes.Count(got, []byte(stars)) != 2 {
		t.Errorf("got %s", got)
	}
}

func TestValueInsideBase64IsScrubbed(t *testing.T) {
	p := newPatterns(Secret{value: value}.forms())
	for _, before := range []string{"", "a", "ab", "abc"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + value + "after"))
		if got := string(p.scrub([]byte(encoded))); strings.Count(got, "*") < len(value)*4/3-1 {
			t.Errorf("%s became %s", encoded, got)
		}
	}
}

func TestCompressedReplies(t *testing.T) {
	for name, codec := range map[string]struct {
		coding string
		encode func(io.Writer) compressor
		decode func(io.Reader) (io.Reader, error)
	}{
		"gzip": {"gzip", func(w io.Writer) compressor { return gzip.NewWriter(w) }, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
		"zlib": {"deflate", func(w io.Writer) compressor { return zlib.NewWriter(w) }, func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }},
		"raw deflate": {"deflate", func(w io.Writer) compressor { encoder, _ := flate.NewWriter(w, 9); return encoder },
			func(r io.Reader) (io.Reader, error) { return flate.NewReader(r), nil }},
	} {
		t.Run(name, func(t *testing.T) {
			padding := strings.Repeat("x", pieceSize-5) // puts the value across two reads
			compress := func(text string) string {
				var out strings.Builder
				encoder := codec.encode(&out)
				fmt.Fprint(encoder, padding, text)
				_ = encoder.Close()
				return out.String()
			}
			r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Encoding", codec.coding)
				switch r.URL.Path {
				case "/clean":
					fmt.Fprint(w, compress("a file"))
				case "/whole":
					fmt.Fprint(w, compress(value))
				default:
					flush(w, compress(value))
				}
			})
			if r.fetch("/clean").body != compress("a file") {
				t.Error("a download without a secret has changed")
			}
			for _, path := range []string{"/whole", "/chunked"} {
				decoded, err := codec.decode(strings.NewReader(r.fetch(path).body))
				if err != nil {
					t.Fatal(err)
				}
				if got, err := io.ReadAll(decoded); string(got) != padding+stars || err != nil {
					t.Errorf("%s ends with %q, %v", path, bytes.TrimLeft(got, "x"), err)
				}
			}
		})
	}
}

func TestCompressedStreamStaysAStream(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		encoder := gzip.NewWriter(w)
		fmt.Fprintln(encoder, "data:", value)
		_ = encoder.Flush()
		flush(w, "")
		<-r.Context().Done() // ends when the client leaves
	})
	got, err := r.get("/")
	if err != nil {
		t.Fatal(err)
	}
	defer got.Body.Close()
	decoded, err := gzip.NewReader(got.Body)
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(decoded).ReadString('\n'); line != "data: "+stars+"\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestReplyInAnUnknownCodingIsRefusedIfItCouldQuoteAValue(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "opaque")
	})
	if got, err := r.get("/"); err == nil {
		got.Body.Close()
		t.Fatal("the reply was passed on")
	}
	if denial := <-r.denials; !strings.Contains(denial.Rule, `"br"`) {
		t.Errorf("the denial is %+v", denial)
	}
	got, err := r.client.Get("http://api.test/")
	if err != nil {
		t.Fatalf("a request without a credential failed: %v", err)
	}
	got.Body.Close()
}

func TestCutReplyFailsAndShowsNoPartOfTheValue(t *testing.T) {
	got, err := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "key "+value[:len(value)-1])
		panic(http.ErrAbortHandler)
	}).get("/")
	if err != nil {
		t.Fatal(err)
	}
	defer got.Body.Close()
	if body, err := io.ReadAll(got.Body); string(body) != "key " || err == nil {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestRequestsArriveAsSentAcrossAReconnect(t *testing.T) {
	conn := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.Header, " ", string(body), " ", r.Trailer)
	}).dial()
	in := bufio.NewReader(conn)
	for _, c := range [][2]string{
		{"PUT //a%2Fb/../c?x HTTP/1.1\r\nHost: api.test\r\nX-Forwarded-For: me\r\nContent-Length: 2\r\n\r\nhi", "PUT //a%2Fb/../c?x map[Content-Length:[2] X-Forwarded-For:[me]] hi map[]"},
		{"POST / HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n", "POST / map[] hi map[Sum:[1]]"},
		{"GET / HTTP/1.1\r\nHost: other.test\r\nX-Key: " + placeholder + "\r\n\r\n", "GET / map[X-Key:[" + placeholder + "]]  map[]"},
	} {
		fmt.Fprint(conn, c[0])
		got, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(got.Body)
		if err := errors.Join(err, got.Body.Close()); string(body) != c[1] || len(got.Header) != 1 || err != nil {
			t.Errorf("got %q with %v, %v; want %q", body, got.Header, err, c[1])
		}
	}
}

func TestStoreGivesEachHolderItsOwn(t *testing.T) {
	listed := []string{"api.test"}
	store, err := NewStore([]policy.Credential{
		{Name: "SHARED", Hosts: listed}, {Name: "MODEL", Hosts: listed, Holder: policy.Holder{Harness: true}, Placeholder: "p", Value: "model"},
		{Name: "TICKETS", Hosts: listed, Holder: policy.Holder{Server: "tickets"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"SHARED", "SHARED", "MODEL", "TICKETS", "UNLISTED"} {
		store.Add(name, placeholder+name, name)
	}
	store.Add("SHARED", placeholder+"2", "SECOND")
	store.Add("SHARED", "short", "never")
	store.Add("SHARED", placeholder+"3", "a\r\nX-Injected: b")
	for holder, want := range map[policy.Holder]string{
		{}: "SHARED SECOND ", {Harness: true}: "model SHARED SECOND ", {Server: "tickets"}: "SHARED TICKETS SECOND ",
	} {
		var got string
		for _, s := range store.For(holder, hosts.Target{Name: "api.test", Port: 443}) {
			got += s.value + " "
		}
		if got != want || store.For(holder, hosts.Target{Name: "other.test", Port: 443}) != nil {
			t.Errorf("%v gets %q, want %q and only for its host", holder, got, want)
		}
	}
}

func TestPathArrivesAsItWasSent(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	for _, path := range []string{"/group%2Fproject/{id}|x?a=|", "/a[0]^", "//a/../b?", "/%c3%bc"} {
		conn := r.dial()
		fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: api.test\r\n\r\n", path)
		if got, _ := io.ReadAll(conn); !bytes.HasSuffix(got, []byte("\r\n\r\n"+path)) {
			t.Errorf("%s: got %s", path, got)
		}
	}
}

func TestLFSReplyHandsBackTheClientsOwnLogin(t *testing.T) {
	const batch = `{"header": {"Authorization": %q}, "seen": %q}`
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json; charset=utf-8")
		fmt.Fprintf(w, batch, r.Header.Get("Authorization"), password)
	})
	request, _ := http.NewRequest(http.MethodPost, "http://api.test/a.git/info/lfs/objects/batch", nil)
	request.SetBasicAuth("me", placeholder)
	reply, err := r.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(reply.Body)
	if want := fmt.Sprintf(batch, request.Header.Get("Authorization"), stars); string(got) != want || errors.Join(err, reply.Body.Close()) != nil {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}
