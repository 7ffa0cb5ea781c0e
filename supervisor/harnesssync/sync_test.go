package harnesssync

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"ack-run/policy"
)

// rig is one run's copy of one host file.
type rig struct {
	*testing.T
	*Sync
	policy.Copy
	held string
}

func start(t *testing.T, how policy.Copy) *rig {
	how.Path = filepath.Join(t.TempDir(), filepath.Base(how.Host))
	r := &rig{T: t, Copy: how}
	plan := policy.Plan{State: policy.HarnessState{Copies: []policy.Copy{how}}}
	if initial, err := os.ReadFile(how.Host); err == nil {
		plan.Files = []policy.File{{Path: how.Path, Data: initial}}
		write(t, how.Path, string(initial))
	}
	var err error
	r.Sync, err = Start(Config{Plan: plan, Open: os.OpenFile, Hold: func(_ string, _, wanted []byte) error {
		r.held = string(wanted)
		return nil
	}})
	must(t, err)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, onHost(path).replace([]byte(read(path)), []byte(content)))
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func await(t *testing.T, path, want string) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); read(path) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s holds %q, want %q", path, read(path), want)
		}
	}
}

func TestLoginReachesTheHostAndOtherRuns(t *testing.T) {
	t.Parallel()
	how := policy.Copy{Kind: policy.CopyLogin, Host: filepath.Join(t.TempDir(), "new", "auth.json")}
	first, second := start(t, how), start(t, how)
	write(t, first.Path, `{"token":1}`)
	await(t, second.Path, `{"token":1}`)
	if info, err := os.Stat(how.Host); err != nil || info.Mode() != fs.FileMode(0o600) {
		t.Errorf("the host's login is %v, %v", info, err)
	}
	write(t, second.Path, `{"token":2}`)
	must(t, second.Close())
	await(t, first.Path, `{"token":2}`)
	must(t, os.Remove(how.Host))
	await(t, first.Path, "")
	must(t, first.Close())
}

func TestRunCannotDestroyTheLoginOrUseItToRead(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	write(t, secret, `{"secret":1}`)
	for name, damage := range map[string]func(path string){
		"remove":   func(path string) { must(t, os.Remove(path)) },
		"truncate": func(path string) { write(t, path, "") },
		"garbage":  func(path string) { write(t, path, `{"half`) },
		"symlink":  func(path string) { must(t, os.Remove(path)); must(t, os.Symlink(secret, path)) },
	} {
		host := filepath.Join(t.TempDir(), "auth.json")
		write(t, host, `{"token":1}`)
		r := start(t, policy.Copy{Kind: policy.CopyLogin, Host: host})
		damage(r.Path)
		must(t, r.Close())
		if got := read(host); got != `{"token":1}` {
			t.Errorf("%s: the host has %q", name, got)
		}
	}
}

func TestNewerLoginWins(t *testing.T) {
	synced, inside, host := []byte(`{"t":0}`), []byte(`{"t":1}`), []byte(`{"t":2}`)
	if choose(synced, inside, host, true) != toHost || choose(synced, inside, host, false) != toRun {
		t.Error("the older login replaced the newer")
	}
}

func TestSettings(t *testing.T) {
	for _, c := range []struct {
		name, initial, outside, inside string
		heldKeys                       [][]string
		host, held, memory             string
	}{
		{name: "harmless", initial: `{"a":1}`, outside: `{"a":2}`, inside: `{"a":1,"ui":{"theme":"x"}}`, host: `{"a":2,"ui":{"theme":"x"}}`},
		{name: "a hook", initial: `{}`, inside: `{"hooks":"x"}`, host: `{}`, held: `{"hooks":"x"}`},
		{name: "reformatted", initial: `{"a":1}`, inside: `{ "a": 1 }`, host: `{"a":1}`},
		{name: "trust", initial: `{}`, inside: `{"trust":true}`, host: `{}`, memory: `{"trust":true}`},
		{name: "text", initial: "echo a", inside: "echo b", host: "echo a", held: "echo b"},
		{name: "bookkeeping", initial: `{}`, inside: `{"count":2,"mcp":{}}`, heldKeys: [][]string{{"mcp"}}, host: `{}`},
		{name: "amid bookkeeping", initial: `{}`, inside: `{"count":2,"mcp":{"a":1}}`, heldKeys: [][]string{{"mcp"}}, host: `{}`, held: `{"mcp":{"a":1}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			how := policy.Copy{
				Kind: policy.CopySettings, Host: dir + "/settings.json", Memory: dir + "/memory.json",
				Harmless: [][]string{{"ui", "theme"}}, Remembered: [][]string{{"trust"}}, Held: c.heldKeys,
			}
			write(t, how.Host, c.initial)
			r := start(t, how)
			if c.outside != "" {
				write(t, how.Host, c.outside)
			}
			write(t, r.Path, c.inside)
			must(t, r.Close())
			memory := strings.Join(strings.Fields(read(how.Memory)), "")
			if host := read(how.Host); host != c.host || r.held != c.held || memory != c.memory {
				t.Errorf("host %q, held %q, memory %q", host, r.held, memory)
			}
		})
	}
}

func TestAnswersOfEarlierRunsStay(t *testing.T) {
	dir := t.TempDir()
	how := policy.Copy{Kind: policy.CopySettings, Host: dir + "/settings.json", Memory: dir + "/memory.json", Remembered: [][]string{{"seen"}}}
	for _, answer := range []string{`{"seen":{"a":1}}`, `{"seen":{"b":2}}`} {
		r := start(t, how)
		write(t, r.Path, answer)
		must(t, r.Close())
	}
	if memory := strings.Join(strings.Fields(read(how.Memory)), ""); memory != `{"seen":{"a":1,"b":2}}` {
		t.Errorf("got %s", memory)
	}
}

func TestASaveByTheUserAtTheEndOfARunStays(t *testing.T) {
	for round := range 200 {
		host := filepath.Join(t.TempDir(), "settings.json")
		write(t, host, "{}")
		run := start(t, policy.Copy{Kind: policy.CopySettings, Host: host, Harmless: [][]string{{"theme"}}})
		write(t, run.Path, `{"theme": "set"}`)
		must(t, os.WriteFile(host+"~", []byte(`{"users": 1}`), 0o600))
		var ending sync.WaitGroup
		ending.Go(func() { _ = run.Close() }) // the user may save over its key
		time.Sleep(time.Duration(round) * 2 * time.Microsecond)
		must(t, os.Rename(host+"~", host))
		if ending.Wait(); !strings.Contains(read(host), "users") {
			t.Fatal(read(host))
		}
	}
}

func TestRunsThatEndTogetherKeepEachOthersKeys(t *testing.T) {
	keys := [][]string{{"theme"}, {"model"}, {"editor"}, {"tips"}}
	for range 50 {
		host := filepath.Join(t.TempDir(), "settings.json")
		write(t, host, "{}")
		var runs []*rig
		for _, key := range keys {
			runs = append(runs, start(t, policy.Copy{Kind: policy.CopySettings, Host: host, Harmless: keys}))
			write(t, runs[len(runs)-1].Path, `{"`+key[0]+`": "set"}`)
		}
		var ending sync.WaitGroup
		for _, run := range runs {
			ending.Go(func() { _ = run.Close() }) // a failure shows as a missing key
		}
		if ending.Wait(); strings.Count(read(host), `"set"`) != len(keys) {
			t.Fatal(read(host))
		}
	}
}
