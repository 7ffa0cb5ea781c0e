package held

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/protect"
)

// incoming is a file that a rename would turn into a hook, a settings file or another protected file.
// It is judged, and its content replaced if need be, before it moves.
type incoming struct {
	*tracked
	old      tracked
	from     string
	original *content
}

// move is a rename, or a folder becoming a git directory, with what must happen around it.
type move struct {
	call
	incoming []incoming
	outgoing []*tracked

	// released is the held content of a file that moves to an unprotected path. It is written there after the move.
	released *content
}

func (c call) rename() error {
	from, to := c.At.Path, c.To.Path
	if from == to {
		return c.next(c.Change)
	}
	if c.rootOf(from) != c.rootOf(to) {
		return unix.EXDEV
	}
	if c.Flags&unix.RENAME_EXCHANGE != 0 {
		return c.exchange()
	}
	m := move{call: c}
	if !c.At.IsDir() {
		link := isSymlink(&c.At)
		if c.To.IsDir() {
			return unix.EISDIR
		}
		return m.commit(m.addFile(from, to, c.kindOfEntry(from, link), c.kindOfEntry(to, link)), func() error { return c.next(c.Change) })
	}
	if err := m.commit(m.addFolder(from, to), func() error { return c.next(c.Change) }); err != nil {
		return err
	}
	c.forgetFolder(from)
	c.forgetFolder(to)
	return c.follow(from, to)
}

// exchange allows RENAME_EXCHANGE only where no protected file is involved. It fails with EINVAL, as on
// a file system that lacks the flag, so that callers fall back to plain renames.
func (c call) exchange() error {
	for _, path := range []string{c.At.Path, c.To.Path} {
		if c.kindOfAncestor(path) != ordinary || protect.IsVendored(c.At.Path+"/") != protect.IsVendored(c.To.Path+"/") || isSensitive(path) {
			return unix.EINVAL
		}
		for held, t := range c.tracked {
			if t.isHeld() && policy.Within(held, path) {
				return unix.EINVAL
			}
		}
		c.forgetFolder(path)
	}
	return c.next(c.Change)
}

// completeGitDir serves a change that turns dir into a git directory. It first judges the settings and
// hooks that are in it already.
func (c call) completeGitDir(dir string) error {
	if c.Op == policy.OpRename && (isSensitive(c.At.Path) && filepath.Dir(c.At.Path) == dir || c.Flags&unix.RENAME_EXCHANGE != 0) {
		return unix.EXDEV
	}
	m := move{call: c}
	return m.commit(m.addGitDir(dir, dir), c.dispatch)
}

