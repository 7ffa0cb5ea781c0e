package view

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"ack-run/policy"
)

func TestDefaultsShowToolsAndNoCredentials(t *testing.T) {
	f := newFixture(t)
	tools := []string{
		"~/.cargo/bin/cargo", "~/.cargo/registry/index", "~/.m2/repository/a.jar", "~/.npm/_cacache/index", "~/go/pkg/mod/x",
		"~/.cache/go-build/00", "~/.local/bin/tool", "~/sdk/go/pkg/tool/compile", "~/sdk/go/bin/go", "~/other/bin/script",
		"~/node/bin/node", "~/node/lib/node_modules/npm/package.json",
	}
	private := []string{
		"~/.cargo/credentials.toml", "~/.m2/settings.xml", "~/.npmrc", "~/.npm/_logs/1.log", "~/.ssh/id_rsa", "~/.ssh/bin/x",
		"~/go/src/app/.env", "~/other/.env", "~/.config/gh/hosts.yml", "~/notes", "~/Documents/tax", "~/.local/share/keyrings/login",
	}
	f.touch(append(tools, private...)...)
	f.write("~/node/etc/npmrc", "//registry.test/:_authToken=abc\n")
	f.touch("@/system/bin/tool")
	f.link("~/keys", ".ssh")
	f.setenv("PATH", "~:/:@/:.::~/.ssh:~/.ssh/bin:~/keys:~/.cargo:~/.config:~/.local:~/Documents:~/missing:~/sdk/go/bin:~/other/bin:~/node/bin:@/system/bin:/bin")
	f.build()
	f.want(policy.MountCache, tools...)
	f.want(absent, append(private, "~/node/etc/npmrc", "/var/log", "/root/x")...)
	f.want(policy.MountReadOnly, "/usr/bin", "@/system/bin/tool")
	f.want(policy.MountWritable, "~/project/file", "~/project/.git/index")
}

func TestOnlyTheCallersFoldersAreCaches(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.nvm/nvm.sh", "~/.npm/_cacache/index")
	b := builder{host: host{}, plan: &f.plan, env: f.plan.Command.Env, uid: uint32(os.Getuid()) + 1, links: map[string]string{}}
	f.plan.Places = policy.Places{Home: f.home, State: f.home + "/state"}
	b.places = f.plan.Places
	b.showToolchains()
	f.want(policy.MountReadOnly, "~/.nvm")
	f.want(absent, "~/.npm/_cacache")
}

func TestMovedToolFoldersStayWritable(t *testing.T) {
	f := newFixture(t)
	f.touch("@/cargo/registry/index", "@/cargo/credentials.toml")
	f.setenv("CARGO_HOME", "@/cargo")
	f.setenv("GOCACHE", "@/missing/go")
	f.build()
	f.want(policy.MountCache, "@/cargo/registry")
	f.want(absent, "@/cargo/credentials.toml")
	b := builder{plan: &f.plan, places: f.plan.Places}
	for _, dir := range []string{"@/cargo", "@/missing/go"} {
		if got := b.mountAt(f.expand(dir)); got.Kind != policy.MountTemp {
			t.Errorf("%s lies in %+v", dir, got)
		}
	}
}

func TestSymlinkedHomeAndDotfiles(t *testing.T) {
	f := newFixture(t)
	f.touch("~/dotfiles/bin/tool", "~/dotfiles/secret", "~/project/go-env")
	f.write("~/dotfiles/gitconfig", "[user]\nname = Linked\n")
	f.link("@/alias", "home")
	f.link("~/bin", "chain")
	f.link("~/chain", "~/dotfiles/bin")
	f.link("~/.gitconfig", "dotfiles/gitconfig")
	f.link("~/.config/go/env", "../../project/go-env")
	f.link("~/.nvm", "dangling")
	f.link("~/.pyenv", ".pyenv")
	f.setenv("HOME", "@/alias")
	f.setenv("PATH", "@/alias/bin:/bin")
	f.build()
	f.wantLink("@/alias", "home")
	f.wantLink("~/bin", "chain")
	f.wantLink("~/chain", "~/dotfiles/bin")
	f.wantLink("~/.config/go/env", "../../project/go-env")
	f.want(policy.MountCache, "~/dotfiles/bin/tool")
	f.want(absent, "~/dotfiles/secret")
	if f.plan.Places.Home != f.home || !strings.Contains(string(f.file(gitSettings).Data), "Linked") {
		t.Errorf("home %s, git settings %q", f.plan.Places.Home, f.file(gitSettings).Data)
	}
}

