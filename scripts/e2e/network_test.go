//go:build e2e

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/scripts/testhost"
)

// fetchEach defines a shell function that prints, for each URL, its answer or curl's status.
const fetchEach = `try() { for url; do echo "$url: $(curl -sgm 20 $options "$url" || echo "failed $?")"; done; }; `

func TestNetworkIsThePublicInternetByDefault(t *testing.T) {
	t.Parallel()
	f := New(t)
	four, six := f.site(testhost.Public, nil, nil), f.site(testhost.Public6, nil, nil)
	private, private6 := f.site(testhost.Private, nil, nil), f.site(testhost.Private6, nil, nil)
	own, err := net.Listen("tcp", ":0")
	f.Check(err)
	defer own.Close()
	serveStreams(own, func(net.Conn) { t.Error("the run reached a server of the host's") })
	port := netip.MustParseAddrPort(own.Addr().String()).Port()
	// The host also has a public address, as a rented server does.
	public := fmt.Sprintf("198.51.100.%d", f.UID%250+1)
	f.Check(exec.Command("ip", "address", "add", public+"/32", "dev", "uplink").Run())
	f.Check(testhost.SetName("rebound."+four.Name, netip.MustParseAddr(public)))

	open := []string{four.Name, four.IP.String(), six.Name, "[" + six.IP.String() + "]"}
	closed := []string{private.Name + ":80", private.IP.String() + ":80", "[" + private6.IP.String() + "]:80"}
	for _, host := range []string{testhost.HostAddress, public, "rebound." + four.Name, "localhost"} {
		closed = append(closed, fmt.Sprintf("%s:%d", host, port))
	}
	result := f.Sandboxed("dev", fetchEach+"env; try "+policy.ShellWords(append(open, closed...)...)+
		"; try "+four.Name+":81 no-such-name.test").OK().Omits(`(?i)_proxy=`)
	for _, host := range open {
		result.Prints(`^\Q` + host + `: hello\E`)
	}
	denials := f.logged(policy.EventDeny)
	for _, host := range closed {
		result.Prints(`^\Q` + host + `: failed 7\E$`) // connect itself fails
		f.expect("the refusals", denials, `^\Q`+host+`\E refused to connect .* --allow-net '?\Q`+host+`\E`)
	}
	result.Prints(`:81: failed 7$`).Prints(`no-such-name.test: failed 6$`)
	f.expect("the connections", f.logged(policy.EventConnect), "^"+four.Name+":80 $", "^"+four.Name+":81 .*refused")
	f.expectNo("the private servers' requests", private.seen()+private6.seen(), "GET")

	f.Sandboxed("dev", fetchEach+"try "+private.Name+" "+closed[5], "--allow-net", private.Name).OK().Prints("hello").Prints("failed 7")
	f.Sandboxed("dev", fetchEach+"try "+private.Name, "--allow-net", "*.test").OK().Prints("failed 7")
}

func TestNetworkAllowListHoldsForRealClients(t *testing.T) {
	t.Parallel()
	f := New(t)
	web := f.site(testhost.Public, f.companyAuthority(), nil)
	good, bad := "a.good."+web.Name, "bad."+web.Name // one address serves both
	f.Write("clients", fmt.Sprintf(`#!/bin/sh
for host in %s %s; do
	curl -s https://$host/curl || echo curl refused
	node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log, e => console.log("node", e.cause.code))' https://$host/node
	python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' https://$host/python 2>&1 | tail -1
	GH_ENTERPRISE_TOKEN=none gh api --hostname $host go 2>&1 | tail -1
done
curl -s http://%[1]s/plain || echo port refused
curl -s --connect-to %[2]s:443:%[1]s:443 https://%[2]s/fronted || echo hello refused
curl -s --connect-to :443:%[1]s:443 https://b.good.%[3]s/sibling
python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("%[1]s", 443))' 2>&1 | tail -1
`, good, bad, web.Name))
	persona := f.personaWith(`"policy": {"network": {"allow": ["*.good.%s:443"]}}`, web.Name)
	f.Sandboxed(persona, "./clients").OK().Prints("^curl refused").Prints("^node ECONNREFUSED").Prints("URLError.*refused").
		Prints("dial tcp .*refused").Prints("^port refused").Prints("^hello refused").Prints("Network is unreachable")
	f.expect("the requests", web.seen(), "GET /curl", "GET /node", "GET /python", "GET /api/v3/go", "GET /sibling")
	f.expectNo("the requests", web.seen(), "bad|plain")
	f.expect("the refusals", f.logged(policy.EventDeny),
		`connect to "`+bad+`:443": it is not in network.allow of persona net`, `ask "`+good+`:443" for "`+bad+`"`)
	if f.wasResolved(bad) || !f.wasResolved(good) {
		t.Errorf("only the allowed name may reach the resolver:\n%s", f.Read(testhost.DNSLog))
	}
}

