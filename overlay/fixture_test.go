package overlay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ack-run/policy"
)

// files maps names to content. A name starts at the project, or at the home with ~/. Content that
// starts with "-> " makes a link.
type files map[string]string

// fixture is a home with a project in it.
type fixture struct {
	testing.TB
	home, project string
	env           policy.Env
}

func newFixture(t testing.TB, content files) *fixture {
	t.Helper()
	f := &fixture{TB: t}
	home, err := filepath.EvalSymlinks(t.TempDir())
	f.check(err)
	f.home, f.project = home, filepath.Join(home, "code/project")
	f.env = policy.Env{"HOME": home, "PATH": "/usr/bin:/bin", "AGENT_PERSONA_ROOT": f.project}
	f.write(files{".git/HEAD": "ref: refs/heads/main\n"})
	f.write(content)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(f.home, rest)
	}
	return filepath.Join(f.project, name)
}

func (f *fixture) write(content files) {
	f.Helper()
	for name, text := range content {
		path := f.path(name)
		f.check(os.MkdirAll(filepath.Dir(path), 0o700))
		f.check(os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			f.check(os.Symlink(strings.Replace(target, "~", f.home, 1), path))
		} else {
			f.check(os.WriteFile(path, []byte(text), 0o600))
		}
	}
}

// set gives an AGENT_PERSONA_ variable a value.
func (f *fixture) set(name, value string) { f.env[variablePrefix+name] = value }

func (f *fixture) site() *Site {
	f.Helper()
	options, err := ParseOptions(f.env)
	f.check(err)
	site, err := Locate(f.env, options)
	f.check(err)
	site.rootConfig = f.path("~/etc")
	return site
}

func (f *fixture) compose(command, name string) *Composition {
	f.Helper()
	c, err := f.site().Compose(command, name)
	f.check(err)
	return c
}

func (f *fixture) prepare(name string, request Request) Launch {
	f.Helper()
	launch, err := f.site().Prepare(f.compose("sh", name), request)
	f.check(err)
	return launch
}

// text is what the harness is given.
func (f *fixture) text(command, name string) string {
	f.Helper()
	return f.site().brief(f.compose(command, name), nil).Text
}

// refuses requires an error whose message, followed by its hint, matches the pattern.
func (f *fixture) refuses(command, name, pattern string) {
	f.Helper()
	_, err := f.site().Compose(command, name)
	f.wantError(err, pattern)
}

func (f *fixture) wantError(err error, pattern string) {
	f.Helper()
	message := fmt.Sprint(err)
	if hinted, ok := errors.AsType[policy.Hinter](err); ok {
		message += " | " + hinted.Hint()
	}
	if err == nil || !regexp.MustCompile(pattern).MatchString(message) {
		f.Errorf("got the error %q, want %q", message, pattern)
	}
}

func want[V comparable](t testing.TB, got, expected V) {
	t.Helper()
	if got != expected {
		t.Errorf("got %#v, want %#v", got, expected)
	}
}

// wantText compares how a value prints.
func wantText[V any](t testing.TB, got V, pattern string) {
	t.Helper()
	if text := fmt.Sprint(got); !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("got %q, want %q", text, pattern)
	}
}

func (f *fixture) read(name string) string {
	f.Helper()
	data, err := os.ReadFile(f.path(name))
	f.check(err)
	return string(data)
}
