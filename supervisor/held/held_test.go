package held

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ack-run/overlay/gitconfig"
	"ack-run/policy"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/record"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newGuard watches a workspace below a folder whose own name would mark every file.
func newGuard(t testing.TB) (g *Guard, workspace string) {
	root := realPath("/", t.TempDir())
	workspace = root + "/.personas/project"
	must(t, os.MkdirAll(workspace+"/src/deep", 0o755))
	g = New(Config{
		Plan: &policy.Plan{
			Places: policy.Places{Home: root, Workspace: workspace, State: root + "/state"},
			Mounts: []policy.Mount{{Kind: policy.MountWritable, Path: workspace}},
		},
		Run: record.Run{ID: "run", Dir: root + "/run"},
	})
	g.rules = projectRules()
	return g, workspace
}

func TestKinds(t *testing.T) {
	g, workspace := newGuard(t)
	g.learnHooksPath(workspace, "scripts")
	g.learnHooksPath(workspace, ".husky/_")
	for want, paths := range map[kind][]string{
		ordinary: {
			"main.go", "config", "src/hooks/use.ts", ".git/hooks/update.sample", "scripts/build.sh", "my.envrc", ".ompx/a",
			".claude/skills/a/SKILL.md", "node_modules/a/.vscode/tasks.json",
		},
		project:   {".envrc", "a/b/.VSCode/Tasks.json", ".personas/a/AGENTS.md", ".ompx/.omp/a"},
		hook:      {".git/hooks/pre-commit", "a/.GIT/Hooks/lib/x.sh", "scripts/pre-push", "tree/scripts/pre-push", ".husky/common.sh"},
		config:    {".git/config", "a/config.worktree"},
		pointer:   {"a/.git"},
		commonDir: {".git/commondir"},
	} {
		for _, path := range paths {
			if got := g.kindOf(workspace+"/"+path, isGitDir); got != want {
				t.Errorf("%s is of kind %d, want %d", path, got, want)
			}
		}
	}
}

func TestHarmlessGitSettings(t *testing.T) {
	g, workspace := newGuard(t)
	for want, settings := range map[bool][]string{
		true: {
			"remote.origin.url=git@example.com:a/b.git", "remote.a.url=https://example.com/a", "remote.a.url=ssh://[::1]/a",
			"remote.a.url=../a.git", "branch.a/b.c.remote=origin", "submodule.a.update=rebase", "core.worktree=../src", "color.ui=auto",
		},
		false: {
			"core.pager=less", "core.sshcommand=ssh", "core.fsmonitor=x", "core.hookspath=x", "alias.a=status", "include.path=x",
			"filter.a.clean=x", "diff.a.textconv=x", "merge.a.driver=x", "credential.helper=x", "remote.a.uploadpack=x",
			"remote.a.url=ext::sh -c x", "remote.a.url=evil://a", "remote.a.url=ssh://-oProxyCommand=x/a", "branch.a.remote=ext::x",
			"remote.a.url=/proc/1/root/tmp/a", "submodule.a.update=!x", "core.worktree=../..", "branch.a.mergeoptions=-s x",
			"url.x.insteadof=y", "protocol.ext.allow=always", "hook.a.command=x", "unknown.key=1",
		},
	} {
		for _, setting := range settings {
			key, value, _ := strings.Cut(setting, "=")
			if g.isHarmlessSetting(workspace+"/.git/config", gitconfig.Entry{Key: key, Value: value}) != want {
				t.Errorf("%s: want harmless = %v", setting, want)
			}
		}
	}
}

func TestHarmlessEditorSettings(t *testing.T) {
	before := &content{Data: []byte(`{"hooks": {"a": 1}, "editor.tabSize": 4}`)}
	for after, want := range map[string]bool{
		"\ufeff{\"hooks\": {\"a\": 1}, // why\r\n\"editor.tabSize\": 2,}": true,
		`{"hooks": {"a": 2}}`:                   false,
		`{"hooks": {"a": 1}, "git.path": "x"}`:  false,
		`{"hooks": {"a": 1}, "hooks": {"a":2}}`: false,
		`{"hooks": {"a": 1}} {`:                 false,
		strings.Repeat("[", 1<<20):              false,
	} {
		if isHarmlessEdit("/a/.vscode/settings.json", before, &content{Data: []byte(after)}) != want {
			t.Errorf("%.50q: want harmless = %v", after, want)
		}
	}
}

// Whatever a run writes, git reads nothing from the result but harmless settings and the user's own.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"[core]pager=x\n[user]name=a\\", "[core]\neditor=other\n[user]\nname=a\\\n", "[a \"b\"]\nc\n[core]editor=mine"} {
		f.Add([]byte(seed))
	}
	g, workspace := newGuard(f)
	own := &content{Data: []byte("[core]\neditor = mine\n")}
	f.Fuzz(func(t *testing.T, data []byte) {
		file := &tracked{Item: Item{Path: workspace + "/.git/config", Before: own, Left: own}, kind: config}
		put, err := g.decide(file, &content{Data: data})
		if err != nil {
			return
		}
		entries, err := gitconfig.Parse(put.Data)
		must(t, err)
		for _, entry := range entries {
			if !g.isHarmlessSetting(file.Path, entry) && plain(entry) != (gitconfig.Entry{Key: "core.editor", Value: "mine"}) {
				t.Errorf("%q got through in %q", entry.Key, put.Data)
			}
		}
	})
}

func TestKeptSettingsFollowADotfileLink(t *testing.T) {
	g, workspace := newGuard(t)
	run, target, link := g.config.Run, workspace+"/odd\xff.json", g.places.Home+"/settings.json"
	must(t, os.WriteFile(target, []byte("before\n"), 0o640))
	must(t, os.Symlink(target, link))
	must(t, Keep(run.Dir, link, []byte("before\n"), []byte("after\n")))
	items, err := List(run)
	must(t, err)
	if items = Under(items, link); len(items) != 1 {
		t.Fatalf("got %d items", len(items))
	}
	must(t, Accept(run, items[0]))
	if got, _ := read(target); string(got.data()) != "after\n" || got.Mode != 0o640 {
		t.Errorf("got %+v", got)
	}
}

func TestAnotherFormatIsReported(t *testing.T) {
	g, _ := newGuard(t)
	must(t, Keep(g.config.Run.Dir, "/a", nil, []byte("a")))
	must(t, os.WriteFile(filepath.Join(string(g.store), "new.json"), []byte(`{"format": 99}`), 0o600))
	if items, err := List(g.config.Run); len(items) != 1 || err == nil || !strings.Contains(err.Error(), "format is 99") {
		t.Errorf("got %d items, %v", len(items), err)
	}
}

func BenchmarkOrdinaryChange(b *testing.B) {
	g, workspace := newGuard(b)
	handle := g.Middleware(func(*gate.Change) error { return nil })
	change := gate.Change{Op: policy.OpCreate, At: gate.Entry{Name: "file.go", Path: workspace + "/src/deep/file.go"}}
	for b.Loop() {
		if err := handle(&change); err != nil {
			b.Fatal(err)
		}
	}
}
