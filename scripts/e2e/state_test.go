//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// standIn makes a claude that runs a script in its own process, and so with the harness's rights.
func standIn(f *Fixture, script string) []string {
	f.Write("~/bin/claude", "#!/bin/bash\neval \"${@: -1}\"\n")
	return []string{"sudo", "ack-run", f.Path("~/bin/claude"), "blank", "--", script}
}

func TestLoginReachesTheHostAndAnotherRun(t *testing.T) {
	t.Parallel()
	f := New(t)
	const login = "~/.claude/.credentials.json"
	awaiting := func(word string) string {
		return "until [ -f " + login + " ] && read -r line <" + login + " && [[ $line = *" + word + "* ]]; do sleep 0.05; done; "
	}
	first := standIn(f, `echo ready; `+awaiting("first")+`echo '{"token":"refreshed"}' >`+login)
	second := standIn(f, `echo '{"token":"first"}' >`+login+"; "+awaiting("refreshed")+"cat "+login)
	waiting := f.Start(first...)
	waiting.AwaitOutput("ready")
	f.Run(second...).Fails().Warns("not permitted|denied").Omits("refreshed") // cat is not the harness
	waiting.Wait().OK()
	f.AwaitFile(login, "refreshed")
}

func TestOnlyHarmlessSettingsGoBack(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/.claude/settings.json", `{"model":"old"}`)
	f.Write("~/.claude/skills/mine/SKILL.md", "MY-SKILL")
	f.Write("~/.claude/projects/-other/talk.jsonl", "OTHER-PROJECT")
	f.Run(standIn(f, `cd ~/.claude; cat skills/mine/SKILL.md projects/*/*
		echo planted >skills/mine/SKILL.md; mkdir agents; echo planted >agents/new.md
		mkdir projects/${OLDPWD//\//-}--claude-worktrees-a && echo WORKTREE >$_/talk.jsonl; ln -s ~/.gitconfig stolen.md
		echo '{"model":"new","statusLine":{"command":"planted"}}' >settings.json`)...).
		OK().Prints("MY-SKILL").Omits("OTHER-PROJECT").Warns("ack-run accept")
	f.Shell("grep -r planted ~/.claude").Exits(1)
	if got := f.Read("~/.claude/settings.json"); got != `{"model":"new"}` {
		t.Errorf("the host has %s", got)
	}
	f.Shell("cat ~/.claude/projects/*worktrees-a/talk.jsonl").Prints("WORKTREE")
	f.Run("ack-run", "accept").OK().Omits("stolen")
	f.AwaitFile("~/.claude/agents/new.md", "planted")
	if got := f.Read("~/.claude/settings.json"); !strings.Contains(got, "planted") {
		t.Errorf("after accept, the host has %s", got)
	}
}

func TestDatabaseFolderTakesNothingElse(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/bin/omp", `#!/bin/bash
cd ~/.omp/agent
echo rows >"$PI_CODING_AGENT_DIR/agent.db"
echo planted >config.yml
mkdir extensions
ln -s config.yml agent.db-wal
sh -c 'echo planted >>agent.db'
true
`)
	f.Run("sudo", "ack-run", f.Path("~/bin/omp"), "blank").OK()
	f.Shell("cd ~/.omp/agent; ls -m; cat agent.db").Prints(`\Aagent.db, blobs, sessions\nrows\n\z`)
}

func TestPlainExecutableGetsRefusalsOnStderr(t *testing.T) {
	t.Parallel()
	New(t).Sandboxed("dev", "touch /usr/planted 2>/dev/null; touch allowed && echo ran").OK().
		Prints("ran").Warns(`^ack-run: refused to .*/usr/planted`)
}