func TestWhatARunPlantedWidensNothing(t *testing.T) {
	f := newFixture(t)
	f.touch("~/private/file", "~/private/ca.pem", "~/private/ignore", "~/certs/ca.pem")
	f.link("~/project/bin", "~/private")
	f.link("~/project/ca.pem", "~/private/ca.pem")
	f.write("~/project/gitconfig", "[core]\nexcludesFile = ~/private/ignore\n")
	f.link("~/.gitconfig", "project/gitconfig")
	f.setenv("PATH", "~/project/bin:/bin")
	f.setenv("SSL_CERT_FILE", "~/project/ca.pem")
	f.setenv("NODE_EXTRA_CA_CERTS", "~/certs/ca.pem")
	f.build()
	f.want(absent, "~/private/file", "~/private/ca.pem", "~/private/ignore")
	f.want(policy.MountReadOnly, "~/certs/ca.pem")
}

func TestPolicyPathsAreResolvedAndChecked(t *testing.T) {
	for entry, refusal := range map[string]string{
		"~/shortcut": "", "~/new": "", "~/to-etc": "floor", "./planted": "symlink", "./planted/new": "symlink",
	} {
		f := newFixture(t)
		f.touch("~/data/file")
		f.link("~/shortcut", "data")
		f.link("~/to-etc", "/etc")
		f.link("~/project/planted", "~/data")
		f.plan.Layers.Persona.Paths = policy.Paths{Allow: []string{"./", entry}, Read: []string{"~/missing"}}
		switch err := f.tryBuild(); {
		case (err != nil) != (refusal != "") || err != nil && !strings.Contains(err.Error(), refusal):
			t.Errorf("%s: got %v, want %q", entry, err, refusal)
		case entry == "~/shortcut":
			f.want(policy.MountWritable, "~/data/file")
			f.want(absent, "~/missing")
			f.wantLink("~/shortcut", "data")
		case entry == "~/new" && !slices.Contains(f.plan.State.Folders, f.expand(entry)):
			t.Errorf("%s would not be made: %q", entry, f.plan.State.Folders)
		}
	}
}

