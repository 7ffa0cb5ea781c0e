package held

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/gitconfig"
	"ack-run/policy"
	"ack-run/policy/protect"
)

// decide takes the content that the run wants at a tracked path. It records what is held, and returns the
// content that the host's file may have.
func (tr *Tracker) decide(t *tracked, wanted *content) (*content, error) {
	if t.kind == config && !wanted.Link && !wanted.Huge {
		return tr.decideSettings(t, wanted)
	}
	if tr.isSequencerFile(t.Path) && !wanted.Link && !wanted.Huge {
		t.Before = withoutPrograms(t.Path, wanted, t.usersVersion)
	}
	restores := func(old *content) bool {
		return same(wanted, old) && !wanted.Huge && (t.kind != hook || old.isExecutable() || !wanted.isExecutable())
	}
	switch {
	case restores(t.Before) || restores(t.usersVersion) || tr.isHarmless(t, wanted) || tr.history.has(t.Path, wanted, t.kind == hook):
		t.Before, t.Wanted, t.Left = wanted, nil, wanted
	case t.kind == project:
		t.Wanted, t.Left = wanted, wanted
	case wanted.Huge:
		return nil, policy.HeldTooLarge(t.Path, maxSize)
	case t.Left == nil:
		t.Wanted, t.Left = wanted, wanted.with(nil) // so that the run can go on to chmod or rename it
	default:
		t.Wanted = wanted
	}
	return t.Left, tr.save(t)
}

func (tr *Tracker) isHarmless(t *tracked, wanted *content) bool {
	dir := filepath.Dir(t.Path)
	switch {
	case t.kind == project:
		return tr.isHarmlessEdit(t.Path, t.Before, wanted)
	case t.kind == pointer && wanted.Link: // one that stays in its git directory, as git's own probe does
		return !isDotGit(t.Path) && !isSequencerFolder(t.Path) && filepath.IsLocal(string(wanted.Data)) && !bytes.Contains(wanted.Data, []byte(".."))
	case wanted.Link || wanted.Huge:
		return false
	case t.kind == hook:
		name := filepath.Base(t.Path)
		return protect.IsLFSHook(name, wanted.Data) && (t.usersVersion == nil || protect.IsLFSHook(name, t.usersVersion.Data))
	case t.kind == pointer: // an empty file stops git
		return len(wanted.Data) == 0 || tr.admitPointer(dir, wanted)
	case t.kind == commonDir:
		return firstLine(wanted) == usualCommonDir && isWorktreeData(dir)
	}
	return false
}

// admitPointer reports whether a .git file names, with no symlink on the way, a folder that the run can
// write on the host. That is safe because every git directory there is watched. It also adds a rule that
// holds any later symlink on that path, which could lead through /proc to the run's unwatched private folders.
func (tr *Tracker) admitPointer(dir string, file *content) bool {
	written, target := strings.TrimPrefix(firstLine(file), "gitdir: "), pointerTarget(dir, file)
	way := filepath.Clean(written)
	if way != strings.TrimSuffix(strings.TrimPrefix(written, "./"), "/") || strings.Contains(way, "../proc/") {
		return false
	}
	if !filepath.IsAbs(way) {
		way = filepath.Join(dir, way)
	}
	if way != target || tr.rootOf(target) == "" {
		return false
	}
	tr.addRule(rule{path: target + "/commondir", kind: commonDir})
	return true
}

// usualCommonDir is what `git worktree add` writes to commondir.
const usualCommonDir = "../.."

func isWorktreeData(dir string) bool { return filepath.Base(filepath.Dir(dir)) == "worktrees" }

