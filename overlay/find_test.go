package overlay

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSearchOrder(t *testing.T) {
	order := []string{
		"sub/.personas", "sub/.persona", ".personas", "~/code/.personas",
		"~/team", "~/more", "~/.personas", "~/.local/share/agent-persona/.personas",
	}
	f := newFixture(t, nil)
	for _, place := range order {
		f.write(files{place + "/dev/AGENTS.md": place})
	}
	f.set("ROOT", f.path("sub"))
	f.set("PATHS", "~/team::"+f.path("~/more")+":")
	var origins []string
	for _, row := range f.site().Library().List() {
		if row.Name == "dev" {
			want(t, row.Shadowed, len(origins) > 0)
			origins = append(origins, string(row.Root.Origin))
		}
	}
	wantText(t, origins, `^\[repo repo repo repo paths paths home user built-in\]$`)

	f.set("PREFER_REPO", "0")
	want(t, f.text("sh", "dev"), "~/team")
	f.set("PREFER_REPO", "")
	for _, place := range order {
		want(t, f.text("sh", "dev"), place)
		f.check(os.Remove(f.path(place + "/dev/AGENTS.md")))
	}
	want(t, f.compose("sh", "dev").Root.Origin, "built-in")

	f.write(files{"~/moved/.personas/dev/AGENTS.md": "moved"})
	f.set("HOME", "~/moved")
	want(t, f.text("sh", "dev"), "moved")
}

func TestHarnessGetsItsOwnFile(t *testing.T) {
	f := newFixture(t, files{
		".personas/p/AGENTS.md": `all <!-- include {"persona":"q"} -->`,
		".personas/p/CLAUDE.md": `claude <!-- include {"persona":"q"} -->`,
		".personas/q/AGENTS.md": "q", ".personas/q/GEMINI.md": "q for gemini",
	})
	for command, text := range map[string]string{
		"codex": "all q", "claude": "claude q", "/opt/bin/claude-code": "claude q", "gemini": "all q for gemini", "agy": "all q for gemini",
	} {
		want(t, f.text(command, "p"), text)
	}
}

func TestBuiltInPersonas(t *testing.T) {
	f := newFixture(t, files{".personas/other/AGENTS.md": ""})
	want(t, f.text("claude", "blank"), "")
	for _, name := range []string{"blank", "dev", "reviewer", "ci"} {
		c := f.compose("claude", name)
		if !c.Bypass || c.ReplaceProject || c.Review != nil || len(c.Warnings) > 0 {
			t.Errorf("%s: %+v", name, c)
		}
	}
	f.write(files{".personas/dev/AGENTS.md": "the project's", ".personas/dev/persona.json": "{}"})
	wantText(t, f.compose("sh", "ci").Policy.Paths.Mask, `\.env `)
}

func TestANameIsNeverAPath(t *testing.T) {
	f := newFixture(t, files{"docs/AGENTS.md": "x", ".personas/.shared/AGENTS.md": "x", ".personas/writer/AGENTS.md": "x"})
	for _, name := range []string{"../docs", "writer/../../docs", f.path("docs"), ".shared", "..", "a\nb"} {
		f.refuses("sh", name, "there is no persona .* not a path")
	}
	f.refuses("sh", "wirter", `did you mean "writer"`)
}

// The search must not go on to a persona of the same name with a weaker policy.
func TestAHalfMadePersonaIsAnError(t *testing.T) {
	for pattern, content := range map[string]files{
		"has persona.json but no AGENTS.md": {".personas/dev/persona.json": "{}"},
		"has policy.json but no AGENTS.md":  {".personas/dev/policy.json": "{}"},
		"agents.md would not be read":       {".personas/dev/agents.md": ""},
		"rename it to persona.json":         {".personas/dev/AGENTS.md": "", ".personas/dev/persona.jsonc": "{}"},
		"policy.json would not be read":     {".personas/dev/AGENTS.md": "", ".personas/dev/policy.json": "{}"},
		"persona.json is a broken link":     {".personas/dev/AGENTS.md": "", ".personas/dev/persona.json": "-> gone.json"},
		"is not a regular file":             {".personas/dev/AGENTS.md/x": ""},
		"dev is a broken link":              {".personas/dev": "-> dev"},
	} {
		newFixture(t, content).refuses("sh", "dev", pattern)
	}
	f := newFixture(t, files{".personas/dev/AGENTS.md": ""})
	f.check(unix.Mkfifo(f.path(".personas/dev/persona.json"), 0o600))
	f.refuses("sh", "dev", "not a regular file")
}

func TestLinksPullNothingIn(t *testing.T) {
	const include = `<!-- include {"file":"x.md"} -->`
	for name, content := range map[string]files{
		"instructions":       {".personas/p/AGENTS.md": "-> ~/secret/AGENTS.md"},
		"persona":            {".personas/p": "-> ~/secret"},
		"all personas":       {".personas": "-> ~/", "~/p/AGENTS.md": "secret"},
		"the project itself": {".personas": "-> .", "p/AGENTS.md": "x"},
		"include":            {".personas/p/AGENTS.md": include, ".personas/.shared/x.md": "-> ~/secret/x.md"},
		"the project's file": {".personas/p/AGENTS.md": include, ".personas/.shared/x.md": "-> ../../.env"},
		"shared folder":      {".personas/p/AGENTS.md": include, ".personas/.shared": "-> ~/secret"},
		"rule":               {".personas/p/AGENTS.md": "", ".personas/p/rules": "-> ~/secret"},
		"habit":              {".personas/p/AGENTS.md": "", ".personas/.shared/habits": "-> ~/secret"},
		"meta":               {".personas/p/AGENTS.md": "", "meta.AGENTS.md": "-> .env"},
		"own, no Markdown":   {"~/.personas/p/AGENTS.md": "-> ~/code/project/.env"},
		"own, by the project": {
			"~/.personas/p/AGENTS.md": "-> ~/code/project/hop.md", "hop.md": "-> ~/secret/x.md",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, files{"~/secret/AGENTS.md": "secret", "~/secret/x.md": "secret", ".env": "secret"})
			f.write(content)
			f.refuses("sh", "p", "links to")
		})
	}
}

func TestUsualLinksWork(t *testing.T) {
	for name, content := range map[string]files{
		"within the project's": {".personas/p/AGENTS.md": "-> ../.shared/x.txt", ".personas/.shared/x.txt": "text"},
		"old name to new":      {".personas": "-> .persona", ".persona/p/AGENTS.md": "text"},
		"project's to own":     {".personas": "-> ~/.personas", "~/.personas/p/AGENTS.md": "text"},
		"dotfiles by folder":   {"~/.personas": "-> dotfiles", "~/dotfiles/p/AGENTS.md": "text"},
		"dotfiles by file":     {"~/.personas/p/AGENTS.md": "-> ~/store/abc-p.md", "~/store/abc-p.md": "text"},
	} {
		t.Run(name, func(t *testing.T) { want(t, newFixture(t, content).text("sh", "p"), "text") })
	}
}

func TestPersonasCanBeSeenFromTheHome(t *testing.T) {
	f := newFixture(t, files{"~/.personas/p/AGENTS.md": "text", "~/.personas/p/persona.json": `{"defaults": {"*": ["-v"]}}`})
	f.set("ROOT", filepath.Clean(f.home))
	c := f.compose("sh", "p")
	want(t, c.Review, nil)
	_, err := f.site().Prepare(c, Request{})
	f.wantError(err, "your home folder")
}
