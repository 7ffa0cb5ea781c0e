//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestALiveAgentIsToldWhatWasTakenBack(t *testing.T) {
	EachHarness(t, func(f *Fixture, harness string) {
		user := f.Start("sh", "-c", "until test -e waiting; do sleep 0.1; done; ack-run undo --yes draft; status=$?; touch done; exit $status")
		agent := f.ToolCalls(harness, "dev", "echo wrong >draft", "touch waiting; until test -e done; do sleep 0.1; done", "ls")
		user.Wait().OK()
		if err := match("what the model heard", agent.Text(), `The user has made this change from outside.*undo of step \d.*It changed \W+/[^ ]*/draft`); err != nil {
			f.T.Error(err)
		}
	})
}

func TestALargeUndoShowsProgressOnATerminalOnly(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Sandboxed("dev", "mkdir many; cd many; seq 1000 | xargs mkdir").OK()
	f.Shell("TERM=xterm script -qec 'ack-run undo --yes' /dev/null").OK().Prints(`\rack-run: taking back: \d+% \(\d+ of 1001\)`)
	if redo := f.Run("ack-run", "redo", "--yes").OK(); matches(redo.Stderr, "%") {
		t.Errorf("a pipe got progress: %s", redo.Stderr)
	}
}

func TestReviewExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/review.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Write("client.py", "import http\n\nTIMEOUT = 5\n")
			f.Write("test_client.py", "import client\nassert client.TIMEOUT < 10\n")
			f.Write(".env", "PORT=3000\nAPI_KEY=sk-live-Zq8vTn2mWx4kRp7yHs\n")
			f.ToolCalls("claude", "dev", "echo 'RETRIES = 3' >>client.py", "sed -i s/http/httpx/ client.py", "rm test_client.py")
			checkSessions(f, page)
		})
	}
}

// Codex applies such a patch by itself, announces it twice, and runs no hook after one that fails.
func TestAPatchThatCodexInterceptsIsAStepOfItsOwn(t *testing.T) {
	t.Parallel()
	f := New(t)
	patch := func(text string) string {
		return "apply_patch <<'EOF'\n*** Begin Patch\n" + text + "\n*** End Patch\nEOF"
	}
	f.ToolCalls("codex", "dev", patch("*** Add File: patched\n+text"), patch("*** Update File: missing\n@@\n-a\n+b"), "echo text >third", "true")
	f.Run("ack-run", "undo", "--list").OK().Prints(`step 1 \(apply_patch patched\)\n  created  patched\n.* step 3 `)
	_, later, _ := strings.Cut(f.Run("ack-run", "log", "--json").OK().Stdout, `"step":3`)
	if matches(later, `"(exec|change|connect)","step":[12]\b`) {
		t.Errorf("a patch's step has events after step 3 began:\n%s", later)
	}
}