func TestNetworkChecksEveryPlainRequest(t *testing.T) {
	t.Parallel()
	f := New(t)
	web := f.site(testhost.Public, nil, nil)
	script := fmt.Sprintf(`curl -s -d body %s/first --next -H 'Host: bad.%[1]s' %[1]s/second; echo $?; curl -s -H 'Host: bad.%[1]s' %s/third; echo $?`, web.Name, web.IP)
	for _, network := range []string{`"allow": ["%s"]`, `"deny": ["bad.%s"]`} {
		f.Sandboxed(f.personaWith(`"policy": {"network": {`+network+`}}`, web.Name), script).OK().Prints(`^hello.*\n[1-9]\d*\n[1-9]`)
	}
	f.expectNo("the requests", web.seen(), "second|third")
	f.Sandboxed("dev", script).OK()
	f.expect("the requests", web.seen(), "second", "third")
}

func TestNetworkLoopbackIsPrivateButForListedPorts(t *testing.T) {
	t.Parallel()
	f := New(t)
	greet := func(name string) string {
		return strings.TrimPrefix(f.ServeLocal(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })), "http://127.0.0.1:")
	}
	listed, other := greet("listed"), greet("other")
	f.Write("index.html", "inside")
	f.Sandboxed("ci", fetchEach+fmt.Sprintf(`try localhost:%s 127.0.0.1:%[1]s [::1]:%[1]s localhost:%s
		python3 -m http.server -b :: %[2]s >/dev/null 2>&1 &
		until curl -s localhost:%[2]s >/dev/null; do sleep 0.05; done
		try 127.0.0.1:%[2]s [::1]:%[2]s app.localhost:%[2]s "$(hostname):%[2]s"`, listed, other), "--allow-net", "localhost:"+listed).
		OK().Prints(`\A(.*: listed\n){3}.*: failed 7\n(.*: inside\n){4}\z`)
	f.expect("the refusals", f.logged(policy.EventDeny), `\Alocalhost:`+other+` .*nothing in the run listens.*\n\z`)
	f.expectNo("the connections", f.logged(policy.EventConnect), other)
}

// Port 1 is the one on which the supervisor listens.
func TestNetworkRefusesPortOneAtOnce(t *testing.T) {
	t.Parallel()
	New(t).Sandboxed("dev", `for host in 127.0.0.1 [::1] 0.0.0.0 "$(hostname)" 198.18.0.1; do curl -gs -m 5 "$host:1"; echo $?; done`).OK().Prints(`\A(7\n){5}\z`)
}

