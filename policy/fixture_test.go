package policy

import (
	"encoding/json"
	"strings"
	"testing"
)

const (
	home = "/home/u"
	work = "/home/u/project"
)

func testPlaces() Places {
	return Places{
		Home: home, Workspace: work, GitDirs: []string{work + "/.git"},
		State: home + "/.local/state/ack-run", Binary: "/usr/local/bin/ack-run",
	}
}

// decode reads JSON in which ' stands for ".
func decode[Value any](t testing.TB, text string) Value {
	t.Helper()
	var value Value
	if err := json.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func persona(policy string) string { return "{'persona':" + policy + "}" }

func testPlan(t testing.TB, layers string, edits ...func(*Plan)) Plan {
	t.Helper()
	plan := Plan{Harness: "claude", Persona: "test", Places: testPlaces(), Layers: decode[Layers](t, layers)}
	for _, edit := range edits {
		edit(&plan)
	}
	plan.Mounts = append(plan.Mounts,
		Mount{Kind: MountReadOnly, Path: "/usr"},
		Mount{Kind: MountReadOnly, Path: "/opt/tool"},
		Mount{Kind: MountCache, Path: home + "/go/pkg/mod"},
		Mount{Kind: MountHistory, Path: home + "/.claude/projects/p"},
	)
	plan.Mounts = append(plan.Mounts, plan.Layers.Mounts(plan.Places)...)
	return plan
}

func testJudge(t testing.TB, layers string, edits ...func(*Plan)) *Judge {
	t.Helper()
	j, err := NewJudge(testPlan(t, layers, edits...))
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// abs spells out "~" and paths relative to the workspace.
func abs(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		return home + rest
	}
	return spelledPath(work, path)
}

// access reads "OP PATH [TO]". A trailing slash marks a folder, and a leading "harness" the asker.
func access(text string) Access {
	text, byHarness := strings.CutPrefix(text, "harness ")
	words := append(strings.Fields(text), "")
	path, isDir := strings.CutSuffix(words[1], "/")
	return Access{Op: Op(words[0]), Path: abs(path), To: abs(words[2]), IsDir: isDir, ByHarness: byHarness}
}

// expect checks that no is nil when want is empty, and otherwise a whole refusal that says want.
func expect(t *testing.T, action string, no *Refusal, want string) {
	t.Helper()
	switch {
	case no == nil && want != "":
		t.Errorf("%s: allowed, want a refusal with %q", action, want)
	case no == nil:
	case want == "":
		t.Errorf("%s: want it allowed, got: %v", action, no)
	case no.What == "" || no.Rule == "" || no.Fix == "" || !strings.Contains(no.Error(), want):
		t.Errorf("%s: want a refusal with %q, got: %v", action, want, no)
	}
}
