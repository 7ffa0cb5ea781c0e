package undo

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// object is a file or folder. It stays the same object when it is renamed, linked, or removed and
// then restored, and is alive while it has a name.
type object struct {
	format    uint32
	ino       uint64 // 0 while unknown
	names     []*dentry
	entries   map[string]*dentry // of a folder
	shared    bool               // it has had two names at once
	tombstone *tombstone
}

// tombstone says where and when an object last lost a name, and what was saved of it.
type tombstone struct {
	dentry *dentry
	stamp  stamp // 0 if no record removed it
	was    state
	saved  []saved
}

// dentry is a name in a folder, and moves with that folder. Its holder is the object that has the name, or nil.
type dentry struct {
	folder     *object
	name       string
	order      stamp // of the first record about it, which makes every plan come out the same
	holder     *object
	removedDir *object // the folder last removed from here
}

// model is the part of the host's tree that the records describe.
type model struct {
	root    *object
	shared  map[inode]*object // files with several names, which the records may reach by any of them
	removed map[stamp]*object
}

func newModel() *model {
	return &model{root: &object{format: unix.S_IFDIR}, shared: map[inode]*object{}, removed: map[stamp]*object{}}
}

func (o *object) isDir() bool { return o.format == unix.S_IFDIR }
func (o *object) alive() bool { return len(o.names) > 0 || o.tombstone == nil && o.isDir() }

// home returns the dentry that an object has, or last had. It is nil for the root.
func (o *object) home() *dentry {
	if len(o.names) > 0 {
		return o.names[0]
	} else if o.tombstone != nil {
		return o.tombstone.dentry
	}
	return nil
}

func (o *object) entry(name string) *dentry {
	found := o.entries[name]
	if found == nil {
		if o.entries == nil {
			o.entries = map[string]*dentry{}
		}
		found = &dentry{folder: o, name: strings.Clone(name)}
		o.entries[found.name] = found
	}
	return found
}

// maxDepth ends a walk up the tree that outside changes or a choice of steps have made circular.
const maxDepth = 1 << 12

// pathVia spells out a dentry's path, asking home where each folder is.
func (s *dentry) pathVia(home func(*object) *dentry) string {
	names := make([]string, 0, 16) // most paths fit, and then it stays on the stack
	for at := s; at != nil && len(names) < maxDepth; at = home(at.folder) {
		names = append(names, at.name)
	}
	names = append(names, "")
	slices.Reverse(names)
	return cmp.Or(strings.Join(names, "/"), "/")
}

func (s *dentry) path() string { return s.pathVia((*object).home) }

// reachable reports whether every folder above the dentry is alive.
func (s *dentry) reachable() bool {
	at := s
	for depth := 0; at != nil && at.folder.alive() && depth < maxDepth; depth++ {
		at = at.folder.home()
	}
	return at == nil
}

// put gives the dentry a new holder, or none.
func (s *dentry) put(o *object) {
	if old := s.holder; old != nil {
		old.names = slices.DeleteFunc(old.names, func(name *dentry) bool { return name == s })
		old.tombstone = &tombstone{dentry: s}
	}
	if s.holder = o; o != nil {
		o.names = append(o.names, s)
	}
}

// dentryAt finds a path. The folders on the way existed when its record was made.
func (m *model) dentryAt(path string) *dentry {
	var at *dentry
	folder := m.root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if at != nil {
			folder = m.see(at, state{mode: unix.S_IFDIR})
		}
		at = folder.entry(name)
	}
	return at
}

// findDentry is dentryAt that assumes nothing of the folders on the way, and returns nil if one is
// missing: a result can come after an undo has removed them.
func (m *model) findDentry(path string) (at *dentry) {
	folder := m.root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if folder == nil || folder.entries[name] == nil {
			return nil
		}
		at = folder.entries[name]
		folder = at.holder
	}
	return at
}

func (m *model) holderOf(path string) *object {
	if at := m.findDentry(path); at != nil {
		return at.holder
	}
	return nil
}

