package harness

import (
	"cmp"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

func TestBuiltInDefinitions(t *testing.T) {
	for _, name := range Names() {
		adapter, err := For("/opt/" + name).parsed()
		if err = cmp.Or(err, adapter.check()); err != nil || !adapter.Known() {
			t.Errorf("%s: %v", name, err)
		}
		if adapter.files != nil && !reflect.DeepEqual(adapter.ProjectFiles, builtInProjectFiles(name)) {
			t.Errorf("%s: the project's files are read as %v", name, builtInProjectFiles(name))
		}
	}
}

func TestBadDefinitions(t *testing.T) {
	for text, want := range map[string]string{
		`{"folder": {"path": ".a"}}`:                                         `"version": 1`,
		`{"version": 1}`:                                                     `needs the "path"`,
		`{"version": 1, "folder": {"path": "~/.a"}}`:                         "relative path",
		`{"version": 1, "folder": {"path": "$HOME/.a"}}`:                     "relative path",
		`{"version": 1, "model": {"vendors": [{"hosts": ["a b"]}]}}`:         "neither a host's name",
		`{"version": 1, "folder": {"path": "a/.."}}`:                         "relative path",
		`{"version": 1, "folder": {"path": ".a", "logins": ["../.ssh/id"]}}`: "relative path",
		`{"version": 1, "fodler": {}}`:                                       `unknown key "fodler"`,
		`{"version": 1, "tools": {"names": {"bsah": []}}}`:                   `did you mean "bash"`,
	} {
		if _, err := readDefinition(fstest.MapFS{"a.json": {Data: []byte(text)}}, "dir", "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestFlagThatDropsThePersonasTextDrawsAWarning(t *testing.T) {
	h, flag := newHost(t), []string{"--no-custom-instructions"}
	const warning = "the persona's text does not reach the model"
	contains(t, strings.Join(h.apply("copilot", Brief{Text: "Be brief.", Args: flag}).Warnings, "\n"), warning)
	lacks(t, strings.Join(h.apply("copilot", Brief{Text: "Be brief."}).Warnings, "\n"), warning)
}