func TestNetworkPublishesOnTheHostsLoopbackOnly(t *testing.T) {
	t.Parallel()
	f := New(t)
	port := freePort(f)
	f.Write("echo.py", `import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
for _ in range(2):
    client = server.accept()[0]
    client.sendall(b"first ")
    while data := client.recv(100): client.sendall(data.upper())
    client.close()
input()
`)
	run := f.Start(Launch("ci", "sleep 60 | python3 echo.py "+port, "--publish", port)...)
	run.AwaitOutput("ready")
	for _, host := range []string{"127.0.0.1", "::1"} {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(net.JoinHostPort(host, port))))
		f.Check(err)
		fmt.Fprint(conn, "then")
		f.Check(conn.CloseWrite())
		if answer, err := io.ReadAll(conn); string(answer) != "first THEN" || errors.Join(err, conn.Close()) != nil {
			t.Errorf("%s answers %q, %v", host, answer, err)
		}
	}
	if _, err := net.Dial("tcp", net.JoinHostPort(testhost.HostAddress, port)); err == nil {
		t.Error("the port is open to other machines")
	}
	f.Sandboxed("ci", "true", "--publish", port).Exits(125).Warns("publish port " + port + ".*in use")
	f.Sandboxed("ci", "true", "--publish", port, "--allow-net", "localhost:"+port).Exits(125).Warns("hint: take it out of one list")
}

func TestNetworkChainsToTheCallersProxy(t *testing.T) {
	t.Parallel()
	f := New(t)
	authority := f.companyAuthority()
	origin, direct := f.site(testhost.Public, authority, nil), f.site(testhost.Public, authority, nil)
	private, proxy := f.site(testhost.Private, nil, nil), f.companyProxy("me:p@ss word", origin)
	address := "http://me:p%40ss%20word@" + proxy.Name
	f.Setenv("HTTPS_PROXY="+address, "http_proxy="+address, "NO_PROXY=localhost, "+direct.Name, "TOKEN=real-token-value")
	persona := f.personaWith(`"policy": {"network": {"deny": ["denied.test"]}, "credentials": {"TOKEN": ["api.hidden.test"]}}`)
	f.Sandboxed(persona, fetchEach+`env; options="-HX-Token:$TOKEN"; try https://hidden.test https://api.hidden.test http://hidden.test/a?b https://denied.test https://`+direct.Name+" "+private.Name).
		OK().Omits("p%40ss").Prints("hello from hidden.test").Prints("hello from api.hidden.test").Prints(`proxy fetched http://hidden.test/a\?b`).
		Prints("denied.test: failed 7").Prints("hello from " + direct.Name).Prints(private.Name + ": failed 7")
	f.expectNo("the proxy's requests", proxy.seen(), "denied|real-token|"+direct.Name+"|"+private.Name)
	f.expect("the origin's requests", origin.seen(), "X-Token: real-token-value")

	f.Setenv("HTTPS_PROXY=http://me:wrong-password@" + proxy.Name)
	f.Sandboxed("dev", "curl -s https://hidden.test").Exits(7).Warns("proxy.*407").Omits("wrong-password")
}

func TestNetworkUsesTheHostsFile(t *testing.T) {
	f := New(t)
	web, before := f.site(testhost.Private, nil, nil), f.Read("/etc/hosts")
	f.Check(os.WriteFile("/etc/hosts", fmt.Appendf(nil, "%s%s wiki\n127.0.0.1 my-app.test\n", before, web.IP), 0o644))
	defer func() { f.Check(os.WriteFile("/etc/hosts", []byte(before), 0o644)) }()
	f.Sandboxed("dev", "curl -s wiki; getent ahostsv4 my-app.test", "--allow-net", "wiki").OK().Prints("hello from wiki").Prints(`^127\.0\.0\.1 `)
	f.Setenv("HTTPS_PROXY=http://" + web.Name)
	f.Sandboxed("dev", "getent ahostsv4 my-app.test; getent ahostsv4 beyond-the-proxy.test").OK().Prints(`^127\.0\.0\.1 `).Prints(`^28\.197\.`)
	if f.wasResolved("beyond-the-proxy.test") {
		t.Error("a name that goes through the proxy was resolved")
	}
}