func TestGPUNodesLeaveTheDisplayOut(t *testing.T) {
	f := newFixture(t)
	f.touch("@/dev/nvidia0", "@/dev/nvidiactl", "@/dev/nvidia-modeset", "@/dev/dri/card0", "@/dev/dri/renderD128", "@/dev/sda")
	want := []string{f.expand("@/dev/nvidia0"), f.expand("@/dev/nvidiactl"), f.expand("@/dev/dri/renderD128")}
	if got := gpuNodes(f.expand("@/dev")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStateIsHiddenWhereShown(t *testing.T) {
	f := newFixture(t)
	f.setenv("XDG_STATE_HOME", "~/project/state")
	f.build()
	f.want(absent, "~/project/state/ack-run/runs")
	f.want(policy.MountWritable, "~/project/state/other")
}

func TestHarnessUnderNvmIsReadOnlyInItsCache(t *testing.T) {
	f := newFixture(t)
	const node = "~/.nvm/versions/node/v22"
	f.write(node+"/lib/node_modules/@vendor/agent/cli.js", "#!/usr/bin/env -S node --flag\n")
	f.touch(node + "/bin/node")
	f.link(node+"/bin/agent", "../lib/node_modules/@vendor/agent/cli.js")
	f.setenv("PATH", node+"/bin:/bin")
	f.plan.Command.Args, f.plan.Adapted = []string{"agent"}, true
	f.build()
	f.want(policy.MountReadOnly, node+"/lib/node_modules/@vendor/agent/package.json", node+"/bin/node")
	f.want(policy.MountCache, node+"/lib/node_modules/new", node+"/bin/new")
	if want := f.expand(node + "/lib/node_modules/@vendor/agent/cli.js"); f.plan.Command.Path != want {
		t.Errorf("path %s, want %s", f.plan.Command.Path, want)
	}
}

func TestHarnessLinkedFromLocalBin(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.local/share/agent/versions/2", "~/.local/share/other/data")
	f.link("~/.local/bin/agent", "~/.local/share/agent/versions/2")
	f.setenv("PATH", "~/.local/bin:/bin")
	f.plan.Command.Args, f.plan.Adapted = []string{"agent"}, true
	f.build()
	f.want(policy.MountReadOnly, "~/.local/share/agent/versions/2")
	f.want(absent, "~/.local/share/other")
}

func TestStartErrorsHaveAShellsStatus(t *testing.T) {
	for name, want := range map[string]int{"missing": 127, "./missing": 127, "./plain": 126, "./.git": 126, "./planted": 126, "./script": 0, "../script": 0} {
		f := newFixture(t)
		f.touch("~/project/plain", "~/project/script", "~/script")
		f.must(os.Chmod(f.project+"/plain", 0o644))
		f.link("~/project/planted", "~/script")
		f.plan.Command.Args = []string{name}
		err := f.tryBuild()
		if start, ok := errors.AsType[*StartError](err); ok && start.Status != want || !ok && (err != nil || want != 0) {
			t.Errorf("%s: got %v, want status %d", name, err, want)
		}
	}
}

func TestToolSettingsComeWithoutLogins(t *testing.T) {
	f := newFixture(t)
	f.touch("@/system/bin/node")
	f.write("~/.npmrc", "\ufeffregistry = https://mirror.test/\r\n//mirror.test/:_authToken=hush\r\n@a:registry=https://u:hush@a.test/\r\n_auth=hush\r\n")
	f.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://u:hush@mirror.test/\n")
	f.write("~/.cargo/config.toml", "[registries.a]\ntoken = \"hush\"\n")
	f.write("~/.config/go/env", "GOPROXY=https://mirror.test\n")
	f.touch("~/.config/uv/uv.toml", "~/.config/uv/uv.toml.bak")
	f.setenv("PATH", "@/system/bin:/bin")
	f.build()
	f.want(absent, "~/.config/pip/pip.conf", "~/.cargo/config.toml")
	f.want(policy.MountCache, "~/.config/go/env")
	f.want(policy.MountReadOnly, "~/.config/uv/uv.toml")
	f.want(absent, "~/.config/uv/uv.toml.bak")
	got := string(f.file(npmSettings).Data)
	if !strings.Contains(got, f.expand("prefix=~/.local\nregistry=https://mirror.test/\n")) || strings.Contains(got, "hush") {
		t.Errorf("npm settings %q", got)
	}
	if path := f.plan.Command.Env["PATH"]; !strings.HasSuffix(path, f.expand(":~/.local/bin")) {
		t.Errorf("PATH %q lacks npm's global programs", path)
	}
}

func BenchmarkSurveyAndBuild(b *testing.B) {
	f := newFixture(b)
	f.touch("~/.cargo/bin/cargo", "~/.cargo/registry/x", "~/.rustup/x", "~/.nvm/v/bin/node", "~/.nvm/v/lib/node_modules/x",
		"~/.local/bin/x", "~/go/bin/x", "~/go/pkg/x", "~/.cache/go-build/x", "~/.cache/pip/x", "~/.npm/_cacache/x", "~/.ssh/x")
	f.write("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n")
	f.setenv("PATH", "~/.cargo/bin:~/.nvm/v/bin:~/.local/bin:~/go/bin:"+defaultPath)
	for i := range 60 {
		f.setenv("VARIABLE_"+strings.Repeat("X", i), "an ordinary value")
	}
	plan := f.plan
	for b.Loop() {
		f.plan = plan
		f.must(f.tryBuild())
	}
}
