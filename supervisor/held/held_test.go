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

// newTracker watches a workspace below a folder whose own name would mark every file.
func newTracker(t testing.TB) (tr *Tracker, workspace string) {
	root := realPath("/", t.TempDir())
	workspace = root + "/.personas/project"
	must(t, os.MkdirAll(workspace+"/src/deep", 0o755))
	tr = New(Config{
		Plan: &policy.Plan{
			Places: policy.Places{Home: root, Workspace: workspace, State: root + "/state"},
			Mounts: []policy.Mount{{Kind: policy.MountWritable, Path: workspace}},
		},
		Run: record.Run{ID: "run", Dir: root + "/run"},
	})
	tr.learnRules()
	return tr, workspace
}

func TestKinds(t *testing.T) {
	tr, workspace := newTracker(t)
	tr.learnHooksPath(workspace, "scripts")
	tr.learnHooksPath(workspace, ".husky/_")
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
			if got := tr.kindOf(workspace+"/"+path, isGitDir); got != want {
				t.Errorf("%s is of kind %d, want %d", path, got, want)
			}
		}
	}
}

func TestAWorktreeSettingMustStayInTheProject(t *testing.T) {
	tr, workspace := newTracker(t)
	for value, want := range map[string]bool{"../src": true, "../..": false} {
		if tr.isHarmlessSetting(workspace+"/.git/config", gitconfig.Entry{Key: "core.worktree", Value: value}) != want {
			t.Errorf("%s: want harmless = %v", value, want)
		}
	}
}

func TestHarmlessEditorSettings(t *testing.T) {
	tr, _ := newTracker(t)
	before := &content{Data: []byte(`{"hooks": {"a": 1}, "editor.tabSize": 4}`)}
	for after, want := range map[string]bool{
		"\ufeff{\"hooks\": {\"a\": 1}, // why\r\n\"editor.tabSize\": 2,}": true,
		`{"hooks": {"a": 2}}`:                   false,
		`{"hooks": {"a": 1}, "git.path": "x"}`:  false,
		`{"hooks": {"a": 1}, "hooks": {"a":2}}`: false,
		`{"hooks": {"a": 1}} {`:                 false,
		strings.Repeat("[", 1<<20):              false,
	} {
		if tr.isHarmlessEdit("/a/.vscode/settings.json", before, &content{Data: []byte(after)}) != want {
			t.Errorf("%.50q: want harmless = %v", after, want)
		}
	}
}

// Whatever a run writes, git reads nothing from the result but harmless settings and the user's own.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"[core]pager=x\n[user]name=a\\", "[core]\neditor=other\n[user]\nname=a\\\n", "[a \"b\"]\nc\n[core]editor=mine"} {
		f.Add([]byte(seed))
	}
	tr, workspace := newTracker(f)
	own := &content{Data: []byte("[core]\neditor = mine\n")}
	f.Fuzz(func(t *testing.T, data []byte) {
		file := &tracked{Item: Item{Path: workspace + "/.git/config", Before: own, Left: own}, kind: config}
		put, err := tr.decide(file, &content{Data: data})
		if err != nil {
			return
		}
		entries, err := gitconfig.Parse(put.Data)
		must(t, err)
		for _, entry := range entries {
			if !tr.isHarmlessSetting(file.Path, entry) && plain(entry) != (gitconfig.Entry{Key: "core.editor", Value: "mine"}) {
				t.Errorf("%q got through in %q", entry.Key, put.Data)
			}
		}
	})
}

func TestKeptSettingsFollowADotfileLink(t *testing.T) {
	tr, workspace := newTracker(t)
	run, target, link := tr.config.Run, workspace+"/odd\xff.json", tr.places.Home+"/settings.json"
	must(t, os.WriteFile(target, []byte("before\n"), 0o640))
	must(t, os.Symlink(target, link))
	must(t, Keep(run.Dir, link, []byte("before\n"), []byte("after\n")))
	items, err := List(run)
	must(t, err)
	if items = Under(items, link); len(items) != 1 {
		t.Fatalf("got %d items", len(items))
	}
	must(t, Accept(run, nil, items[0]))
	if got, _ := read(target); string(got.data()) != "after\n" || got.Mode != 0o640 {
		t.Errorf("got %+v", got)
	}
}

func TestAnotherFormatIsReported(t *testing.T) {
	tr, _ := newTracker(t)
	must(t, Keep(tr.config.Run.Dir, "/a", nil, []byte("a")))
	must(t, os.WriteFile(filepath.Join(string(tr.store), "new.json"), []byte(`{"format": 99}`), 0o600))
	if items, err := List(tr.config.Run); len(items) != 1 || err == nil || !strings.Contains(err.Error(), "format is 99") {
		t.Errorf("got %d items, %v", len(items), err)
	}
}

func BenchmarkOrdinaryChange(b *testing.B) {
	tr, workspace := newTracker(b)
	handle := tr.Middleware(func(*gate.Change) error { return nil })
	change := gate.Change{Op: policy.OpCreate, At: gate.Entry{Name: "file.go", Path: workspace + "/src/deep/file.go"}}
	for b.Loop() {
		if err := handle(&change); err != nil {
			b.Fatal(err)
		}
	}
}

func TestPuttingBackLeavesAFileThatTheUserHasJustSaved(t *testing.T) {
	path := realPath("/", t.TempDir()) + "/.envrc"
	version := func(text string) *content { return &content{Data: []byte(text), Mode: 0o644} }
	for now, want := range map[string]string{"the run's": "before", "just saved": "just saved"} {
		must(t, write(path, version(now)))
		must(t, putBack(&Item{Path: path, Before: version("before"), Left: version("the run's")}))
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%q became %q", now, got)
		}
	}
}
