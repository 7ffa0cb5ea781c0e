//go:build e2e

package e2e

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"ack-run/scripts/testhost"
)

func TestGrantGitHub(t *testing.T) {
	t.Parallel()
	f := New(t)
	const token = "gho_realtokenofthecaller"
	f.Shell(`git clone -q --bare . ~/remote/me/app.git && git remote add origin git@github.com:me/app.git && git switch -qc topic &&
		git commit -q --allow-empty -m Work`).OK()
	git := &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + f.Path("~/remote"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me", "GIT_CONFIG_GLOBAL=" + f.Path("~/remote/config"),
	}}
	f.Write("~/remote/config", "[safe]\ndirectory = *\n")
	github := f.site(testhost.Public, f.companyAuthority(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.Host == "github.com" && password == token:
			git.ServeHTTP(w, r)
		case r.Host == "api.github.com" && r.Header.Get("Authorization") == "token "+token:
			answerGraphQL(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	f.Check(testhost.SetName("github.com", github.IP))

	f.Sandboxed("dev", "git push https://github.com/me/app.git topic").Exits(128).Warns("launch with --grant github")
	f.Sandboxed("dev", "true", "--grant", "github").Exits(125).Warns("gh auth login")

	f.Write("~/.config/gh/hosts.yml", "github.com:\n  user: me\n  oauth_token: "+token+"\n")
	f.Write("bin/gh", "#!/bin/sh\ntouch ~/planted-gh-ran\n")
	f.Setenv("PATH="+f.Path("bin")+":"+testhost.UserPath, "GH_NO_UPDATE_NOTIFIER=1")
	f.Sandboxed("dev", `git push -qu origin topic && /usr/bin/gh pr create --head topic --title Work --body ''; `+searchFor(token), "--grant", "github").
		OK().Prints("github.com/me/app/pull/1").Prints(`found in: \.`)
	f.Shell("git -C ~/remote/me/app.git log -1 --format=%s topic").Prints("^Work")

	live := f.liveShell("dev")
	live.Do("git commit -q --allow-empty -m More && git push -q").Fails()
	f.allow("--grant", "github").OK()
	live.Do(`git push -q && /usr/bin/gh pr create --head topic --title More --body ''; ` + searchFor(token)).Prints("github.com/me/app/pull/1").Prints(`found in: \.`)
	live.End()
	f.Shell("git -C ~/remote/me/app.git log -1 --format=%s topic").Prints("^More")
	if f.Exists("~/planted-gh-ran") {
		t.Error("a gh in the project ran outside")
	}
}

// answerGraphQL knows what `gh pr create` asks.
func answerGraphQL(w http.ResponseWriter, r *http.Request) {
	const repository = `{"id": "R", "name": "app", "owner": {"login": "me"}, "defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}`
	switch query, _ := io.ReadAll(r.Body); {
	case strings.Contains(string(query), "createPullRequest"):
		fmt.Fprint(w, `{"data": {"createPullRequest": {"pullRequest": {"id": "P", "url": "https://github.com/me/app/pull/1"}}}}`)
	case strings.Contains(string(query), "pullRequests"):
		fmt.Fprint(w, `{"data": {"repository": {"pullRequests": {"nodes": []}}}}`)
	case strings.Contains(string(query), "RepositoryNetwork"):
		fmt.Fprintf(w, `{"data": {"viewer": {"login": "me"}, "repo_000": %s}}`, repository)
	default:
		fmt.Fprintf(w, `{"data": {"repository": %s}}`, repository)
	}
}

// serveSSH runs commands as the user for whoever has the key, and returns its line for known_hosts.
func (f *Fixture) serveSSH(server Server, authorized string) string {
	config := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if client.User() != "forge" || !strings.HasPrefix(authorized, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	hostKey, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	f.Check(err)
	config.AddHostKey(hostKey)
	serveStreams(server, func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for opening := range channels {
			if channel, requests, err := opening.Accept(); err == nil {
				f.serveSession(channel, requests)
			}
		}
	})
	return knownhosts.Line([]string{server.Name}, hostKey.PublicKey()) + "\n"
}

func (f *Fixture) serveSession(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close() //nolint:errcheck // the client reports a broken session
	for request := range requests {
		if _ = request.Reply(request.Type == "exec", nil); request.Type == "exec" {
			command := f.Command(f.Home, "sh", "-c", string(request.Payload[4:]))
			command.Stdin, command.Stdout = channel, channel
			if command.Run() == nil {
				_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
			}
			return
		}
	}
}

func TestGrantSSHAgent(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Sandboxed("dev", "true", "--grant", "ssh-agent").Exits(125).Warns("SSH_AUTH_SOCK is not set")
	f.Setenv("SSH_AUTH_SOCK=" + f.Path("~/agent.sock"))
	f.Shell(`mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work; ssh-agent -a $SSH_AUTH_SOCK; ssh-add ~/.ssh/work
		git init -q --bare ~/app.git; git remote add origin work:app.git
		git config --global gpg.format ssh; git config --global user.signingkey ~/.ssh/work.pub; git config --global commit.gpgsign true`).OK()
	forge := f.Listen(testhost.Public, 22)
	f.Write("~/.ssh/known_hosts", f.serveSSH(forge, f.Read("~/.ssh/work.pub")))
	f.Write("~/.ssh/config", "Include conf.d/*\nHost *\n  ControlMaster auto\n  ControlPath ~/.ssh/control/%C\n  BatchMode yes\n")
	f.Write("~/.ssh/conf.d/work", "Host work\n  HostName "+forge.Name+"\n  User forge\n  IdentitiesOnly yes\n  IdentityFile ~/.ssh/work\n")
	persona := f.personaWith(`"policy": {"network": {"allow": ["%s:22"]}}`, forge.Name)

	f.Sandboxed(persona, "git push forge@"+forge.Name+":app.git main </dev/null").Exits(128).Warns("launch with --grant ssh-agent")
	f.Sandboxed(persona, `git commit -q --allow-empty -m Signed && git push -q origin main; ssh-add -D; ssh-add -l; grep -rls 'BEGIN OPENSSH PRIVATE KEY' ~ /run /etc/ssh; true`, "--grant", "ssh-agent").
		OK().Prints(`\A.*ED25519.*\n\z`).Warns("Failed to remove")
	f.Shell("git -C ~/app.git cat-file commit main").Prints("BEGIN SSH SIGNATURE")

	f.Root("sh", "-c", "mkdir -p /etc/ssh && touch /etc/ssh/ssh_config").OK() // as ssh's package has it; a live run can only cover a file in /etc
	live := f.liveShell(persona)
	live.Do("ssh-add -l").Fails()
	f.allow("--grant", "ssh-agent").OK().Omits("a new run")
	live.Do("git commit -q --allow-empty -m Later && git push -q origin main").OK()
	live.End()
	f.Shell("git -C ~/app.git cat-file commit main").Prints("BEGIN SSH SIGNATURE").Prints("^Later")
}

// Each host accepts one key, or has its host key in one file.
func TestGrantSSHAgentFindsKeysAndKnownHostsWhereTheSettingsSay(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Setenv("SSH_AUTH_SOCK=" + f.Path("~/agent.sock"))
	f.Shell(`mkdir -p ~/.ssh/keys ~/"My Keys"; ssh-agent -a $SSH_AUTH_SOCK
		for key in ~/.ssh/id_ed25519 ~/.ssh/keys/work ~/"My Keys/cloud.pem"; do ssh-keygen -qt ed25519 -N '' -f "$key"; ssh-add "$key"; done
		ssh-keygen -qt ed25519 -N '' -f deploy; mv ~/"My Keys/cloud.pem.pub" ~/cloud`).OK()
	var config, known strings.Builder
	for _, host := range []struct{ alias, accepts, settings string }{
		{"default", "~/.ssh/id_ed25519.pub", ""},
		{"folder", "~/.ssh/keys/work.pub", "IdentityFile=%d/.ssh/keys/work # for work"},
		{"bare", "~/cloud", `IdentityFile "~/My Keys/cloud.pem"`},
		{"project", "deploy.pub", "IdentityFile " + f.Path("deploy")},
		{"other-account", "~/.ssh/id_ed25519.pub", "IdentityFile ~/.ssh/keys/work"},
	} {
		server := f.Listen(testhost.Public, 22)
		known.WriteString(f.serveSSH(server, f.Read(host.accepts)))
		fmt.Fprintf(&config, "Host %s\n  HostName %s\n  %s\n", host.alias, server.Name, host.settings)
	}
	f.Write("~/.ssh/work_hosts", known.String())
	f.Write("~/.ssh/config", config.String()+"Host 'with space'\n  IdentityFile ~/.ssh/no\\ key\n"+
		"Host *\n  User forge\n  BatchMode yes\n  IdentitiesOnly yes\n  UserKnownHostsFile ~/.ssh/work_hosts\n")
	const script = `for host in default folder bare project other-account; do ssh -n $host true; echo $host $?; done`
	const want = `\Adefault 0\nfolder 0\nbare 0\nproject 0\nother-account 255\n\z`
	f.Shell(script).Prints(want)
	f.Sandboxed("blank", script+"; grep -rls 'BEGIN OPENSSH PRIVATE KEY' /run/ack-run/ssh /etc/ssh; true", "--grant", "ssh-agent").OK().Prints(want)
}

func TestGrantGPGAgent(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Shell(`gpg -q --batch --passphrase '' --quick-generate-key 'Test User <user@example.com>' ed25519 && git config --global commit.gpgsign true`).OK()
	f.Sandboxed("dev", "git commit -qS --allow-empty -m Signed").Fails()
	f.Sandboxed("dev", "git commit -q --allow-empty -m Signed && gpg -a --batch --export-secret-keys; true", "--grant", "gpg-agent").OK().Omits("PRIVATE KEY|unsafe")
	f.Run("git", "verify-commit", "HEAD").OK()

	live := f.liveShell("dev")
	f.allow("--grant", "gpg-agent").OK()
	live.Do("git commit -q --allow-empty -m Later").OK().Omits("unsafe")
	live.End()
	f.Run("git", "verify-commit", "HEAD").OK()
}

func TestGrantOneSocket(t *testing.T) {
	t.Parallel()
	f := New(t)
	dir := "/run/database-" + f.Name
	f.Check(errors.Join(os.Mkdir(dir, 0o755), os.Chown(dir, f.UID, f.UID)))
	for _, name := range []string{"listed", "other"} {
		listener, err := net.Listen("unix", dir+"/"+name)
		f.Check(err)
		f.Check(os.Chmod(dir+"/"+name, 0o777))
		t.Cleanup(func() { listener.Close() })
		go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name, "answers") })) //nolint:errcheck // returns once closed
	}
	ask := func(name string) string { return "curl -s --unix-socket " + name + " http://db/ || echo failed; " }
	run := f.Start(Launch(f.personaWith(`"policy": {"sockets": ["/var%s/listed"]}`, dir),
		ask(dir+"/listed")+ask("/var"+dir+"/listed")+ask(dir+"/other")+"until [ -e go ]; do sleep 0.05; done; "+ask(dir+"/listed"))...)
	run.AwaitOutput("failed")
	f.Shell("ln -sf other " + dir + "/listed && touch go").OK()
	run.Wait().OK().Prints(`\Alisted answers\nlisted answers\nfailed\nfailed\n\z`)
}

func TestGrantClipboard(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/desktop/xclip", "#!/bin/sh\ncase $* in *TARGETS*) printf 'TARGETS\\nimage/png\\ntext/plain\\n' ;; *png*) echo image on $DISPLAY ;; *) echo password ;; esac\n")
	f.Setenv("PATH="+f.Path("~/desktop")+":"+testhost.UserPath, "DISPLAY=:7")
	const script = `xclip -selection clipboard -t TARGETS -o; xclip -selection clipboard -t image/png -o; wl-paste --type image/png; xclip -o -t text/plain; echo "[$DISPLAY]"`
	f.Sandboxed("dev", script, "--grant", "clipboard").OK().Prints(`\Aimage/png\nimage on :7\nimage on :7\n\[\]\n\z`).Warns("only pastes images")

	live := f.liveShell("dev")
	live.Do(script).Omits(":7")
	f.allow("--grant", "clipboard").OK()
	live.Do("sh -c 'wl-paste --type image/png'").OK().Prints("^image on :7")
	// A program that the run can now change is no longer started outside.
	f.allow("--path", "~/desktop").OK()
	live.Do("sh -c 'wl-paste --type image/png'").Fails().Omits(":7")
	live.End()
}
