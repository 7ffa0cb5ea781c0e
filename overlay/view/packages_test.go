package view

import (
	"strings"
	"testing"

	"ack-run/policy"
)

func (f *fixture) copyOf(path string) string {
	for _, file := range f.plan.Settings {
		if file.Path == f.expand(path) {
			return string(file.Data)
		}
	}
	return ""
}

func TestSettingsAreCopiedWithoutLogins(t *testing.T) {
	const crates = "[v1]\n\"ssh-key 1.0.0 (git+https://a.test/a#0123456789abcdef0123456789abcdef01234567)\" = [\"ssh-key\"]\n"
	files := map[string][2]string{
		"~/.npmrc": {
			"\ufeff; caf\xe9\r\n@a:registry = https://me:hush@a.test/\r\n//a.test/:_authToken=hush\r\nlicence=hush\r\nhoist-pattern[]=a\r\nhoist-pattern[]=b\r\n",
			"@a:registry=https://a.test/\nhoist-pattern[]=a\nhoist-pattern[]=b\n",
		},
		"~/.yarnrc": {"registry \"https://a.test\"\n\"//a.test/:_authToken\" hush\n", "\"registry\" \"https://a.test\"\n"},
		"~/.yarnrc.yml": {
			"npmScopes:\n  auth0: {npmRegistryServer: 'https://a.test', npmAuthToken: hush}\nnpmRegistries: {//a.test: {npmAuthIdent: hush}}\nenableGlobalCache: false\n",
			"enableGlobalCache: false\nnpmScopes:\n    auth0:\n        npmRegistryServer: https://a.test\n",
		},
		"~/.bunfig.toml": {
			"[install.scopes]\na = 'https://me:hush@a.test/'\nb = {url = 'https://b.test/', token = 'hush'}\n",
			"[install]\n[install.scopes]\na = 'https://a.test/'\n\n[install.scopes.b]\nurl = 'https://b.test/'\n",
		},
		"~/.config/uv/uv.toml":       {"[[index]]\nurl = \"https://me:hush@a.test/\"\n", "[[index]]\nurl = \"https://a.test/\"\n"},
		"~/.cargo/config.toml":       {"[registries.a]\nindex = \"https://a.test/\"\ntoken = \"hush\"\n", "[registries.a]\nindex = \"https://a.test/\"\n"},
		"~/.config/go/env":           {"GOPROXY=https://me:hush@a.test,direct\n", "GOPROXY=https://a.test,direct\n"},
		"~/.condarc":                 {"channels: [a]\ntoken: |\n  hush\n", ""},
		"~/.config/mise/config.toml": {"[env]\nAPI_TOKEN = \"\"\"\nhush\n\"\"\"\n", ""},
		"~/.cargo/.crates.toml":      {crates, crates},
		"~/.cargo/.crates2.json":     {`{"installs":{"a 1.0.0 (git+https://me:hush1234@a.test/a#1)":{}}}`, ""},
		"~/.hgrc": {
			"\ufeff[ui]\r\nusername = Ada <ada@a.test>\r\nssh = ssh -i hush\r\n  username = hush\r\n[auth]\r\nusername = hush\r\n" +
				"[extensions] # mine\r\nrebase =\r\n# strip =\r\nown = ~/own.py\r\n",
			"[ui]\nusername = Ada <ada@a.test>\n[extensions]\nrebase =\n",
		},
		"~/.config/jj/config.toml": {
			"user.name = 'Ada'\nsigning.key = 'hush'\n[[--scope]]\n--when.repositories = ['~/work']\nuser.email = 'ada@a.test'\naliases.a = ['hush']\n",
			"[[--scope]]\n[--scope.--when]\nrepositories = ['~/work']\n\n[--scope.user]\nemail = 'ada@a.test'\n\n[user]\nname = 'Ada'\n",
		},
		"~/.config/pnpm/auth.ini": {"registry=https://a.test/\n_auth=hush\n", "registry=https://a.test/\n"},
	}
	f := newFixture(t)
	for path, file := range files {
		f.write(path, file[0])
	}
	f.build()
	for path, file := range files {
		if got := f.copyOf(path); got != file[1] {
			t.Errorf("%s: got %q, want %q", path, got, file[1])
		}
		f.want(absent, path)
	}
}

func TestSettingsFollowTheConfigFolder(t *testing.T) {
	const text = "[global]\nindex-url = https://a.test/\n"
	build := func(dir string) *fixture {
		f := newFixture(t)
		f.write(dir+"/pip/pip.conf", text)
		f.touch(dir + "/other/login")
		f.setenv("XDG_CONFIG_HOME", dir)
		f.build()
		f.want(absent, dir+"/other/login")
		return f
	}
	build("~/settings").want(policy.MountCache, "~/settings/pip/pip.conf")
	if got := build("@/elsewhere").copyOf("~/.config/pip/pip.conf"); got != text {
		t.Errorf("from outside the home: got %q", got)
	}
}

