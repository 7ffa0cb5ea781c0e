package undo

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrNotKept means that neither the journal nor the file itself has a version's content.
var ErrNotKept = errors.New("no copy of that version is kept")

// Version is a file or a symlink between two changes.
type Version struct {
	since   stamp
	mode    uint32
	settled bool // the change that made it is over
	byUndo  bool
	removed bool
	content *content
}

// content is shared by the versions that differ only in mode or time.
type content struct {
	file    *fileVersions
	state   state // when it was last seen; nothing if it never was
	writing bool  // the step that made it may not have finished
	mixed   bool  // a process outside the run wrote to it too
	sources []saved
	results []stamp
}

// IsSymlink reports whether the content is a symlink's target.
func (v *Version) IsSymlink() bool { return v.mode&unix.S_IFMT == unix.S_IFLNK }

// IsExecutable reports whether the owner may run the file.
func (v *Version) IsExecutable() bool { return v.mode&unix.S_IXUSR != 0 }

// IsRemoved reports whether ack-run has removed the file in place of the run's change, as it does a held file that is new.
func (v *Version) IsRemoved() bool { return v.removed }

// Size is the length of the content.
func (v *Version) Size() int64 { return v.content.state.size }

// IsMixed reports whether a process outside the run wrote to the file while the run had it open.
func (v *Version) IsMixed() bool { return v.content.mixed }

// SharesContent reports whether no write came between two versions. If one did, they can still be equal.
func (v *Version) SharesContent(other *Version) bool { return v.content == other.content }

// Read returns the content, whose Size the caller must have checked. The History must still be open.
func (v *Version) Read() ([]byte, error) {
	h := v.content.file.reader.history
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.storage.log.unlock()
	return v.read()
}

// read falls back on the file's other versions with the same size and time, between which an undo has moved.
func (v *Version) read() ([]byte, error) {
	file := v.content.file
	if data, ok := file.reader.read(v.content); ok {
		return data, nil
	}
	others := file.versions
	if file.successor != nil {
		others = slices.Concat(others, file.successor.versions)
	}
	for _, other := range others {
		if other.content.state.exists() && other.content.state.sameData(v.content.state) {
			if data, ok := file.reader.read(other.content); ok {
				return data, nil
			}
		}
	}
	return nil, ErrNotKept
}

// fileVersions is the versions of one file, under any name.
type fileVersions struct {
	object   *object
	reader   *versionReader
	versions []*Version
	// sharedEdits, which have no path, are those that were made while it had several names.
	sharedEdits []Edit
	// firstOutside is the first record to show a change from outside the run, or 0.
	firstOutside stamp
	// successor took its name from outside the run. After a restore from backup, it is a copy with the same time.
	successor *fileVersions
}

func (f *fileVersions) latest() *Version { return f.versions[len(f.versions)-1] }

func (f *fileVersions) at(when stamp) *Version {
	next := slices.IndexFunc(f.versions, func(v *Version) bool { return v.since > when })
	if next < 0 {
		return f.latest()
	}
	return f.versions[max(next-1, 0)]
}

// observe takes in the state that a record found. If the record is the file's own, its saved files have that content.
func (f *fileVersions) observe(r *record, found state, ownsSaved bool) *Version {
	if !found.exists() { // it was replaced from outside before the result was taken
		return f.latest()
	}
	if len(f.versions) == 0 || f.latest().contradicts(found) {
		next := &Version{since: r.stamp, settled: true, content: &content{file: f}}
		if len(f.versions) > 0 && f.latest().content.state.sameData(found) {
			next.content = f.latest().content
		}
		if f.versions = append(f.versions, next); len(f.versions) > 1 {
			f.firstOutside = cmp.Or(f.firstOutside, r.stamp)
		}
	}
	v := f.latest()
	if v.content.writing && !v.content.state.sameData(found) {
		v.content.sources = nil
	}
	if v.mode, v.content.state = found.mode, found; ownsSaved {
		v.content.sources = append(v.content.sources, r.savedFiles()...)
	}
	if r.kind == kindResult || r.kind == kindMove && found.inode == r.at.inode && mayBeIndex(r.newPath) {
		v.content.results = append(v.content.results, r.stamp)
	}
	if r.kind == kindResult || r.kind == kindWrite || ownsSaved && r.victim().exists() && !r.keepsName() && !found.isShared() {
		v.settled, v.content.writing = true, false
	}
	return v
}