func (m *move) addGitDir(from, to string) error {
	if err := m.checkInPlace(to); err != nil {
		return err
	}
	m.history.noteNew(from)
	isThis := func(dir string) bool { return dir == to }
	for _, name := range []string{"/config", "/hooks"} {
		err := walk(from+name, func(rest string, link bool) error {
			kind := m.kindOf(to+name+rest, isThis)
			if name+rest == "/hooks" && link {
				kind = hook
			}
			if kind != config && kind != hook {
				return nil
			}
			return m.addFile(from+name+rest, to+name+rest, ordinary, kind)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// addFolder searches a folder only if its new or old name can affect whether a file in it is protected.
func (m *move) addFolder(from, to string) error {
	if isGitDir(from) {
		m.history.note(from)
		if filepath.Dir(from) != filepath.Dir(to) && dependsOnLocation(from) {
			return policy.HeldGitDirMove(from)
		}
	} else if isDotGit(to) {
		return m.addGitDir(from, to)
	}
	matters := func(path string) bool { return !isDotGit(path) && m.kindOfAncestor(path) != ordinary }
	if !matters(from) && !matters(to) && (!protect.IsVendored(from+"/") || protect.IsVendored(to+"/")) &&
		(!isDotGit(from) || exists(from+"/objects") && exists(from+"/refs")) {
		return nil
	}
	if err := m.checkInPlace(to); err != nil {
		return err
	}
	// A git directory inside the folder is guarded wherever it goes.
	outside := func(dir string) bool { return !policy.Within(dir, to) && isGitDir(dir) }
	return walk(from, func(rest string, link bool) error {
		kind := m.kindOf(to+rest, outside)
		if link {
			kind = m.kindOfLink(to+rest, kind)
		}
		return m.addFile(from+rest, to+rest, m.kindOfEntry(from+rest, link), kind)
	})
}

// walk visits everything but folders at or below root, which need not exist.
func walk(root string, visit func(rest string, link bool) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir():
			return err
		}
		return visit(path[len(root):], entry.Type() == fs.ModeSymlink)
	})
}

func (m *move) addFile(from, to string, fromKind, toKind kind) error {
	var source *tracked
	if fromKind != ordinary {
		source, _ = m.trackAfterMoves(from, fromKind) // a file that cannot be tracked may still leave
	}
	if source != nil && (toKind != ordinary || !m.At.IsDir() || !source.isHeld()) {
		m.outgoing = append(m.outgoing, source)
	}
	var runsVersion *content
	if source != nil && source.isHeld() && source.kind != project {
		runsVersion = source.view()
	}
	if toKind == ordinary {
		if runsVersion != nil && !m.At.IsDir() {
			m.released = runsVersion
		}
		return nil
	}
	if err := m.checkInPlace(to); err != nil {
		return err
	}
	original, err := read(from)
	switch {
	case errors.Is(err, errSpecial):
		return policy.HeldNotRegular(to)
	case err != nil || original == nil:
		return err
	case original.Huge:
		return policy.HeldTooLarge(to, maxSize)
	}
	t, err := m.trackIncoming(from, to, toKind)
	if err != nil {
		return err
	}
	wanted := cmp.Or(runsVersion, original)
	m.incoming = append(m.incoming, incoming{t, *t, from, original})
	t.Open = false
	put, err := m.decide(t, wanted)
	if err != nil {
		return err
	}
	if t.Wanted != nil && from != to && (t.kind == project || m.At.IsDir()) { // for one of git's files alone, replace saves it
		return m.recreate(from, put)
	}
	if same(put, original) {
		return m.write(from, put) // the run may hold the old inode open, or have another name for it
	}
	return m.replace(from, put)
}

func (m *move) trackIncoming(from, to string, kind kind) (t *tracked, err error) {
	if from != to {
		return m.trackAfterMoves(to, kind)
	}
	// A file found there does not count as the user's own hook or setting, unless it was one before the run took
	// the git directory apart.
	if t = m.tracked[to]; t == nil {
		if t, err = m.add(to); err != nil {
			return nil, err
		}
	}
	t.Left, t.kind = nil, kind
	return t, nil
}

// commit makes the change, or leaves every file as it was.
func (m *move) commit(err error, change func() error) error {
	if err == nil {
		err = change()
	}
	if err != nil {
		for _, a := range m.incoming {
			m.restore(a.tracked, a.old)
			if current, _ := read(a.from); !same(current, a.original) || current.Mode != a.original.Mode {
				_ = write(a.from, a.original) // failing that, the undo journal has it
			}
		}
		return err
	}
	if m.released != nil {
		err = m.replace(m.To.Path, m.released)
	}
	for _, t := range m.outgoing {
		err = errors.Join(err, m.gone(t))
	}
	for _, a := range m.incoming {
		m.dropWriters(a.tracked)
		m.changed[a.tracked] = true
		if a.stored { // its folder may only now be there, or have replaced an empty one
			m.dropParent(a.tracked)
			if m.keepParent(a.tracked); a.Folder != m.parents[a.tracked].id {
				err = errors.Join(err, m.save(a.tracked))
			}
		}
		if a.Left.Link {
			m.seen = nil
		}
		m.announce(a.tracked)
	}
	return err
}

// follow updates the paths of tracked files when a folder above them is renamed.
func (tr *Tracker) follow(from, to string) (err error) {
	for _, path := range slices.Collect(maps.Keys(tr.tracked)) {
		rest, below := policy.Below(path, from)
		if t := tr.tracked[path]; below && (t.isHeld() || tr.hasWriter(t)) {
			tr.tracked[path] = &tracked{Item: Item{Path: path, Before: t.Before}, kind: t.kind, usersVersion: t.usersVersion}
			t.Path = to + "/" + rest
			tr.tracked[t.Path] = t
			err = errors.Join(err, tr.save(t), tr.store.remove(path))
		} else if below {
			t.Left = nil
		}
	}
	return err
}

func (tr *Tracker) hasWriter(t *tracked) bool {
	for w := range tr.writers {
		if w.tracked == t {
			return true
		}
	}
	return false
}
