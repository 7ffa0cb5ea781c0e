package view

import (
	"strings"
	"testing"

	"ack-run/policy"
)

func TestDefaultEnvironmentFilter(t *testing.T) {
	for want, entries := range map[bool][]string{
		false: {
			"GITHUB_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "AWS_ACCESS_KEY_ID=x", "PGPASSWORD=x", "MYSQL_PWD=x", "npm_config__authToken=x",
			"OPENAI_API_KEY=x", "TOKEN2=x", "SENTRY_DSN=x", "BW_SESSION=x", "DOCKER_AUTH=x",
			"DATABASE_URL=postgres://me:p/w@db.test/app", "REDIS=redis://:pw@db.test", "CONN=Server=a;Password=b",
			"X=ghp_0123456789abcdefghij0123456789", "X=-----BEGIN RSA PRIVATE KEY-----", "X=Bearer eyJhbGciOiJIUzI1NiJ9.e30.abc",
			"SSH_AUTH_SOCK=/tmp/a", "DBUS_SESSION_BUS_ADDRESS=x", "DOCKER_HOST=tcp://a", "TMUX=/tmp/a", "X=unix:///run/a",
			"SUDO_USER=me", "https_proxy=http://proxy.test",
		},
		true: {
			"PWD=/a", "OLDPWD=/a", "PATH=/bin", "TERM=xterm", "MAX_THINKING_TOKENS=1", "TOKENIZERS_PARALLELISM=1", "KEYBOARD=us",
			"GIT_AUTHOR_NAME=me", "XDG_SESSION_TYPE=tty", "DESKTOP_SESSION=a", "PASSWORD_STORE_DIR=/a", "GOPRIVATE=a.test",
			"DATABASE_URL=postgres://me@db.test:5432/app", "X=https://a.test/@scope/pkg", "X=ssh://git@a.test/r",
			"GIT_CONFIG_KEY_0=user.name", "AGENT_PERSONA_KEY=x", "X=sk-learn",
		},
	} {
		for _, entry := range entries {
			if name, value, _ := strings.Cut(entry, "="); passes(&policy.Plan{}, name, value) != want {
				t.Errorf("%s: want passes = %v", entry, want)
			}
		}
	}
}

func TestEnvironmentLayers(t *testing.T) {
	plan := policy.Plan{HarnessEnv: []string{"MODEL_*"}, Layers: policy.Layers{
		Root:    policy.Policy{Env: policy.Lists{Deny: []string{"ROOT_*"}}},
		Persona: policy.Policy{Env: policy.Lists{Allow: []string{"APP_*", "ROOT_A"}, Deny: []string{"APP_ADMIN_KEY", "EDITOR", "LANG"}}},
		Flags:   policy.Policy{Env: policy.Lists{Allow: []string{"ROOT_B", "LANG", "FLAG_TOKEN"}}},
	}}
	for name, want := range map[string]bool{
		"ROOT_A": false, "ROOT_B": false, "APP_KEY": true, "APP_ADMIN_KEY": false, "EDITOR": false, "LANG": true,
		"FLAG_TOKEN": true, "MODEL_API_KEY": true, "OTHER_KEY": false, "TERM": true,
	} {
		if passes(&plan, name, "x") != want {
			t.Errorf("%s: want passes = %v", name, want)
		}
	}
}

func TestFolderVariablesAreValidInside(t *testing.T) {
	f := newFixture(t)
	f.touch("~/tmp/file", "~/project/tmp/file")
	f.setenv("TMPDIR", "~/tmp")
	f.setenv("TMP", "~/project/tmp")
	f.setenv("XDG_CONFIG_HOME", "@/elsewhere")
	f.setenv("GIT_CONFIG_COUNT", "1")
	f.setenv("GIT_CONFIG_VALUE_0", "Authorization: Basic abc")
	f.build()
	env := f.plan.Command.Env
	for name, want := range map[string]string{"TMPDIR": "/tmp", "TMP": "~/project/tmp", "XDG_CONFIG_HOME": "", "GIT_CONFIG_COUNT": ""} {
		if env[name] != f.expand(want) {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
	b := builder{plan: &f.plan, places: f.plan.Places}
	if got := b.mountAt(env["XDG_RUNTIME_DIR"]); got.Kind != policy.MountTemp {
		t.Errorf("XDG_RUNTIME_DIR lies in %+v", got)
	}
}
