package view

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"ack-run/policy"
)

// toolSettings choose versions and package mirrors. Each is shown as it is, or if it holds a login, as a copy without that.
var toolSettings = []string{
	".config/go/env", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc",
	".cargo/config.toml", ".tool-versions", ".config/mise/config.toml", ".config/mise/settings.toml",
	".config/pypoetry/config.toml", ".config/husky/init.sh", ".m2/toolchains.xml",
}

func (b *builder) showToolSettings() {
	for _, name := range toolSettings {
		path, inside := b.settingsPaths(name)
		if !b.exists(path) {
			b.addSettingsCopy(inside, nil, time.Time{})
			continue
		}
		if path != inside || hasSecretLine(path) {
			file := b.readText(path)
			b.addSettingsCopy(inside, withoutLogins(file.text), file.modified)
			continue
		}
		if b.isAlone(path) { // so that `go env -w` and `pip config set` work
			b.show(policy.MountCache, filepath.Dir(path))
		}
		b.show(policy.MountReadOnly, path)
	}
}

// settingsPaths returns where a tool finds its settings on the host and in the run, given their usual path below
// the home. The two differ if XDG_CONFIG_HOME lies outside the home, since repairFolderVariables then drops it.
func (b *builder) settingsPaths(name string) (host, inside string) {
	usual := b.places.Home + "/" + name
	rest, moves := strings.CutPrefix(name, ".config/")
	dir := b.env["XDG_CONFIG_HOME"]
	if !moves || !filepath.IsAbs(dir) {
		return usual, usual
	}
	host = filepath.Join(dir, rest)
	if !policy.Within(b.resolveMissing(dir), b.places.Home) {
		return host, usual
	}
	return host, host
}

// withoutLogins takes the logins out of a file's URLs, and drops the lines that set a secret to one quoted
// word. It returns nil if anything else looks secret, as that may go on in the next line.
func withoutLogins(text string) (clean []byte) {
	for line := range strings.Lines(text) {
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\n\"'=,[]", r) }) {
			line = strings.Replace(line, word, withoutLogin(word), 1)
		}
		_, value, _ := strings.Cut(line, "=")
		if word, err := strconv.Unquote(strings.TrimSpace(value)); !isSecretLine(line) {
			clean = append(clean, line...)
		} else if err != nil || word == "" {
			return nil
		}
	}
	return clean
}

// isAlone reports whether showing a settings file's whole folder would show no other settings.
func (b *builder) isAlone(path string) bool {
	dir, name := filepath.Split(path)
	if filepath.Clean(dir) == b.places.Home {
		return false
	}
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Name() != "telemetry" && (entry.Name() != name || !entry.Type().IsRegular())
	})
}

// hasSecretLine also says yes for a file that it cannot read through.
func hasSecretLine(path string) bool {
	data, err := readSmall(path)
	return err != nil || slices.ContainsFunc(strings.Split(string(data), "\n"), isSecretLine)
}

// hideSettingsWithSecrets covers the files in which an installation's package manager may keep a login.
func (b *builder) hideSettingsWithSecrets(prefix string) {
	for _, name := range []string{"etc/npmrc", "pip.conf", ".condarc"} {
		found, ok := b.find(prefix + "/" + name)
		if ok && b.isShown(found.path) && !b.isUntrusted(found.path) && hasSecretLine(found.path) {
			b.add(policy.Mount{Kind: policy.MountHidden, Path: found.path})
		}
	}
	b.coverCondaVariables(prefix)
}

const npmSettings = policy.RunDir + "/npmrc"

// configureNpm hands npm the caller's settings without the logins, as its global ones: the project's
// still win, and `npm config set` still works. Where Node belongs to the system, global installs go to ~/.local.
func (b *builder) configureNpm(npmrc settingsFile) {
	node, err := b.lookPath("node")
	if err != nil {
		return
	}
	prefix := filepath.Dir(filepath.Dir(node.path))
	global := b.readSettings("/etc/npmrc", npmrcFormat)
	maps.Copy(global.values, b.readSettings(prefix+"/etc/npmrc", npmrcFormat).values)
	maps.Copy(global.values, npmrc.values)
	maps.DeleteFunc(global.values, func(name string, _ any) bool { return !isNpmSetting(name) })
	prefix = cmp.Or(global.text("prefix"), prefix)
	if !policy.Within(b.resolveMissing(filepath.Join("/", prefix)), b.places.Home) {
		global.values["prefix"] = b.places.Home + "/.local"
		if bin := b.places.Home + "/.local/bin"; !slices.Contains(filepath.SplitList(b.env["PATH"]), bin) {
			b.env["PATH"] += ":" + bin
		}
	}
	if len(global.values) == 0 || b.env["NPM_CONFIG_GLOBALCONFIG"] != "" || b.env["npm_config_globalconfig"] != "" {
		return
	}
	b.addFile(npmSettings, npmrcFormat.encode(global.values))
	b.env["NPM_CONFIG_GLOBALCONFIG"] = npmSettings
}

// isNpmSetting tells npm's own settings from those that other package managers keep in its files, of which it warns.
func isNpmSetting(name string) bool {
	return strings.HasPrefix(name, "@") || slices.Contains([]string{
		"registry", "prefix", "cafile", "ignore-scripts", "save-exact", "save-prefix", "legacy-peer-deps",
		"engine-strict", "fund", "audit", "update-notifier", "before", "min-release-age",
	}, name)
}

// expandHome knows the home as shells, npm and Maven spell it.
func (b *builder) expandHome(path string) string {
	for _, home := range []string{"~/", "${HOME}/", "${user.home}/", "${env.HOME}/"} {
		if rest, ok := strings.CutPrefix(path, home); ok {
			return b.places.Home + "/" + rest
		}
	}
	return path
}
