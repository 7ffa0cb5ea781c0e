//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// The sessions in docs/undo.md run in order in one project, and each command prints the lines shown after it.
func TestUndoExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("notes.txt", "my unsaved notes\n")
	f.Write("src/main.c", "")
	varying := strings.NewReplacer(`\.\.\.`, ".*", "/home/ada/app", f.Project, "20270101-120000-4f2a", `\S+`, "2027-01-01 12:00:00", `\S+ \S+`)
	sessions := regexp.MustCompile("(?s)```shell-session\n(.*?)```").FindAllStringSubmatch(f.Read("/src/docs/undo.md"), -1)
	if len(sessions) == 0 {
		t.Fatal("found no session")
	}
	var result Result
	for _, session := range sessions {
		for line := range strings.SplitSeq(strings.TrimSpace(session[1]), "\n") {
			if command, typed := strings.CutPrefix(line, "$ "); typed {
				result = f.Shell("exec 2>&1; " + command)
			} else {
				result.Prints("^" + varying.Replace(regexp.QuoteMeta(line)) + "$")
			}
		}
	}
}