// contradicts reports whether someone outside the run must have changed the file since this version.
func (v *Version) contradicts(found state) bool {
	if v.settled {
		return v.mode != found.mode || !v.content.state.sameData(found)
	}
	return !v.content.writing && v.content.state.size != found.size
}

// begin adds the version that a record makes. Its state is known only when the file is next seen.
func (f *fileVersions) begin(r *record) *Version {
	next := &Version{since: r.stamp, mode: r.at.mode, byUndo: r.step < 0, content: &content{file: f, writing: true}}
	if r.kind == kindAlter {
		next.content = f.latest().content
	}
	f.versions = append(f.versions, next)
	return next
}

// noteOutsideWrite ignores the writes of `ack-run undo`, which a live run reports too.
func (f *fileVersions) noteOutsideWrite(r *record) {
	if len(f.versions) > 0 && f.latest().content.writing && !f.latest().byUndo {
		f.latest().content.mixed, f.firstOutside = true, cmp.Or(f.firstOutside, r.stamp)
	}
}

// adopt lets what ack-run put in the place of a file stand for what the run left there.
func (f *fileVersions) adopt(r *record) {
	if len(f.versions) > 0 {
		v := f.latest()
		v.mode, v.settled, v.removed = r.at.mode, true, !r.at.exists()
		v.content = &content{file: f, state: r.at, results: []stamp{r.stamp}}
	}
}

// finish looks at a file that has no result, because the run still has it open or was killed.
func (f *fileVersions) finish() {
	if len(f.versions) == 0 || f.latest().settled || !f.object.alive() {
		return
	}
	found, err := f.reader.history.storage.lookAt(f.object.home().path())
	if err == nil && found.format() == f.object.format && stamp(found.mtime) <= f.reader.lastWrite && !f.latest().contradicts(found) {
		f.observe(&record{}, found, false)
	}
}

// versionReader finds content in the store, among the results, or in the file itself.
type versionReader struct {
	history   *History
	results   resultReader
	lastWrite stamp // no later write is the run's
}

func (r *versionReader) read(c *content) (data []byte, ok bool) {
	if !c.state.exists() {
		return nil, false
	} else if !c.state.isRegular() || c.state.size == 0 {
		return []byte(c.state.target), true
	}
	store := r.history.storage.store
	for _, file := range c.sources {
		if data, ok = store.readIntact(file); ok && int64(len(data)) == c.state.size {
			return data, true
		}
	}
	for _, result := range c.results {
		if data, ok = r.results.read(result); ok {
			return data, true
		}
	}
	if c.file.object.alive() && c == c.file.latest().content {
		return store.readIfStill(c.file.object.home().path(), c.state)
	}
	return nil, false
}

// readIfStill reads a file that is in a state both before and afterwards.
func (h *host) readIfStill(path string, want state) (data []byte, ok bool) {
	_ = h.visit(path, func(at place) error { // ok stays false
		found, err := at.look()
		if err == nil && want.sameData(found) {
			data, ok = at.readAll(want.size)
			found, err = at.look()
		}
		ok = ok && want.sameData(found)
		return err
	})
	return data, ok
}

func (p place) readAll(size int64) ([]byte, bool) {
	fd, err := p.openFd(unix.O_RDONLY)
	if err != nil {
		return nil, false
	}
	defer unix.Close(fd)
	data := make([]byte, size)
	for done := 0; done < len(data); {
		n, err := unix.Read(fd, data[done:])
		if err != nil || n == 0 {
			return nil, false
		}
		done += n
	}
	return data, true
}