func TestCcacheHasSomewhereToWrite(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.cache/ccache/0/stats", "@/disk/ccache/ccache.conf")
	f.setenv("CCACHE_DIR", "@/disk/ccache")
	f.build()
	f.want(policy.MountCache, "~/.cache/ccache/0/stats")
	b := builder{plan: &f.plan, places: f.plan.Places}
	if got := b.mountAt(f.expand("@/disk/ccache")); got.Kind != policy.MountTemp {
		t.Errorf("CCACHE_DIR lies in %+v", got)
	}
	f.want(absent, "@/disk/ccache/ccache.conf")
}

func TestMavenKeepsItsRepositories(t *testing.T) {
	f := newFixture(t)
	f.touch("~/jars/a.jar")
	f.write("~/.m2/settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?><settings xmlns="urn:settings"><!-- hush -->
		<localRepository>${user.home}/jars</localRepository><servers><server><password>hush</password></server></servers>
		<profiles><profile><id>work</id><properties><sonar.login>hush</sonar.login></properties>
		<repositories><repository><id>ours</id><url>https://me:hush@a.test/</url></repository></repositories></profile></profiles></settings>`)
	f.build()
	if got := f.copyOf("~/.m2/settings.xml"); strings.Contains(got, "hush") || !strings.Contains(got, "<id>ours</id>") || !strings.Contains(got, "<url>https://a.test/</url>") {
		t.Errorf("got %s", got)
	}
	f.want(policy.MountCache, "~/jars/a.jar")
}

func TestPnpmIsToldOfTheHostsStore(t *testing.T) {
	for _, c := range []struct{ file, text, rc, config string }{
		{"~/project/pnpm-lock.yaml", "", "~/.local/share/pnpm/store", "~/.local/share/pnpm/store"},
		{"~/.config/pnpm/rc", "store-dir=${HOME}/moved", "~/moved", "~/.local/share/pnpm/store"},
		{"~/.config/pnpm/config.yaml", "storeDir: ~/moved", "~/.local/share/pnpm/store", "~/moved"},
		{"~/.config/pnpm/config.yaml", "not: [yaml", "~/.local/share/pnpm/store", "~/.local/share/pnpm/store"},
	} {
		f := newFixture(t)
		f.touch(c.rc+"/file", c.config+"/file")
		f.write(c.file, c.text)
		f.build()
		rc, config := f.copyOf("~/.config/pnpm/rc"), f.copyOf("~/.config/pnpm/config.yaml")
		if rc != f.expand("store-dir="+c.rc+"\n") || config != f.expand("storeDir: "+c.config+"\n") {
			t.Errorf("%s: got %q and %q", c.text, rc, config)
		}
		f.want(policy.MountCache, c.rc+"/file", c.config+"/file")
	}
}

func TestSettingsThatARunCanWriteShowNoFolder(t *testing.T) {
	f := newFixture(t)
	f.touch("~/private/file", "~/project/pnpm-lock.yaml")
	f.write("~/project/npmrc", "store-dir=~/private\ncafile=~/private/file\n")
	f.link("~/.npmrc", "project/npmrc")
	f.build()
	f.want(absent, "~/private/file")
}

// Whatever a file holds, its copy has no setting but the known ones.
func FuzzSettingsLines(f *testing.F) {
	f.Add("registry=a\n_auth=b\nhoist-pattern[]=\"c\"\n@a:registry\r_auth=d")
	f.Fuzz(func(t *testing.T, text string) {
		values := npmrcFormat.decode(text)
		keepKnown(values, "", func(_, value string) string { return value })
		for name := range npmrcFormat.decode(string(npmrcFormat.encode(values))) {
			if values[name] == nil {
				t.Errorf("%q appeared in the copy", name)
			}
		}
	})
}

// The copies of Mercurial's and Jujutsu's settings have nothing more to lose, so no line of them has changed its meaning.
func FuzzVersionControlSettings(f *testing.F) {
	f.Add("[ui]\nusername = A\r\n editor=b\n[auth]\npassword=c\n[extensions]\nrebase=\nd=/e\n%include f")
	f.Add("[user]\nname='A'\n[[--scope]]\n--when.repositories=['b']\nui.editor='c'")
	f.Fuzz(func(t *testing.T, text string) {
		for _, reduce := range []func(string) []byte{mercurialSettings, jujutsuSettings} {
			if once := string(reduce(text)); string(reduce(once)) != once {
				t.Errorf("%q became %q", once, reduce(once))
			}
		}
	})
}
