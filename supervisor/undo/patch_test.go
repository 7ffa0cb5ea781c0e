package undo_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/supervisor/changes"
	"ack-run/supervisor/undo"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patchOf(t *testing.T, rig undo.Rig, query changes.Query) string {
	t.Helper()
	run, err := changes.Read(rig.History(), policy.Places{Workspace: rig.Root()})
	must(t, err)
	var patch bytes.Buffer
	must(t, changes.Printer{Out: &patch}.Patch(run.Diff(query)))
	return patch.String()
}

// checkOut makes a folder with the files that Rig.Files has described.
func checkOut(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		file := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		switch sort, content, _ := strings.Cut(text, " "); sort {
		case "->":
			must(t, os.Symlink(content, file))
		case "100":
			must(t, os.WriteFile(file, []byte(content), 0o755))
		default:
			must(t, os.WriteFile(file, []byte(content), 0o644))
		}
	}
	return root
}

func TestPatchesLeadFromEachTreeToTheNextAndBack(t *testing.T) {
	const steps = 4
	undo.EachRandomRun(t, steps, func(t *testing.T, rig undo.Rig) (func(policy.Step), func()) {
		var trees []map[string]string
		return func(policy.Step) { trees = append(trees, rig.Files(rig.Root())) }, func() {
			copied := checkOut(t, trees[0])
			apply := func(want int, query changes.Query, flags ...string) {
				t.Helper()
				patch := patchOf(t, rig, query)
				git := exec.Command("git", append([]string{"-C", copied, "apply", "--allow-empty"}, flags...)...)
				git.Env, git.Stdin = []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(copied)}, strings.NewReader(patch)
				out, err := git.CombinedOutput()
				if got := rig.Files(copied); err != nil || !maps.Equal(got, trees[want]) {
					t.Fatalf("%v %v: %v: %s\n%.3000s\ngot  %.40q\nwant %.40q", query, flags, err, out, patch, got, trees[want])
				}
			}
			for step := 1; step <= steps; step++ {
				apply(step, changes.Query{Steps: []policy.Step{policy.Step(step)}})
			}
			apply(1, changes.Query{Steps: []policy.Step{2, 3, 4}}, "-R")
			apply(0, changes.Query{Steps: []policy.Step{1}}, "-R")
			apply(steps, changes.Query{})
		}
	})
}

func wantPatch(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n") + "\n"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAPatchLeavesOutWhatTheUserEdited(t *testing.T) {
	rig := undo.NewRig(t)
	rig.User("f", "a\nb\nc\nd\ne\n")
	rig.Write("f", "A\nb\nc\nd\ne\n")
	rig.Settle()
	rig.User("f", "A\nb\nmine\nd\ne\n")
	rig.Next()
	rig.Write("temporary", "A\nb\nmine\nd\nE\n")
	rig.Move("temporary", "f")
	rig.End()
	rig.User("f", "all new\n")
	head := "diff --git a/f b/f\n--- a/f\n+++ b/f"
	wantPatch(t, patchOf(t, rig, changes.Query{}), head, "@@ -1,5 +1,5 @@", "-a", "+A", " b", " mine", " d", "-e", "+E")
	wantPatch(t, patchOf(t, rig, changes.Query{Steps: []policy.Step{1}}), head, "@@ -1,4 +1,4 @@", "-a", "+A", " b", " c", " d")
}

func TestARenameSurvivesAnEditThroughATemporaryFile(t *testing.T) {
	rig := undo.NewRig(t)
	rig.User("old/f", "a\n", "old/untouched", "x\n")
	rig.Move("old", "new")
	rig.Write("new/temporary", "b\n")
	rig.Move("new/temporary", "new/f")
	rig.End()
	wantPatch(t, patchOf(t, rig, changes.Query{}),
		"diff --git a/old/f b/new/f", "rename from old/f", "rename to new/f", "--- a/old/f", "+++ b/new/f", "@@ -1 +1 @@", "-a", "+b",
		"diff --git a/old/untouched b/new/untouched", "rename from old/untouched", "rename to new/untouched")
}

func TestBuildOutputFoldsUnlessNamed(t *testing.T) {
	rig := undo.NewRig(t)
	rig.User("web/dist/old.js", "1\n")
	rig.Remove("web/dist/old.js")
	rig.Write("web/dist/new.js", "2\n")
	rig.End()
	folded := "# web/dist/: 1 created, 1 deleted (build output or packages)"
	wantPatch(t, patchOf(t, rig, changes.Query{}), folded)
	wantPatch(t, patchOf(t, rig, changes.Query{Paths: []string{rig.Root() + "/web"}}), folded)
	if got := patchOf(t, rig, changes.Query{Paths: []string{rig.Root() + "/web/dist"}}); !strings.Contains(got, "\n+2\n") || !strings.Contains(got, "\n-1\n") {
		t.Error(got)
	}
}

func TestFilesPastThoseShownAreListedOnlyIfTheyDiffer(t *testing.T) {
	rig := undo.NewRig(t)
	rig.User("a", "1\n", "b", "1\n", "c", "1\n2\n")
	rig.Write("a", "2\n")
	rig.Write("b", "1\n")
	rig.Write("c", "1\n3\n4\n")
	rig.End()
	run, err := changes.Read(rig.History(), policy.Places{Workspace: rig.Root()})
	must(t, err)
	for countsLines, want := range map[bool]string{false: "a +1 -1 1; c +0 -0 0; ", true: "a +1 -1 1; c +2 -1 0; "} {
		var got strings.Builder
		for _, file := range run.Diff(changes.Query{Shown: 1, CountsLines: countsLines}).Files {
			fmt.Fprintf(&got, "%s +%d -%d %d; ", file.Path, file.Added, file.Removed, len(file.Hunks))
		}
		if got.String() != want {
			t.Errorf("with CountsLines %v: got %q, want %q", countsLines, &got, want)
		}
	}
}
