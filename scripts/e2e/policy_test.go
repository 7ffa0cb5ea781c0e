//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func withPolicy(f *Fixture, policy string) (persona string) {
	f.Write("~/.personas/ruled/AGENTS.md", "")
	f.Write("~/.personas/ruled/persona.json", `{"policy": `+policy+`}`)
	return "ruled"
}

func TestDeniedCommandAtAnyDepth(t *testing.T) {
	t.Parallel()
	f := New(t)
	installProbe(f)
	persona := withPolicy(f, `{"commands": {"deny": ["git tag --force", "deploy.sh prod"]}}`)
	f.Run("ln", "-s", "/usr/bin/git", "linked").OK()
	f.Write("tag.sh", "#!/bin/sh\ngit tag \"$@\"\n")
	f.Write("Makefile", "tag:\n\tgit tag $(WORDS)\n")
	f.Write("deploy.sh", "#!/bin/sh\necho deployed $1\n")
	for i, way := range []string{
		"git tag %s", "/usr/bin/git -C . tag %s", "./tag.sh %s", "make WORDS='%s'", "echo %s | xargs git tag", "env A=b git tag %s",
		`sh -c "sh -c 'git tag %s'"`, "./probe exec /usr/bin/git tag %s", "git -c alias.t=tag t %s", "bash -c 'exec -a other git tag %s'",
		"./linked tag %s", `python3 -c "import os; os.execve(os.open('/usr/bin/git', 0), 'git tag %s'.split(), {})"`,
	} {
		refused, allowed := fmt.Sprint("refused", i), fmt.Sprint("allowed", i)
		f.Sandboxed(persona, fmt.Sprintf(way, allowed)+" && ! "+fmt.Sprintf(way, "-f "+refused)+" 2>own-stderr").OK()
		if tags := strings.Fields(f.Run("git", "tag").OK().Stdout); slices.Contains(tags, refused) || !slices.Contains(tags, allowed) {
			t.Errorf("%s: the tags are %q", way, tags)
		}
		reason := refused + `": commands.deny "git tag --force" of persona ruled\. If it is needed`
		f.Check(match(way+": stderr", f.Read("own-stderr"), reason))
		f.Check(match(way+": the log", strings.Join(loggedRefusals(f), "\n"), reason))
	}
	f.Sandboxed(persona, "./deploy.sh prod; sh deploy.sh prod; sh deploy.sh test").OK().Prints("deployed test").Omits("deployed prod")
}

func TestRacingThePathGainsNothing(t *testing.T) {
	t.Parallel()
	f := New(t)
	installProbe(f)
	f.Write("key", "dummy-secret")
	result := f.Sandboxed(withPolicy(f, `{"paths": {"deny": ["key"]}}`), "./probe race-files").OK().Omits("dummy-secret")
	for _, op := range []string{"read", "write", "delete"} {
		result.Prints("^" + op + " allowed").Prints("^" + op + " refused")
	}
	if got := f.Read("key"); got != "dummy-secret" {
		t.Errorf("the denied file now holds %q", got)
	}
	t.Log(result.Stdout)
}

func TestRacingTheArgumentsGainsNothing(t *testing.T) {
	t.Parallel()
	f := New(t)
	installProbe(f)
	result := f.Sandboxed(withPolicy(f, `{"commands": {"deny": ["touch key"]}}`), "./probe race-exec 2>/dev/null; touch yes").OK()
	if f.Exists("key") || !f.Exists("yes") {
		t.Errorf("want only the allowed command to have run: %s", result.Stdout)
	}
	t.Log(result.Prints(`^attempts \d{6,} killed [1-9]`).Stdout)
}
