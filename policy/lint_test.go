package policy

import (
	"slices"
	"strings"
	"testing"
)

func lint(layers Layers) string {
	host := []string{"/etc", "/var", "/var/log", "/w/secrets", "/w/config", "/w/var/keys", "/w/var/log", "/w/a,b", "/w/My Notes", "/w/My", "/w/Notes"}
	return strings.Join(layers.Lint(Places{Home: "/h", Workspace: "/w"}, func(path string) bool { return slices.Contains(host, path) }), "\n")
}

func TestLintWarnsOfPathsThatMatchNothing(t *testing.T) {
	for entry, want := range map[string]string{
		"/secrets": `write "./secrets"`, "!/secrets/": `write "./secrets/"`, "/later/*.yml": "machine's root", "/*.pem": "machine's root", "/var/keys": "machine's root",
		"secrets, config": "not a list", "*.pem,*.key": "not a list", "secrets;config": "not a list", "secrets config": "not a list", "*.pem *.key": "not a list",
		`.\secrets`: "backslash", `secrets\*`: "backslash", `C:\keys`: "backslash", `.*\.pem`: "backslash", "^secrets": "regular expression",
		"'secrets'": "quotes", "secrets # ours": "comment", "Read(./.env)": "path alone",

		"secrets": "", "./secrets/": "", "/etc/later": "", "/var/log": "", "/**/*.pem": "", "*.{pem,key}": "", "[,;]x": "",
		"a,b": "", `x\,y`: "", `app/\[id\]`: "", "My Notes": "", "Old Notes": "", "#.env#": "", "~/.aws": "",
	} {
		for _, paths := range []Paths{{Deny: []string{entry}}, {Mask: []string{entry}}, {Allow: []string{entry}}, {Read: []string{entry}}} {
			if got := lint(Layers{Persona: Policy{Paths: paths}}); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%+v draws %q, want %q", paths, got, want)
			}
		}
	}
}

func TestLintLetsRootNameWhatThisMachineLacks(t *testing.T) {
	got := lint(Layers{Root: Policy{Paths: Paths{Deny: []string{"/data", "/secrets"}}}})
	if strings.Contains(got, "/data") || !strings.Contains(got, `paths.deny "/secrets" of root's policy`) {
		t.Errorf("got %q", got)
	}
}

func TestLintWarnsOfListsInOneEntry(t *testing.T) {
	got := lint(Layers{Persona: Policy{
		Env:        Lists{Deny: []string{"A,B", "C[", "GOOD_*"}},
		MCPServers: Lists{Deny: []string{"one, two", "good"}},
		Commands:   Commands{Deny: []string{"rm,curl", "git push, git reset", "good --columns a,b", "good -m 'a, b'"}},
	}})
	if strings.Count(got, "\n")+1 != 5 || strings.Contains(strings.ToLower(got), "good") {
		t.Errorf("got\n%s", got)
	}
}

func TestLintWarnsOfAFlagThatShowsNothing(t *testing.T) {
	paths := Paths{Read: []string{"/var/log", "/var/lgo", "./saved", "*.key"}, Allow: []string{"./new"}}
	if got, want := lint(Layers{Persona: Policy{Paths: paths}, Flags: Policy{Paths: paths}}), `paths.read "/var/lgo" of the flags: there is no such file`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
