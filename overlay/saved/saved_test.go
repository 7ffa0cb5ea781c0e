package saved

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"ack-run/policy"
)

func TestWorktreesShareAStore(t *testing.T) {
	state := t.TempDir()
	at := func(workspace string, gitDirs ...string) Store {
		return Of(policy.Places{State: state, Home: "/h", Workspace: workspace, GitDirs: gitDirs})
	}
	main := at("/h/a [1]", "/h/a [1]/.git")
	for typed, want := range map[string]string{`/h/a \[1\]/gen/`: "./gen", `/h/a \[1\]/*.key`: "./*.key", `/h/a \[1\]/../lib`: "/h/lib", "~/doc": "/h/doc"} {
		if entry, err := main.Add("dev", policy.Allowance{Kind: policy.AllowRead, Value: policy.FlagPath(typed, "/")}); err != nil || entry.Value != want {
			t.Errorf("%s is saved as %s, %v", typed, entry.Value, err)
		}
	}
	for store, want := range map[*Store]int{
		new(at("/h/tree", "/h/a [1]/.git/worktrees/tree", "/h/a [1]/.git")): 4,
		new(at("/h/clone", "/h/clone/.git")):                                0,
		new(at("/h", "/h/a [1]/.git")):                                      0, // its .git points at a nested repository
	} {
		if entries, err := store.List(); len(entries) != want || err != nil {
			t.Errorf("%s has %v, %v", store.places.Workspace, entries, err)
		}
	}
}

func TestSavingAtOnceLosesNothing(t *testing.T) {
	store := Of(policy.Places{State: t.TempDir(), Home: "/h", Workspace: "/h/a"})
	host := func(i int) policy.Allowance {
		return policy.Allowance{Kind: policy.AllowHost, Value: fmt.Sprint("localhost:", i+1)}
	}
	const count = 20
	var saving sync.WaitGroup
	for i := range count {
		saving.Go(func() {
			if _, err := store.Add("dev", host(i)); err != nil {
				t.Error(err)
			}
		})
	}
	saving.Wait()
	for i := range count {
		if err := store.Forget("dev", host(i)); err != nil {
			t.Error(i, err)
		}
	}
	if _, err := os.Stat(store.path); err == nil {
		t.Error("an empty file is left, which every launch would read")
	}
}

// Never change this name or content: users have such files.
func TestVersion1Opens(t *testing.T) {
	state := t.TempDir()
	const content = `{"version": 1, "repository": "/h/a", "allowances": [{"persona": "dev", "kind": "path", "value": "./gen"}]}`
	if err := os.CopyFS(state, fstest.MapFS{"allowances/8ceca28c76466a78ea89e0150a66aead.json": {Data: []byte(content)}}); err != nil {
		t.Fatal(err)
	}
	entries, err := Of(policy.Places{State: state, Workspace: "/h/a"}).List()
	if err != nil || !slices.Equal(entries, []Entry{{"dev", policy.Allowance{Kind: policy.AllowPath, Value: "./gen"}}}) {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestAnAnyDepthNameIsForgottenByItsPath(t *testing.T) {
	store := Of(policy.Places{State: t.TempDir(), Home: "/h", Workspace: "/h/a"})
	read := func(value string) policy.Allowance { return policy.Allowance{Kind: policy.AllowRead, Value: value} }
	for _, name := range []string{"docs", "docs/"} {
		_, errAdd := store.Add("dev", read(name))
		if err := store.Forget("dev", read("/srv/docs")); !errors.Is(err, ErrNotSaved) {
			t.Errorf("a path outside the workspace gives %v", err)
		}
		if err := errors.Join(errAdd, store.Forget("dev", read("/h/a/docs"))); err != nil {
			t.Error(err)
		}
	}
}