func TestNetworkOpensWhileTheRunLives(t *testing.T) {
	f := New(t)
	web, forbidden := f.site(testhost.Public, nil, nil), f.site(testhost.Public, nil, nil)
	local := strings.TrimPrefix(f.ServeLocal(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "local") })), "http://")
	f.Check(os.MkdirAll("/etc/ack-run", 0o755))
	f.Check(os.WriteFile("/etc/ack-run/policy.json", fmt.Appendf(nil, `{"network": {"deny": [%q]}}`, forbidden.Name), 0o644))
	defer func() { f.Check(os.Remove("/etc/ack-run/policy.json")) }()
	script := fetchEach + fmt.Sprintf(`%s allow %s; try %[2]s; until [ -e go ]; do sleep 0.05; done; rm go; try %[2]s %s %s`, policy.SelfPath, web.Name, local, forbidden.Name)

	run := f.Start(Launch("ci", script)...)
	run.AwaitOutput("failed 7")
	f.Run("ack-run", "allow", web.Name).OK()
	f.Run("ack-run", "allow", local).OK()
	f.Run("ack-run", "allow", forbidden.Name).Exits(1).Warns("root's policy")
	f.Run("ack-run", "allow", "https://"+web.Name).Exits(2).Warns("URL")
	f.Write("go", "")
	run.Wait().OK().Prints(`\A.*failed 7\n.*hello.*\n.*local\n.*failed 7\n\z`)
	f.Run("ack-run", "allow", web.Name).Exits(1).Warns("ended")

	run = f.Start(Launch("ci", script, "--strict-policy")...)
	run.AwaitOutput("failed 7")
	f.Run("ack-run", "allow", web.Name).Exits(1).Warns("strict")
	f.Write("go", "")
	run.Wait().OK().Omits("hello")
}

func TestNetworkCarriesBulkDataIntact(t *testing.T) {
	t.Parallel()
	f := New(t)
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	f.Write("data", string(data))
	web := f.site(testhost.Public, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	script := fmt.Sprintf(`for i in 1 2 3 4 5 6; do curl -sT data %s/ | sha256sum & curl -sT - %[1]s/ <data | sha256sum & done; wait`, web.Name)
	for _, persona := range []string{"dev", f.personaWith(`"policy": {"network": {"allow": [%q]}}`, web.Name)} {
		f.Sandboxed(persona, script).OK().Prints(fmt.Sprintf(`\A(%x  -\n){12}\z`, sha256.Sum256(data)))
	}
}

func TestNetworkLeaksNoDescriptorAfter2000Connections(t *testing.T) {
	t.Parallel()
	f := New(t)
	echo := f.Listen(testhost.Public, 7)
	serveStreams(echo, func(conn net.Conn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) })
	f.Write("crowd.py", `import os, resource, socket, struct, sys, time
def pause(name):
    print(name, flush=True)
    while not os.path.exists(name): time.sleep(0.02)
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
address = socket.gethostbyname(sys.argv[1])
pause("before")
crowd = [socket.socket() for _ in range(2000)]
for s in crowd:
    s.setblocking(False)
    s.connect_ex((address, 7))
for i, s in enumerate(crowd):
    s.settimeout(30)
    s.sendall(b"%04d" % i)
for i, s in enumerate(crowd): assert s.recv(4) == b"%04d" % i
pause("open")
for s in crowd[::2]: s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
for s in crowd: s.close()
for port in [8, 7] * 100: # refused, and abandoned before the answer
    with socket.socket() as s:
        s.setblocking(False)
        s.connect_ex((address, port))
pause("closed")
`)
	run := f.Start(Launch("dev", "python3 crowd.py "+echo.Name)...)
	run.AwaitOutput("before")
	var supervisor int
	for _, pid := range f.Processes() {
		if strings.HasPrefix(f.Read(fmt.Sprintf("/proc/%d/cmdline", pid)), "ack-run\x00sh") {
			supervisor = pid
		}
	}
	before := countFiles(f, supervisor)
	f.Write("before", "")
	run.AwaitOutput("open")
	if open := countFiles(f, supervisor) - before; open < 4000 || open > 4100 {
		t.Errorf("2000 idle connections take %d descriptors, want two each", open)
	}
	f.Write("open", "")
	run.AwaitOutput("closed")
	f.Await(func() error {
		if after := countFiles(f, supervisor); after > before {
			return fmt.Errorf("the supervisor had %d descriptors, and now has %d", before, after)
		}
		return nil
	})
	f.Write("closed", "")
	run.Wait().OK()
}
