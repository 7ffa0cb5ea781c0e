//go:build e2e

package e2e

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

// Each example file in docs/habits.md is followed by a command, and a line that it brings about.
func TestHabitExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	f := New(t)
	page := f.Read("/src/docs/habits.md")
	examples := regexp.MustCompile("(?s)```markdown (\\S+)\n(.*?)```\n\n```console\n\\$ (.*?)\n(.*?)\n```").FindAllStringSubmatch(page, -1)
	if len(examples) == 0 || len(examples) != strings.Count(page, "```markdown") {
		t.Fatalf("found %d examples with a command", len(examples))
	}
	f.Write("~/bin/terraform", "#!/bin/sh\n")
	f.Write("verify.sh", "#!/bin/sh\nexit 1\n")
	f.Setenv("PATH=" + f.Path("~/bin") + ":/usr/local/bin:/usr/bin:/bin")
	f.Write("~/.personas/p/AGENTS.md", "")
	for _, example := range examples {
		file, command, says := "~/.personas/p/"+example[1], example[3], regexp.QuoteMeta(example[4])
		if matches(f.Sandboxed("p", command).Stderr, says) {
			t.Errorf("%q needs no %s", command, file)
		}
		f.Write(file, example[2])
		f.Shell("git clean -fq -e verify.sh").OK()
		run := f.Start(Launch("p", command+"; until [ -e seen ]; do sleep 0.02; done")...)
		if strings.Contains(example[2], "check:") { // which needs the run to go on
			f.Await(func() error {
				return match("the log", f.Run("ack-run", "log").Stdout, `habit `+strings.TrimSuffix(path.Base(file), ".md"))
			})
		}
		f.Write("seen", "")
		run.Wait().Warns(says)
	}
}
