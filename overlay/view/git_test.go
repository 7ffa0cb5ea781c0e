package view

import (
	"strings"
	"testing"

	"ack-run/policy"
)

// gitInside asks the real git about the run's settings, with the Plan's files moved below the fixture.
func (f *fixture) gitInside(dir string, args ...string) string {
	for _, file := range f.plan.Files {
		if file.Link == "" {
			f.write("@/inside"+file.Path, strings.ReplaceAll(string(file.Data), policy.RunDir, f.root+"/inside"+policy.RunDir))
		}
	}
	f.setenv("GIT_CONFIG_SYSTEM", "@/inside"+gitSettings)
	f.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	return f.git(dir, args...)
}

func TestGitIdentityComesWithoutCredentials(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.gitignore", "~/.ssh/config")
	f.write("~/.gitconfig", `[user]
	name = "A \"Quoted\" Name"
	email = home@example.com
[include]
	path = more/common
	path = missing
	path = .gitconfig
[includeIf "gitdir:./work/"]
	path = ~/more/work
[credential "https://example.com"]
	helper = hush
[http]
	extraHeader = X-Key: hush
[github]
	token = hush
[url "https://me:hush@example.com/"]
	insteadOf = https://example.com/
[url "git@hush.test:"]
	insteadOf = https://hush.test/
[commit]
	gpgSign = true
	template = ~/.ssh/config
`)
	f.write("~/more/common", "[core]\nexcludesFile = ~/.gitignore\n[alias]\nst = status\n")
	f.write("~/more/work", "[user]\nemail = work@example.com\n[sendemail]\nsmtpPass = hush\n")
	f.plan.GitConfig = []policy.GitSetting{{Key: "filter.x.clean", Value: "cat # all"}}
	f.build()
	for _, file := range f.plan.Files {
		if text := string(file.Data); strings.Contains(text, "hush") || strings.Contains(text, "gpgsign") {
			t.Errorf("%s holds:\n%s", file.Path, text)
		}
	}
	f.want(policy.MountReadOnly, "~/.gitignore")
	f.want(absent, "~/.ssh/config", "~/.gitconfig")
	f.gitInside("~", "init", "work/app")
	for _, row := range [][3]string{
		{"~", "user.name", `A "Quoted" Name`}, {"~", "user.email", "home@example.com"}, {"~/work/app", "user.email", "work@example.com"},
		{"~", "alias.st", "status"}, {"~", "filter.x.clean", "cat # all"},
	} {
		if got := f.gitInside(row[0], "config", row[1]); got != row[2] {
			t.Errorf("in %s, %s is %q, want %q", row[0], row[1], got, row[2])
		}
	}
}

func TestSigningStaysOnWithItsGrant(t *testing.T) {
	f := newFixture(t)
	f.write("~/.ssh/id.pub", "ssh-ed25519 AAAA me\n")
	f.write("~/.gitconfig", "[commit]\ngpgSign\n[user]\nsigningKey = ~/.ssh/id.pub\n")
	f.plan.Layers.Flags.Grants = []policy.Grant{"ssh-agent"}
	f.build()
	if got := f.gitInside("~", "config", "--system", "--list"); got != "commit.gpgsign\nuser.signingkey=key::ssh-ed25519 AAAA me" {
		t.Errorf("got %q", got)
	}
}
