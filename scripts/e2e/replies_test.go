//go:build e2e

package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"golang.org/x/net/websocket"

	"ack-run/policy"
	"ack-run/scripts/testhost"
)

func TestRepliesNeverShowACredential(t *testing.T) {
	t.Parallel()
	f := New(t)
	const value = "real-token-value"
	halfArrived := make(chan struct{}, 1)
	pages := http.NewServeMux()
	// The second half waits until the client has the text before the first, however long that takes.
	pages.HandleFunc("/halves", func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Key")
		fmt.Fprint(w, "halves\n", key[:9])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-halfArrived:
			fmt.Fprintln(w, key[9:])
		case <-r.Context().Done():
		}
	})
	pages.HandleFunc("/next", func(http.ResponseWriter, *http.Request) { halfArrived <- struct{}{} })
	pages.HandleFunc("/gzip", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		encoder := gzip.NewWriter(w)
		fmt.Fprintln(encoder, "gzip", r.Header.Get("X-Key"))
		_ = encoder.Close()
	})
	pages.HandleFunc("/brotli", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "opaque")
	})
	pages.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) { fmt.Fprint(conn, "socket ", conn.Request().URL.Query().Get("token")) }})
	api := f.site(testhost.Public, f.companyAuthority(), pages)
	f.Setenv("TOKEN="+value, "API="+api.Name)
	f.Write("socket.js", `new WebSocket("wss://" + process.env.API + "/socket?token=" + process.env.TOKEN).onmessage = m => console.log(m.data)`)
	f.Sandboxed(f.personaWith(`"policy": {"credentials": {"TOKEN": [%q, "%[1]s:80"]}}`, api.Name), `for site in https://$API http://$API; do
			curl -sSN -H "X-Key: $TOKEN" $site/halves | { read first; curl -sS $site/next; echo "$first $(cat)"; }
			curl -sS --compressed -H "X-Key: $TOKEN" $site/gzip
		done
		curl -s -H "X-Key: $TOKEN" https://$API/brotli || echo brotli refused
		node socket.js`).
		OK().Omits("real-|-value").Prints(`\A(halves \*{16}\ngzip \*{16}\n){2}brotli refused\nsocket \*{16}\n\z`)
	f.expect("the requests", api.seen(), "X-Key: "+value, "token="+value)
	f.expect("the refusals", f.logged(policy.EventDeny), `pass on a reply .* encoded as "br"`)
}

func TestOtherProtocolsReachACredentialsHost(t *testing.T) {
	t.Parallel()
	f := New(t)
	server := f.Listen(testhost.Public, 25)
	serveStreams(server, func(conn net.Conn) {
		fmt.Fprint(conn, "220 ready\n")
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
	})
	f.Setenv("TOKEN=real-token-value")
	f.Sandboxed(f.personaWith(`"policy": {"credentials": {"TOKEN": ["%s:25"]}}`, server.Name),
		`bash -c 'exec 3<>/dev/tcp/`+server.Name+`/25; head -1 <&3; echo "HELO $TOKEN" >&3; head -1 <&3'`).
		OK().Prints(`\A220 ready\nHELO ack_run_placeholder_\w+\n\z`)
}

func TestGatewayKeyInCustomHeadersIsHiddenFromCommands(t *testing.T) {
	t.Parallel()
	for name, variable := range map[string]string{
		"claude": "ANTHROPIC_CUSTOM_HEADERS=X-Team: platform-team\nX-Gateway-Token: real-gateway-key",
		"gemini": "GEMINI_CLI_CUSTOM_HEADERS=X-Team: platform-team, X-Gateway-Token: real-gateway-key",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Setenv(variable)
			agent := f.ToolCalls(name, "dev", "cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep -a X-")
			agent.Heard(0, "X-Team: platform-team").Heard(0, "X-Gateway-Token: ack_run_placeholder").NeverHeard("real-gateway-key")
			for _, request := range agent.Requests() {
				if got := request.Header; request.Method == http.MethodPost && (got.Get("X-Team") != "platform-team" || got.Get("X-Gateway-Token") != "real-gateway-key") {
					t.Errorf("the model's server got %v", request.Header)
				}
			}
		})
	}
}

func TestEachMaskedFileSuppliesItsOwnCredential(t *testing.T) {
	t.Parallel()
	f := New(t)
	api := f.site(testhost.Public, f.companyAuthority(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("X-Key"))
	}))
	f.Write(".env", "API_TOKEN=real-top-value\n")
	f.Write("apps/shop/.env", "API_TOKEN=real-shop-value\n")
	persona := f.personaWith(`"include": [{"persona": "dev"}], "policy": {"credentials": {"API_TOKEN": [%q], "FORGOTTEN": [%[1]q]}}`, api.Name)
	result := f.Sandboxed(persona, `for file in ./.env apps/shop/.env; do . $file; curl -sS -H "X-Key: $API_TOKEN" https://`+api.Name+`; done`).
		OK().Prints(`\A\*{14}\n\*{15}\n\z`).Warns("lists FORGOTTEN under credentials")
	f.expectNo("the warnings", result.Stderr, "API_TOKEN under credentials")
	f.expect("the requests", api.seen(), "X-Key: real-top-value", "X-Key: real-shop-value")
}

func TestHandshakeThatFailsAtACredentialsHostIsExplained(t *testing.T) {
	t.Parallel()
	f := New(t)
	web := f.site(testhost.Public, f.companyAuthority(), nil)
	f.Setenv("TOKEN=real-token-value")
	f.Write("offer.py", `import socket, ssl, sys
context = ssl.create_default_context()
context.set_alpn_protocols(sys.argv[2:])
context.wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname=sys.argv[1]).close()
`)
	persona := f.personaWith(`"policy": {"credentials": {"TOKEN": [%q]}}`, web.Name)
	f.Sandboxed(persona, "python3 offer.py "+web.Name+" h2 http/1.1 && python3 offer.py "+web.Name+" http/1.0").OK()
	f.expectNo("the refusals", f.logged(policy.EventDeny), "handshake")
	f.Sandboxed(persona, "python3 offer.py "+web.Name+" h2").Fails().Warns("terminates TLS .*h2.* out of credentials")
}
