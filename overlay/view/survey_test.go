package view

import (
	"errors"
	"os"
	"slices"
	"testing"

	"ack-run/policy"
)

func (f *fixture) wantPlaces(dir, workspace string, gitDirs ...string) {
	f.Helper()
	for i := range gitDirs {
		gitDirs[i] = f.expand(gitDirs[i])
	}
	got, err := Survey(f.plan.Command.Env, f.expand(dir))
	if err != nil || got.Workspace != f.expand(workspace) || !slices.Equal(got.GitDirs, gitDirs) {
		f.Errorf("from %s: got %+v, %v; want %s with %q", dir, got, err, workspace, gitDirs)
	}
}

func TestWorkspaceIsTheTopLevelOrTheFolder(t *testing.T) {
	f := newFixture(t)
	f.touch("~/project/a/b/file", "~/plain/sub/file", "~/.git/HEAD", "@/shared/.git/HEAD", "@/shared/mine/file")
	f.must(os.Chmod(f.expand("@/shared"), 0o777|os.ModeSticky))
	f.link("@/short", "~/project/a")
	f.wantPlaces("~/project/a/b", "~/project", "~/project/.git")
	f.wantPlaces("@/short", "~/project", "~/project/.git")
	f.wantPlaces("~/plain/sub", "~/plain/sub")
	f.wantPlaces("@/shared/mine", "@/shared/mine")
}

func TestBroadWorkspacesAreRefused(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.local/state/ack-run/runs/file")
	for _, dir := range []string{"/", "/usr", "/etc", "/tmp", "/proc/self", "~", "@/", "~/.local/state/ack-run/runs"} {
		if _, err := Survey(f.plan.Command.Env, f.expand(dir)); !errors.Is(err, ErrWorkspace) {
			t.Errorf("%s: got %v", dir, err)
		}
	}
	for _, home := range []string{"", "relative", "/", f.expand("@/missing")} {
		if _, err := Survey(policy.Env{"HOME": home}, f.project); err == nil {
			t.Errorf("HOME=%q was accepted", home)
		}
	}
}

func TestGitDirsMustPointBack(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"main", "lib"} {
		f.git("~", "init", name)
		f.git("~/"+name, "commit", "--allow-empty", "-m", "first")
	}
	f.git("~/main", "worktree", "add", "../linked")
	f.git("~/main", "submodule", "add", f.expand("~/lib"), "vendor/lib")
	f.wantPlaces("~/linked", "~/linked", "~/main/.git/worktrees/linked", "~/main/.git")
	f.wantPlaces("~/main/vendor/lib", "~/main/vendor/lib", "~/main/.git/modules/vendor/lib")

	for _, stolen := range []string{"~/main/.git", "~/main/.git/worktrees/linked", "~/main/.git/modules/vendor/lib", "~", "~/missing"} {
		f.write("~/thief/.git", f.expand("gitdir: "+stolen+"\n"))
		f.wantPlaces("~/thief", "~/thief")
	}
	f.link("~/linker/.git", "~/main/.git")
	f.wantPlaces("~/linker", "~/linker")

	f.write("~/main/.git/worktrees/linked/commondir", f.expand("~/lib/.git\n"))
	f.wantPlaces("~/linked", "~/linked")
}

func TestStateFollowsXDG(t *testing.T) {
	f := newFixture(t)
	f.touch("@/disk/file")
	f.link("@/state", "disk")
	for value, want := range map[string]string{"": "~/.local/state/ack-run", "relative": "~/.local/state/ack-run", "@/state/new": "@/disk/new/ack-run"} {
		f.setenv("XDG_STATE_HOME", value)
		if got, _ := Survey(f.plan.Command.Env, f.project); got.State != f.expand(want) {
			t.Errorf("XDG_STATE_HOME=%s: got %s, want %s", value, got.State, want)
		}
	}
}