// decideSettings lets through the harmless settings and those that the user had, and holds the rest.
func (tr *Tracker) decideSettings(t *tracked, wanted *content) (*content, error) {
	entries, err := gitconfig.Parse(wanted.Data)
	if err != nil && !tr.history.has(t.Path, wanted, false) {
		return nil, policy.HeldUnparsable(t.Path, err)
	}
	current, _ := gitconfig.Parse(t.Left.data())
	before, _ := gitconfig.Parse(t.Before.data())
	known := setOf(slices.Concat(t.own, before, current))
	t.own = nil
	for entry := range known {
		if !tr.isHarmlessSetting(t.Path, entry) {
			t.own = append(t.own, entry)
		}
	}
	added := filter(entries, func(e gitconfig.Entry) bool { return !known[plain(e)] && !tr.isHarmlessSetting(t.Path, e) })
	whole, heldBefore := wanted, t.Add
	if t.shownOver == versionOf(t.Path) { // the run saw its held settings, so those that are missing now it has removed
		t.Add, t.Drop = nil, nil
	}
	isWhole := len(t.Add) == 0
	if len(added) > 0 && !tr.history.has(t.Path, wanted, false) {
		// A value that the run tried to replace stays until the new one is accepted.
		kept, keys := setOf(entries), map[string]bool{}
		for _, entry := range added {
			keys[entry.Key] = true
		}
		replaced := filter(current, func(e gitconfig.Entry) bool { return keys[e.Key] && !kept[plain(e)] })
		wanted = wanted.with(appendSettings(gitconfig.Without(wanted.Data, added), replaced))
		t.Add, t.Drop = appendSettings(t.Add, added), appendSettings(t.Drop, replaced)
		earlier, _ := gitconfig.Parse(heldBefore)
		wasHeld := setOf(earlier)
		if fresh := filter(added, func(e gitconfig.Entry) bool { return !wasHeld[plain(e)] }); len(fresh) > 0 {
			t.lastHeld, t.told = fresh, false
		}
	}
	if t.written.whole, t.written.filtered = nil, nil; isWhole && len(t.Add) > 0 {
		t.written.whole, t.written.filtered = whole, wanted
	}
	t.Before, t.Wanted, t.Left = wanted, nil, wanted
	return wanted, tr.save(t)
}

// plain clears an entry's position in its file, so that equal settings compare equal.
func plain(e gitconfig.Entry) gitconfig.Entry {
	return gitconfig.Entry{Key: e.Key, Value: e.Value, Bare: e.Bare}
}

func setOf(entries []gitconfig.Entry) map[gitconfig.Entry]bool {
	set := make(map[gitconfig.Entry]bool, len(entries))
	for _, entry := range entries {
		set[plain(entry)] = true
	}
	return set
}

func filter(entries []gitconfig.Entry, keep func(gitconfig.Entry) bool) []gitconfig.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e gitconfig.Entry) bool { return !keep(e) })
}

// appendSettings adds the entries that a file lacks to its end.
func appendSettings(data []byte, entries []gitconfig.Entry) []byte {
	present, _ := gitconfig.Parse(data)
	has := setOf(present)
	added := gitconfig.Format(filter(entries, func(e gitconfig.Entry) bool { return !has[plain(e)] }))
	if len(added) == 0 {
		return data
	}
	// Git joins a line that ends in a backslash to the next, which would swallow the first header.
	if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		data = slices.Concat(data, []byte("\n"))
	}
	if bytes.HasSuffix(bytes.TrimRight(data, "\r\n"), []byte(`\`)) {
		data = slices.Concat(data, []byte("\n"))
	}
	return slices.Concat(data, added)
}

// announce tells the model, once, that its change is held.
func (tr *Tracker) announce(t *tracked) {
	if t.told || t.Wanted == nil && len(t.Add) == 0 || tr.isSequencerFile(t.Path) { // most rebases finish before the run ends
		return
	}
	t.told = true
	tr.config.Held(t.Path, t.notice()+". The user decides at exit whether to keep it: mention it to them, and do not retry.")
}

// notice says what is held and why.
func (t *tracked) notice() string {
	const byGit = "Your change to %q is held, because git would run it outside the sandbox. "
	switch {
	case t.kind == project:
		return fmt.Sprintf("Your change to %q is held, because a harness or editor would run it outside the sandbox. It stays until this run ends", t.Path)
	case t.Wanted == nil:
		var keys []string
		for _, entry := range t.lastHeld[:min(len(t.lastHeld), 5)] {
			keys = append(keys, entry.Key)
		}
		return fmt.Sprintf("These git settings are held in %q, because git would obey them outside the sandbox and they are not known to be harmless: %q. "+
			"They are in force only inside this run", t.Path, strings.Join(keys, ", "))
	case t.kind == hook || t.kind == config:
		return fmt.Sprintf(byGit+"It is in force only inside this run", t.Path)
	}
	return fmt.Sprintf(byGit+"The file does not show it", t.Path)
}
