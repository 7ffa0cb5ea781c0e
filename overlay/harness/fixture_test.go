package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

// host is a scratch machine: a home with a project in it, and an /etc.
type host struct {
	*testing.T
	root string
	plan policy.Plan
}

func newHost(t *testing.T) *host {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := &host{T: t, root: root}
	h.plan.Places = policy.Places{Home: h.path("home"), Workspace: h.path("home/project")}
	h.plan.Command = policy.Command{Dir: h.path("home/project"), Env: policy.Env{"PATH": h.path("bin")}}
	h.write("home/project/README.md", "")
	return h
}

func (h *host) path(name string) string { return filepath.Join(h.root, name) }

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) write(name, content string) {
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	h.must(os.WriteFile(h.path(name), []byte(content), 0o755))
}

func (h *host) link(name, target string) {
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	h.must(os.Symlink(h.path(target), h.path(name)))
}

// outcome is a Plan that an adapter has filled in.
type outcome struct {
	*testing.T
	policy.Plan
}

func (h *host) try(command string, brief Brief) (outcome, error) {
	adapter, plan := For(command), h.plan
	adapter.etc = h.path("etc")
	err := adapter.Apply(brief, &plan)
	return outcome{h.T, plan}, err
}

func (h *host) apply(command string, brief Brief) outcome {
	h.Helper()
	got, err := h.try(command, brief)
	h.must(err)
	return got
}

func (h *host) refuses(command string, brief Brief, reason string) {
	h.Helper()
	if _, err := h.try(command, brief); err == nil || !strings.Contains(err.Error(), reason) {
		h.Errorf("%s: got the error %v, want one with %q", command, err, reason)
	}
}

func (o outcome) file(path string) string {
	o.Helper()
	i := slices.IndexFunc(o.Files, func(f policy.File) bool { return f.Path == path })
	if i < 0 {
		o.Fatalf("the run has no file %s", path)
	}
	return string(o.Files[i].Data)
}

func (o outcome) settings(path string) table {
	o.Helper()
	settings, err := config.Parse(path, []byte(o.file(path)))
	if err != nil {
		o.Fatal(err)
	}
	return settings
}

func (o outcome) allFiles() string {
	var all strings.Builder
	for _, file := range o.Files {
		all.Write(file.Data)
	}
	return all.String()
}

func (o outcome) line() string { return strings.Join(o.Command.Args, " ") }

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}
