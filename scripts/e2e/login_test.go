//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// vendor stands in for the hosts that logins go to. Like the real ones, it takes each refresh token once.
type vendor struct {
	model *mock.Model

	mu         sync.Mutex
	generation int
	expired    bool
	reuses     int
}

// serveVendor takes names that the whole host shares, so the test must not run beside others.
func serveVendor(f *Fixture, steps ...mock.Step) *vendor {
	v := &vendor{model: mock.NewModel(steps...)}
	web := f.site(testhost.Public, f.companyAuthority(), v)
	for _, name := range []string{"anthropic.com", "claude.com", "auth.openai.com"} {
		f.Check(testhost.SetName(name, web.IP))
		f.T.Cleanup(func() { f.Check(testhost.RemoveName(name)) })
	}
	return v
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/oauth/token"):
		body, _ := io.ReadAll(r.Body)
		v.issue(w, string(body))
	case !strings.HasPrefix(path, "/v1/messages"):
		fmt.Fprint(w, `{"account": {"uuid": "a", "email": "me@example.com"}, "organization": {"uuid": "o", "organization_type": "claude_max"}}`)
	case v.expired || r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", v.generation):
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"type": "error", "error": {"type": "authentication_error", "message": "OAuth token has expired"}}`)
	default:
		v.model.ServeHTTP(w, r)
	}
}

func (v *vendor) issue(w http.ResponseWriter, request string) {
	if !strings.Contains(request, "the-code") && !strings.Contains(request, fmt.Sprint("refresh-", v.generation)) {
		if strings.Contains(request, "refresh-") {
			v.reuses++
		}
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	v.generation, v.expired = v.generation+1, false
	part := base64.RawURLEncoding.EncodeToString
	identity := part([]byte(`{"alg": "none"}`)) + "." + part([]byte(`{"email": "me@example.com"}`)) + ".c2ln"
	fmt.Fprintf(w, `{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "id_token": %q, "expires_in": 36000,
		"token_type": "Bearer", "scope": "user:inference user:profile"}`, v.generation, identity)
}

// logIn does what the person and their browser do with a login's address.
func logIn(f *Fixture, address string) {
	f.T.Helper()
	page, err := url.Parse(strings.TrimSpace(address))
	f.Check(err)
	query := url.Values{"code": {"the-code"}, "state": {page.Query().Get("state")}}
	browser := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Scheme == "https" {
			return http.ErrUseLastResponse // the vendor's page of thanks
		}
		return nil
	}}
	f.Await(func() error {
		response, err := browser.Get(page.Query().Get("redirect_uri") + "?" + query.Encode())
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
}

func giveBrowser(f *Fixture) {
	f.Write("~/desktop/browser", "#!/bin/sh\necho \"$1\" >>~/opened\n")
	f.Setenv("BROWSER=" + f.Path("~/desktop/browser"))
}

func TestFirstLoginAndARefreshBetweenTwoRuns(t *testing.T) {
	f := New(t)
	v := serveVendor(f, mock.Shell(`cat ~/.claude/.credentials.json; xdg-open https://claude.com/from-a-tool
		login() { stat -c %y ~/.claude/.credentials.json; }; before=$(login); touch waiting-$WHO
		until test -e go-$WHO; do sleep 0.1; test "$(login)" = "$before" || touch renewed-$WHO; done`))
	giveBrowser(f)
	f.Setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	login := f.Start("sudo", "ack-run", "claude", "ci", "auth", "login")
	logIn(f, f.AwaitFile("~/opened", "redirect_uri.*\n"))
	login.Wait().OK()
	const saved = "~/.claude/.credentials.json"
	f.AwaitFile(saved, "refresh-1")

	runs := map[string]*Process{}
	for _, who := range []string{"second", "first"} {
		runs[who] = f.Start("WHO="+who, "sudo", "ack-run", "claude", "ci", "-p", mock.Prompt)
	}
	f.AwaitFile("waiting-first", "")
	f.AwaitFile("waiting-second", "")
	v.mu.Lock()
	v.expired = true
	v.mu.Unlock()
	f.Write("go-first", "")
	runs["first"].Wait().OK()
	f.AwaitFile(saved, "refresh-2")
	f.AwaitFile("renewed-second", "")
	f.Write("go-second", "")
	runs["second"].Wait().OK()

	if v.reuses > 0 {
		t.Error("a run sent a refresh token that the other had spent")
	}
	f.AwaitFile(saved, fmt.Sprint("refresh-", v.generation))
	f.expectNo("what the model heard", v.model.Text(), `(access|refresh)-\d`)
	f.expect("what the model heard", v.model.Text(), "only the harness itself may open the user's browser")
	f.expectNo("the pages", f.Read("~/opened"), "from-a-tool")
}

// Neither has a browser here, as over ssh: the person copies the address. Both use one fixed port.
func TestFirstLoginFromAPrintedAddress(t *testing.T) {
	for saved, command := range map[string][]string{
		"~/.codex/auth.json":                {"codex", "ci", "login"},
		"~/.local/share/opencode/auth.json": {"opencode", "ci", "auth", "login", "-p", "openai", "-m", "ChatGPT Pro/Plus (browser)"},
	} {
		t.Run(command[0], func(t *testing.T) {
			f := New(t)
			serveVendor(f)
			f.Setenv("OPENCODE_DISABLE_MODELS_FETCH=1")
			login := f.Start(append([]string{"sudo", "ack-run"}, command...)...)
			const address = `https://auth.openai.com/oauth/authorize\S*\n`
			login.AwaitOutput(address)
			logIn(f, regexp.MustCompile(address).FindString(login.stdout.String()+login.stderr.String()))
			login.Wait().OK()
			f.AwaitFile(saved, "refresh-1")
			if info, err := os.Stat(f.Path(saved)); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the login is saved as %v, %v", info, err)
			}
		})
	}
}