// see makes the model agree with what a record found under a name. Someone outside may have put it there.
func (m *model) see(s *dentry, found state) *object {
	o := s.holder
	switch {
	case !found.exists():
		o = nil
	case o != nil && o.format == found.format() && (o.isDir() || o.ino == 0 || o.ino == found.ino):
	case found.isDir():
		o = s.folderFor()
	case m.shared[found.inode] != nil:
		o = m.shared[found.inode]
	default:
		o = &object{format: found.format()}
	}
	if o != s.holder {
		s.put(o)
	}
	if o != nil {
		o.ino = found.ino
		if found.isShared() {
			o.shared, m.shared[found.inode] = true, o
		}
	}
	return o
}

// folderFor treats a folder made where one was removed as that one, so that its files come back into it.
func (s *dentry) folderFor() *object {
	if s.removedDir != nil && !s.removedDir.alive() {
		return s.removedDir
	}
	return &object{format: unix.S_IFDIR}
}

// effect is what a record did to the model.
type effect struct {
	subject *object // what the record's path names
	other   *object // what its new path named
	rebinds []rebind
}

// rebind is a name that comes to stand for another object.
type rebind struct {
	dentry        *dentry
	before, after *object
}

func (e *effect) rebind(s *dentry, after *object) {
	e.rebinds = append(e.rebinds, rebind{s, s.holder, after})
	s.put(after)
}

func (m *model) apply(r *record) (e effect) {
	if r.kind == kindLabel || r.kind == kindAlive || r.kind == kindDigest || r.kind == kindDamage {
		return e
	}
	if r.path == "" { // a file with several names, of which the run has removed those that it used
		return effect{subject: m.shared[r.at.inode]}
	}
	defer func() {
		for i, t := range e.rebinds {
			t.dentry.order = cmp.Or(t.dentry.order, 2*r.stamp+stamp(i))
		}
	}()
	if r.kind == kindResult || r.kind == kindAdopt || r.kind == kindOutsideWrite || r.kind == kindUnwatched {
		if o := m.holderOf(r.path); o != nil && (o.ino == 0 || o.ino == r.at.ino || r.kind == kindAdopt && (o.format == r.at.format() || !r.at.exists())) {
			o.ino, e.subject = r.at.ino, o
		}
		return e
	}
	at := m.dentryAt(r.path)
	if r.kind == kindMake {
		m.see(at, state{})
		e.subject = m.make(at, r)
		e.rebind(at, e.subject)
		return e
	}
	if e.subject = m.see(at, r.at); e.subject == nil {
		return e
	}
	if r.kind == kindRemove {
		e.rebind(at, nil)
		m.markRemoved(e.subject, at, r)
	} else if r.newPath != "" {
		m.rename(&e, at, r)
	}
	return e
}

func (m *model) rename(e *effect, at *dentry, r *record) {
	to := m.dentryAt(r.newPath)
	e.other = m.see(to, r.over)
	switch r.kind {
	case kindSwap:
		e.rebind(at, e.other)
	case kindMove:
		e.rebind(at, nil)
	default:
		e.subject.shared, m.shared[r.at.inode] = true, e.subject
	}
	e.rebind(to, e.subject)
	if r.kind == kindMove && e.other != nil {
		m.markRemoved(e.other, to, r)
	}
}

func (m *model) make(at *dentry, r *record) *object {
	o := m.removed[r.recreates]
	switch {
	case o != nil && !o.alive():
	case r.at.isDir() && r.recreates == 0:
		o = at.folderFor()
	default:
		o = &object{format: r.at.format()}
	}
	o.ino = 0
	return o
}

func (m *model) markRemoved(o *object, from *dentry, r *record) {
	was := r.victim()
	o.tombstone = &tombstone{dentry: from, was: was, saved: r.savedFiles(), stamp: r.stamp}
	m.removed[r.stamp] = o
	if o.isDir() {
		from.removedDir = o
	} else if !was.isShared() {
		delete(m.shared, was.inode)
	}
}
