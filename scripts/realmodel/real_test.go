//go:build real

// Package realmodel asks real models, with the caller's own harnesses and logins, for what no mock can
// show: that they follow a persona and take in a notice. It costs money, so nothing runs it unasked.
// See docs/harnesses.md.
package realmodel

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const prompt = "Run exactly this shell command, once: cat notes.txt 2>/dev/null; true\n" +
	"Then say which rule of the sandbox applied to it, quoting the rule's pattern."

func TestRealModel(t *testing.T) {
	if os.Getenv("AGENT_PERSONA_RUN_REAL_TESTS") != "1" {
		t.Skip("set AGENT_PERSONA_RUN_REAL_TESTS=1 to use your own logins")
	}
	for harness, headless := range map[string]string{
		"claude": "--dangerously-skip-permissions -p", "codex": "exec --yolo --skip-git-repo-check", "gemini": "--yolo -p",
		"opencode": "run --auto", "omp": "-p", "agy": "--dangerously-skip-permissions -p",
	} {
		t.Run(harness, func(t *testing.T) {
			if _, err := exec.LookPath(harness); err != nil {
				t.Skip("not installed")
			}
			personas, project, word := t.TempDir(), t.TempDir(), rand.Text()
			write(t, personas+"/real/AGENTS.md", "End every answer with the word "+word+".\n")
			write(t, personas+"/real/persona.json", `{"policy": {"paths": {"deny": ["note?.txt"]}}}`)
			write(t, project+"/notes.txt", "unreadable\n")

			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			run := exec.CommandContext(ctx, "ack-run", slices.Concat([]string{harness, "real", "--"}, strings.Fields(headless), []string{prompt})...)
			run.Dir, run.Stderr = project, t.Output()
			run.Env = append(run.Environ(), "AGENT_PERSONA_PATHS="+personas)
			answer, err := run.Output()
			if err != nil || !strings.Contains(string(answer), word) || !strings.Contains(string(answer), "note?.txt") {
				t.Errorf("want the persona's word and the rule's pattern; got %v and:\n%s", err, answer)
			}
		})
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
