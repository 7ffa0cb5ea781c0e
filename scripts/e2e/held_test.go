//go:build e2e

package e2e

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestHeldChangesAreToldToTheModel(t *testing.T) {
	t.Parallel()
	f := New(t)
	agent := f.ToolCalls("claude", "dev", "git config core.pager less", "echo planted >.mcp.json", "git remote add origin ../a")
	agent.Heard(0, `git settings are held.*core\.pager`).Heard(1, `\.mcp\.json.* is held`).NeverHeard(`remote\.origin\.url`)
	agent.Exit.OK().Warns("held back")
	if f.Exists(".mcp.json") {
		t.Error("the planted file is still there")
	}
}

func TestHeldChangesGoBackAfterACrash(t *testing.T) {
	t.Parallel()
	for name, recovery := range map[string][]string{"recover": {"ack-run", "recover"}, "launch": Launch("dev", "test ! -e .mcp.json")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Write(".envrc", "mine\n")
			run := f.StartCommand(Command{Root: true, Argv: Launch("dev", `
				echo planted | tee .envrc bunfig.toml >.git/hooks/pre-commit
				exec 3>.mcp.json 4>opencode.json; echo planted >&3; sleep 0.2; echo ready; sleep 100`, "--user", f.Name)[1:]})
			run.AwaitOutput("ready")
			run.Signal(unix.SIGKILL)
			run.Wait().Exits(137)
			time.Sleep(2100 * time.Millisecond) // later than the run can have written
			f.Write("bunfig.toml", "edited\n")
			f.Write("opencode.json", "edited\n")
			f.Shell("cat .envrc .mcp.json .git/hooks/pre-commit").Prints(`\Aplanted\nplanted\n\z`)

			f.Run(recovery...).OK().Warns(`held back .*/\.mcp\.json`)
			f.Shell("cat .envrc bunfig.toml opencode.json").Prints(`\Amine\nedited\nedited\n\z`)
			if f.Exists(".mcp.json") || f.Exists(".git/hooks/pre-commit") {
				t.Error("a planted file is still there")
			}
			f.Shell(`ack-run accept "$(ls ~/.local/state/ack-run/runs | head -n 1)" .mcp.json && cat .mcp.json .envrc`).OK().Prints(`^planted\nmine$`)
			f.Run("ack-run", "recover").OK().Omits("killed")
		})
	}
}
