package held

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"ack-run/overlay/gitconfig"
)

// harmlessGitNames returns the settings of a section that name no program, and no file for git to read
// settings from or to write. "*" is all of them. Whatever is not listed is held.
func harmlessGitNames(section string) string {
	switch section {
	case "advice", "color", "column", "feature", "index", "i18n", "log", "pack", "rerere", "status", "pretty", "grep":
		return "*"
	case "core":
		return "repositoryformatversion filemode bare logallrefupdates symlinks ignorecase precomposeunicode autocrlf eol " +
			"safecrlf quotepath abbrev compression longpaths untrackedcache preloadindex sparsecheckout " +
			"sparsecheckoutcone splitindex commitgraph multipackindex whitespace commentchar trustctime checkstat sharedrepository"
	case "extensions":
		return "objectformat refstorage worktreeconfig relativeworktrees preciousobjects"
	case "user", "author", "committer":
		return "name email useconfigonly signingkey"
	case "gpg":
		return "format"
	case "blame":
		return "ignorerevsfile markignoredlines markunblamablelines date"
	case "remote":
		return "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate skipfetchall " +
			"followremotehead gh-resolved"
	case "branch":
		return "merge rebase description autosetupmerge autosetuprebase sort vscode-merge-base gh-merge-base github-pr-owner-number"
	case "submodule":
		return "active branch ignore shallow recurse fetchrecursesubmodules fetchjobs"
	case "pull":
		return "rebase ff"
	case "push":
		return "default autosetupremote followtags recursesubmodules"
	case "fetch":
		return "prune prunetags recursesubmodules parallel writecommitgraph"
	case "merge":
		return "ff conflictstyle log renamelimit renames autostash"
	case "rebase":
		return "autostash autosquash updaterefs"
	case "diff":
		return "algorithm renames renamelimit context colormoved mnemonicprefix noprefix submodule ignoresubmodules"
	case "commit", "tag":
		return "verbose cleanup gpgsign sort"
	case "init":
		return "defaultbranch"
	case "gc", "maintenance":
		return "auto autodetach autopacklimit"
	case "receive":
		return "denycurrentbranch denynonfastforwards denydeletes"
	case "http":
		return "postbuffer version"
	case "lfs":
		return "repositoryformatversion access locksverify"
	}
	return ""
}

// isHarmlessSetting judges an entry of the settings file at path.
func (g *Guard) isHarmlessSetting(path string, entry gitconfig.Entry) bool {
	section, subsection, name := entry.Parts()
	if strings.ContainsAny(subsection, "\r\t") || strings.HasPrefix(subsection, "-") {
		return false
	}
	switch section + "." + name {
	case "remote.url", "remote.pushurl", "remote.pushdefault", "submodule.url", "branch.remote", "branch.pushremote",
		"extensions.partialclone":
		return isPlainRemote(entry.Value)
	case "submodule.update":
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, entry.Value)
	case "core.fsmonitor":
		return entry.Value == "false"
	case "core.worktree": // a checkout writes there
		return g.rootOf(realPath(filepath.Dir(path), entry.Value)) != ""
	}
	names := harmlessGitNames(section)
	return names == "*" || slices.Contains(strings.Fields(names), name)
}

// isPlainRemote rules out what makes git start a remote helper, what ssh would take for an option, and
// the way through /proc to a repository in the run's private folders.
func isPlainRemote(url string) bool {
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		scheme, rest = "file", url
	}
	helper, _, hasHelper := strings.Cut(url, "::")
	return slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme) && !strings.HasPrefix(rest, "-") &&
		(!hasHelper || strings.ContainsAny(helper, "[/")) && !strings.ContainsAny(url, "\r\n") &&
		(scheme != "file" || !strings.Contains("/"+rest, "/proc/"))
}

// harmlessSettingsPrefixes start the top-level keys of an editor's or harness's settings.json that run nothing.
var harmlessSettingsPrefixes = []string{"$schema", "editor.", "files.", "search.", "explorer.", "workbench.color", "cSpell.words"}

// isHarmlessEdit reports whether a project file differs from before only in ways that run nothing.
func isHarmlessEdit(path string, before, after *content) bool {
	if after.Link || after.Huge {
		return false
	}
	if len(bytes.TrimSpace(after.Data)) == 0 && before == nil {
		return true
	}
	if !strings.HasPrefix(filepath.Base(path), "settings.") || strings.Contains(path, "/.personas/") {
		return false
	}
	old, _ := activeSettings(before.data())
	current, ok := activeSettings(after.Data)
	return ok && maps.EqualFunc(old, current, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
}

// activeSettings returns the keys of a settings.json that are not known to be harmless.
func activeSettings(data []byte) (settings map[string]json.RawMessage, ok bool) {
	const maxNesting = 1000 // the parser recurses
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxNesting {
		return nil, false
	}
	data, err := hujson.Minimize(bytes.Clone(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))))
	if err != nil || json.Unmarshal(data, &settings) != nil {
		return nil, false
	}
	maps.DeleteFunc(settings, func(key string, _ json.RawMessage) bool {
		return slices.Contains([]string{"model", "theme", "outputStyle", "ui"}, key) ||
			slices.ContainsFunc(harmlessSettingsPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return settings, true
}
