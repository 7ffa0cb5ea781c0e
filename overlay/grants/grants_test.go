package grants

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ack-run/overlay/grants/ca"
	"ack-run/policy"
	"ack-run/policy/hosts"
)

func newPlan(t *testing.T, persona policy.Policy) *policy.Plan {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &policy.Plan{
		Places: policy.Places{Home: home, Workspace: home + "/project"}, Layers: policy.Layers{Persona: persona},
		Command: policy.Command{Env: policy.Env{}},
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func fileOf(plan *policy.Plan, path string) string {
	if i := slices.IndexFunc(plan.Files, func(file policy.File) bool { return file.Path == path }); i >= 0 {
		return string(plan.Files[i].Data)
	}
	return ""
}

func TestRunGetsOnlyPlaceholders(t *testing.T) {
	api := []string{"api.test"}
	plan := newPlan(t, policy.Policy{Credentials: map[string][]string{"TOKEN": api, "OTEL_HEADERS": api, "UNSET": api}, Grants: []policy.Grant{policy.GrantGitHub}})
	env := policy.Env{"TOKEN": "real-token\r\n", "GH_TOKEN": "real-github", "MODEL_KEY": "real-model", "OTEL_HEADERS": "team=ours,api-key=real%2Dheader"}
	plan.Command.Env = policy.Env{"COPY": "see real-token", "MODEL_KEY": "real-model"}
	plan.HarnessKeys = map[string][]string{"MODEL_KEY": api}
	if err := Add(plan, env); err != nil {
		t.Fatal(err)
	}
	shown, _ := json.Marshal(plan)
	for _, file := range plan.Files {
		shown = append(shown, file.Data...)
	}
	if inside := strings.Join(plan.Command.Env.List(), "\n"); strings.Contains(inside, "=real") || strings.Contains(inside, " real") || bytes.Contains(shown, []byte("real-")) {
		t.Errorf("a real value is in the environment, a file or the JSON:\n%s", inside)
	}
	var values []string
	for _, credential := range plan.Granted.Credentials {
		values = append(values, credential.Value+" for "+credential.Holder.String())
	}
	want := []string{"real-github for every process", "real-header for every process", "real-token for every process", " for every process", "real-model for the harness"}
	if !slices.Equal(values, want) || !strings.HasPrefix(plan.Command.Env["OTEL_HEADERS"], "team=ours,api-key=ack_run_placeholder") {
		t.Errorf("the credentials are %q, and the headers %q", values, plan.Command.Env["OTEL_HEADERS"])
	}
	if !slices.Contains(plan.Warnings, "the persona lists UNSET under credentials, but it is not set") {
		t.Errorf("the warnings are %q", plan.Warnings)
	}
}

func TestBadCredentialsAreRefusedWithoutTheirValue(t *testing.T) {
	for cause, c := range map[string][2]string{"several lines": {"real\r\nX: y", "a.test"}, "anyone": {"real", "*:443"}, "URL": {"real", "https://a.test"}} {
		err := Add(newPlan(t, policy.Policy{Credentials: map[string][]string{"TOKEN": c[1:]}}), policy.Env{"TOKEN": c[0]})
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "real") {
			t.Errorf("want a mention of %q, got %v", cause, err)
		}
	}
}

func TestPreviewStartsNoProgram(t *testing.T) {
	persona := policy.Policy{Grants: []policy.Grant{policy.GrantGitHub, policy.GrantGPGAgent, policy.GrantSSHAgent}}
	plan := newPlan(t, persona)
	bin := plan.Places.Home + "/bin"
	for _, name := range []string{"gh", "gpg", "gpgconf"} {
		write(t, bin+"/"+name, "#!/bin/sh\n: >"+bin+"/ran\n")
	}
	Preview(plan, policy.Env{"PATH": bin})
	if _, err := os.Stat(bin + "/ran"); err == nil || len(plan.Granted.Credentials) != 1 || len(plan.Granted.Brokers) != 1 ||
		!slices.Contains(plan.Warnings, "a launch would fail: grant ssh-agent: SSH_AUTH_SOCK is not set") {
		t.Errorf("a program ran (%v), or the preview is incomplete: %+v, %q", err == nil, plan.Granted.Brokers, plan.Warnings)
	}
	_ = Add(newPlan(t, persona), policy.Env{"PATH": bin}) // fails for want of an agent
	if _, err := os.Stat(bin + "/ran"); err != nil {
		t.Error("a launch did not ask the programs")
	}
}

func TestSSHSettingsAreCopiedWithoutHostSocketsOrPrivateKeys(t *testing.T) {
	plan := newPlan(t, policy.Policy{Grants: []policy.Grant{policy.GrantSSHAgent}})
	dir := plan.Places.Home + "/.ssh/"
	write(t, dir+"config", "# a note\nControlPath ~/.ssh/control\nIdentityFile ~/.ssh/work\nInclude config\n")
	write(t, dir+"work.pub", "ssh-ed25519 AAAA")
	write(t, dir+"misnamed.pub", "-----BEGIN OPENSSH PRIVATE KEY-----")
	if err := Add(plan, policy.Env{"SSH_AUTH_SOCK": dir + "config"}); err != nil {
		t.Fatal(err)
	}
	settings := fileOf(plan, "/etc/ssh/ssh_config")
	if !strings.Contains(settings, `IdentityFile "`+sshDir+`work"`) || strings.Contains(settings, "ControlPath") || strings.Contains(settings, "a note") ||
		fileOf(plan, sshDir+"work.pub") == "" || fileOf(plan, sshDir+"misnamed.pub") != "" {
		t.Errorf("the settings are\n%s", settings)
	}
}

func TestSSHValuesAreReadAsSSHReadsThem(t *testing.T) {
	for _, line := range []string{`Key a\ b=c # note`, `Key='a b=c'`, "\tKey = a\" \"b=c\r\n"} {
		if got := sshWords(line); !slices.Equal(got, []string{"Key", "a b=c"}) {
			t.Errorf("%q: got %q", line, got)
		}
	}
}

// A line that is written from its words has the same words.
func FuzzSSHWords(f *testing.F) {
	f.Add(`IdentityFile="a \"b" 'c\\' d\ e\ "" # f`)
	f.Fuzz(func(t *testing.T, line string) {
		if words := sshWords(line); len(words) > 1 {
			if again := sshWords(sshLine(words[0], words[1:]...)); !slices.Equal(again, words) {
				t.Errorf("%q became %q", words, again)
			}
		}
	})
}

func TestRunTrustsItsOwnAuthorityAndTheCallers(t *testing.T) {
	plan := newPlan(t, policy.Policy{Credentials: map[string][]string{"TOKEN": {"api.test"}}})
	company, err := ca.New()
	if err != nil {
		t.Fatal(err)
	}
	write(t, plan.Places.Home+"/company.pem", string(company.PEM())+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	if err := Add(plan, policy.Env{"TOKEN": "real-token", "SSL_CERT_FILE": plan.Places.Home + "/company.pem"}); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{plan.Command.Env["SSL_CERT_FILE"], plan.Command.Env["CURL_CA_BUNDLE"]} {
		roots := x509.NewCertPool()
		if roots.AppendCertsFromPEM([]byte(fileOf(plan, path))); strings.Contains(fileOf(plan, path), "PRIVATE") {
			t.Errorf("%s has a private key", path)
		}
		for _, authority := range []*ca.Authority{company, ca.From(plan.Granted.CA)} {
			if err := verify(authority, roots); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func verify(authority *ca.Authority, roots *x509.CertPool) error {
	config, err := authority.Server(hosts.Target{Name: "api.test"})
	if err != nil {
		return err
	}
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	if err == nil {
		_, err = leaf.Verify(x509.VerifyOptions{DNSName: "api.test", Roots: roots})
	}
	return err
}

func TestEmptyBundleIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/empty", "")
	write(t, dir+"/full", "-----BEGIN CERTIFICATE-----\n")
	if _, bundle, err := findCAs([]string{dir + "/missing", dir + "/empty", dir + "/full"}, nil); bundle != dir+"/full" {
		t.Errorf("got %q, %v", bundle, err)
	}
}
