package view

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ack-run/policy"
)

// fixture is a home with a project, in a temporary folder.
type fixture struct {
	testing.TB
	root, home, project string
	plan                policy.Plan
}

func newFixture(t testing.TB) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{TB: t, root: root, home: root + "/home", project: root + "/home/project"}
	f.write("~/project/.git/HEAD", "ref: refs/heads/main\n")
	f.plan.Command = policy.Command{
		Args: []string{"sh"}, Dir: f.project,
		Env: policy.Env{"HOME": f.home, "PATH": "/bin", "GIT_CONFIG_NOSYSTEM": "1"},
	}
	return f
}

// expand turns "~" into the home and "@" into the folder above it.
func (f *fixture) expand(text string) string {
	return strings.NewReplacer("~", f.home, "@/", f.root+"/").Replace(text)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(path, text string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.expand(path)), 0o755))
	f.must(os.WriteFile(f.expand(path), []byte(text), 0o755))
}

func (f *fixture) touch(paths ...string) {
	f.Helper()
	for _, path := range paths {
		f.write(path, "")
	}
}

func (f *fixture) link(path, target string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.expand(path)), 0o755))
	f.must(os.Symlink(f.expand(target), f.expand(path)))
}

func (f *fixture) setenv(name, value string) { f.plan.Command.Env[name] = f.expand(value) }

func (f *fixture) git(dir string, args ...string) string {
	f.Helper()
	base := []string{"-C", f.expand(dir), "-c", "protocol.file.allow=always"}
	cmd := exec.Command("git", append(base, args...)...)
	cmd.Env = append(f.plan.Command.Env.List(),
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) tryBuild() (err error) {
	if f.plan.Places, err = Survey(f.plan.Command.Env, f.plan.Command.Dir); err != nil {
		return err
	}
	return Build(&f.plan)
}

// build also checks what the sandbox demands of every Plan.
func (f *fixture) build() {
	f.Helper()
	f.must(f.tryBuild())
	seen := map[string]bool{}
	for _, mount := range f.plan.Mounts {
		resolved, err := filepath.EvalSymlinks(mount.HostPath())
		if seen[mount.Path] || mount.Kind != policy.MountTemp && mount.Kind != policy.MountHidden && (err != nil || resolved != mount.HostPath()) {
			f.Errorf("mount %+v is repeated, missing or holds a symlink", mount)
		}
		seen[mount.Path] = true
	}
}

// absent is the kind of a path at which the run does not see the host's file.
const absent policy.MountKind = "absent"

func (f *fixture) want(kind policy.MountKind, paths ...string) {
	f.Helper()
	b := builder{plan: &f.plan, places: f.plan.Places}
	for _, path := range paths {
		got := absent
		if b.isShown(f.expand(path)) {
			got = b.mountAt(f.expand(path)).Kind
		}
		if got != kind {
			f.Errorf("%s is %s, want %s", path, got, kind)
		}
	}
}

func (f *fixture) file(path string) policy.File {
	for _, file := range f.plan.Files {
		if file.Path == f.expand(path) {
			return file
		}
	}
	return policy.File{}
}

func (f *fixture) wantLink(path, target string) {
	f.Helper()
	if got := f.file(path).Link; got != f.expand(target) {
		f.Errorf("%s links to %q, want %q", path, got, f.expand(target))
	}
}
