package view

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ack-run/overlay/source"
	"ack-run/policy"
	"ack-run/policy/detect"
)

// Package managers keep their logins in the same files as the settings that say where packages come from
// and how they are laid out. Without those settings a run would miss the host's cache, or take the project's
// installation for a foreign one and replace it. So it gets a copy of each file, with the known settings only.

// knownSettings are the names that a copy keeps, in lower case and without dashes, as one setting is
// spelled "store-dir" in one format and "storeDir" in another.
var knownSettings = []string{
	// Where packages come from.
	"registry", "url", "npmregistryserver", "unsafehttpwhitelist", "cafile", "before", "minreleaseage",
	"minimumreleaseage", "minimumreleaseageexclude", "minimumreleaseageexcludes", "npmminimalagegate", "trustpolicy",
	// Where they are kept.
	"prefix", "cache", "cachedir", "cachefolder", "storedir", "globalfolder", "dir", "enableglobalcache", "enablemirror", "compressionlevel",
	// How they are installed and saved.
	"ignorescripts", "enablescripts", "saveexact", "exact", "saveprefix", "legacypeerdeps", "enginestrict", "installstrategy",
	"nodelinker", "linker", "nmmode", "hoist", "hoistpattern", "publichoistpattern", "shamefullyhoist", "autoinstallpeers",
	"strictpeerdependencies", "virtualstoredir", "virtualstoredirmaxlength", "enableglobalvirtualstore", "packageimportmethod",
	"fund", "audit", "updatenotifier", "enabletelemetry",
}

// textFile is one of the caller's files.
type textFile struct {
	text     string
	modified time.Time
	trusted  bool // no run can have written it, so the paths in it may widen the view
}

// settingsFile is one of the caller's files, reduced to its known settings.
type settingsFile struct {
	values   settings
	format   format
	modified time.Time
}

// text returns a setting, or "".
func (f settingsFile) text(name string) string {
	value, _ := f.values[name].(string)
	return value
}

func (b *builder) configurePackageManagers() {
	home := b.places.Home
	npmrc := b.readSettings(home+"/.npmrc", npmrcFormat) // which pnpm, Yarn 1 and Bun read too
	b.configureNpm(npmrc)
	delete(npmrc.values, "prefix") // configureNpm has chosen one that the run can write
	b.copySettings(home+"/.npmrc", npmrc)
	b.copySettings(home+"/.yarnrc", b.readSettings(home+"/.yarnrc", yarnrcFormat))
	b.copySettings(home+"/.yarnrc.yml", b.readSettings(home+"/.yarnrc.yml", yamlFormat))
	b.copySettings(home+"/.bunfig.toml", b.readSettings(home+"/.bunfig.toml", tomlFormat))
	b.configurePnpm(npmrc)
	b.configureMaven()
	b.copyCargoInstalls()
	// The cache and the project are different mounts, so uv cannot link, and would warn of that at every install.
	if _, err := b.lookPath("uv"); err == nil && b.env["UV_LINK_MODE"] == "" {
		b.env["UV_LINK_MODE"] = "copy"
	}
}

// copyCargoInstalls brings the lists of what `cargo install` has put in Cargo's bin folder. Without them, Cargo
// refuses to update or remove those programs. It opens the lists for writing even to read them.
func (b *builder) copyCargoInstalls() {
	for _, name := range []string{".crates.toml", ".crates2.json"} {
		path := filepath.Join(BaseDir(b.env, "CARGO_HOME", ".cargo"), name)
		var data []byte
		file := b.readText(path)
		if file.text != "" && !detect.Contains(file.text) {
			data = []byte(file.text)
		}
		b.addSettingsCopy(path, data, file.modified)
	}
}

func (b *builder) readText(path string) textFile {
	found, err := b.resolve(path)
	if err != nil || b.planted(found) != "" {
		return textFile{}
	}
	info, err := os.Stat(found.path)
	if err != nil {
		return textFile{}
	}
	data, _ := readSmall(found.path)
	text, err := source.File{Data: data}.Text()
	if err != nil { // most likely a comment in Latin-1
		text = strings.ToValidUTF8(string(data), "")
	}
	return textFile{text, info.ModTime(), !b.isUntrusted(found.path)}
}

// readSettings also shows the caches and certificates that the settings name.
func (b *builder) readSettings(path string, syntax format) settingsFile {
	file := b.readText(path)
	if file.text == "" {
		return settingsFile{values: settings{}, format: syntax}
	}
	values := syntax.decode(file.text)
	keepKnown(values, "", func(name, value string) string {
		path := b.expandHome(value)
		switch {
		case !file.trusted || !filepath.IsAbs(path):
		case name == "cafile":
			b.show(policy.MountReadOnly, path)
		case name == "cache":
			b.showMovedFolder(toolFolder{caches: npmCaches}, path)
		case name == "storedir" || name == "cachedir" || name == "cachefolder" || name == "globalfolder" || name == "dir":
			b.showMovedFolder(toolFolder{caches: "."}, path)
		}
		return path // with "~/", pnpm may choose a store on another file system
	})
	return settingsFile{values, syntax, file.modified}
}

// keepKnown deletes every setting that is unknown or holds a secret, and replaces each text that stays by
// what visit returns.
func keepKnown(values settings, parent string, visit func(name, value string) string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := strings.NewReplacer("-", "", "[]", "").Replace(strings.ToLower(key))
		isScope := strings.HasPrefix(name, "@") && strings.HasSuffix(name, ":registry") || parent == "scopes" || parent == "registries"
		keep := isScope || slices.Contains(knownSettings, name)
		switch value := values[key].(type) {
		case settings:
			keepKnown(value, name, visit)
			keep = len(value) > 0
		case string:
			value = withoutLogin(value)
			if keep = keep && !detect.Contains(value); keep {
				values[key] = visit(name, value)
			}
		case []any:
			keep = keep && !slices.ContainsFunc(value, func(item any) bool { text, ok := item.(string); return !ok || detect.Contains(text) })
		case bool, int, int64:
		default:
			keep = false
		}
		if !keep || detect.Contains(key) {
			delete(values, key)
		}
	}
}

// withoutLogin takes the user and password out of a URL. Dropping the whole setting would send a private
// package's name to the public registry.
func withoutLogin(value string) string {
	address, err := url.Parse(value)
	if err != nil || address.User == nil {
		return value
	}
	address.User = nil
	return address.String()
}

func (b *builder) copySettings(path string, file settingsFile) {
	b.addSettingsCopy(path, file.format.encode(file.values), file.modified)
}

// addSettingsCopy puts data at a path of the private home, unless the run sees the host's own file there.
func (b *builder) addSettingsCopy(path string, data []byte, modified time.Time) {
	dir := b.approach(filepath.Dir(path))
	path = dir.path + "/" + filepath.Base(path)
	if top := b.mountAt(path); top.Path != b.places.Home || top.Kind != private || b.links[path] != "" {
		return
	}
	if data == nil {
		b.plan.FormerSettings = append(b.plan.FormerSettings, path)
		return
	}
	b.keepLinks(dir)
	b.plan.Settings = append(b.plan.Settings, policy.SettingsCopy{Path: path, Data: data, Modified: modified})
}
