package view

import (
	"maps"
	"slices"
	"strings"

	"ack-run/policy/detect"
)

// configureOtherVersionControl gives Mercurial and Jujutsu the caller's identity, without which they would commit
// under a guessed or an empty name. Their files also hold logins and commands, so a copy has only the known settings.
func (b *builder) configureOtherVersionControl() {
	b.copyReduced(mercurialSettings, ".hgrc", ".config/hg/hgrc")
	b.copyReduced(jujutsuSettings, ".jjconfig.toml", ".config/jj/config.toml")
}

func (b *builder) copyReduced(reduce func(text string) []byte, names ...string) {
	for _, name := range names {
		path, inside := b.settingsPaths(name)
		var data []byte
		file := b.readText(path)
		if file.text != "" {
			data = reduce(file.text)
		}
		if data != nil && detect.Contains(string(data)) {
			data = nil
		}
		b.addSettingsCopy(inside, data, file.modified)
	}
}

// mercurialSettings keeps the user's name, and the extensions that are turned on without a path.
func mercurialSettings(text string) (kept []byte) {
	var section string
	for line := range strings.Lines(text) {
		if header, found := strings.CutPrefix(line, "["); found {
			section, _, _ = strings.Cut(header, "]")
			continue
		}
		name, value, found := strings.Cut(line, "=")
		if !found || strings.ContainsAny(line[:1], " \t#;%") { // a continuation, a comment or a directive
			continue
		}
		if section == "ui" && strings.TrimSpace(name) == "username" || section == "extensions" && strings.TrimSpace(value) == "" {
			kept = append(kept, "["+section+"]\n"+strings.TrimSpace(line)+"\n"...)
		}
	}
	return kept
}

// jujutsuSettings keeps the identity, and the tables that say which commits may be rewritten and which files are tracked.
func jujutsuSettings(text string) []byte {
	values := tomlFormat.decode(text)
	keepJujutsuTables(values)
	return tomlFormat.encode(values)
}

func keepJujutsuTables(values settings) {
	const scopes = "--scope" // a list of further settings, each with its condition in "--when"
	maps.DeleteFunc(values, func(name string, _ any) bool {
		return !slices.Contains([]string{"user", "revset-aliases", "snapshot", "--when", scopes}, name)
	})
	list, _ := values[scopes].([]any)
	for _, item := range list {
		if scope, ok := item.(settings); ok {
			keepJujutsuTables(scope)
		}
	}
}
