package undo

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// Edit is one change to the file or symlink at a path. A rename is two: one that removes, and then one with From.
type Edit struct {
	Step          policy.Step
	Path          string
	From          string
	Before, After *Version // nil for nothing

	record *record
}

// DeletesObjects reports whether a program other than git has deleted a pack or a loose object of the project's.
func (e Edit) DeletesObjects() bool { return e.record.has(flagBehindGit) && inObjectStore(e.Path) }

// Timeline lists every edit in order, those of undos too. A renamed folder appears as its files. Where
// an edit's Before is not the After of the last edit at its path, someone outside the run came between.
func (h *History) Timeline() ([]Edit, error) {
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.storage.log.unlock()
	return h.timeline()
}

// timelineBuilder replays the records, and notes each version that they show of each file.
type timelineBuilder struct {
	*model
	host    *host
	reader  *versionReader
	files   map[*object]*fileVersions
	rebinds map[*dentry][]datedRebind
	edits   []Edit
	moves   []folderMove
}

type datedRebind struct {
	stamp  stamp
	before *object
}

// folderMove is a renamed folder. What it held is known only once the later records have been read.
type folderMove struct {
	record   *record
	folder   *object
	from, to string
}

func (h *History) newTimelineBuilder() *timelineBuilder {
	return &timelineBuilder{
		model: newModel(), host: h.storage.host, files: map[*object]*fileVersions{}, rebinds: map[*dentry][]datedRebind{},
		reader: &versionReader{history: h, results: resultReader{folder: h.storage.folder}},
	}
}

func (h *History) timeline() ([]Edit, error) {
	b := h.newTimelineBuilder()
	var alive stamp
	err := h.storage.log.each(0, func(r *record) {
		if r.showsLife() {
			alive = r.stamp
		}
		if !r.has(flagHistory) {
			b.take(new(*r))
		}
	})
	end := h.endOfRun()
	b.reader.lastWrite = max(alive+end.slack, end.time)
	for _, move := range b.moves {
		b.addRenames(b.filesIn(move.folder, "", move.record.stamp, 0), move)
	}
	for _, file := range b.files {
		file.finish()
	}
	// The removals of a swap must both come before its arrivals.
	slices.SortStableFunc(b.edits, func(x, y Edit) int {
		return cmp.Or(cmp.Compare(x.record.stamp, y.record.stamp), cmp.Compare(min(len(x.From), 1), min(len(y.From), 1)))
	})
	return b.edits, err
}

// fileOf returns nil for anything but a file or a symlink.
func (b *timelineBuilder) fileOf(o *object) *fileVersions {
	if o == nil || o.format != unix.S_IFREG && o.format != unix.S_IFLNK {
		return nil
	}
	if b.files[o] == nil {
		b.files[o] = &fileVersions{object: o, reader: b.reader}
	}
	return b.files[o]
}

func (b *timelineBuilder) take(r *record) {
	known := b.files[b.holderOf(r.path)]
	b.catchUpOnLink(r.path, r.at)
	b.catchUpOnLink(r.newPath, r.over)
	e := b.apply(r)
	for _, change := range e.rebinds {
		b.rebinds[change.dentry] = append(b.rebinds[change.dentry], datedRebind{r.stamp, change.before})
	}
	file, other := b.fileOf(e.subject), b.fileOf(e.other)
	if known != nil && file != nil && known != file {
		known.successor = file
	}
	if other != nil {
		other.observe(r, r.over, r.kind == kindMove)
	}
	if file != nil {
		b.takeChange(r, file)
	}
	if r.kind == kindMove || r.kind == kindSwap {
		b.takeRename(r, e.subject, r.path, r.newPath, other)
	}
	if r.kind == kindSwap {
		b.takeRename(r, e.other, r.newPath, r.path, nil)
	}
}

// catchUpOnLink is for a name that a record is the first to mention. If it is a hard link to a known file, the earlier
// edits of that file were made under this name too.
func (b *timelineBuilder) catchUpOnLink(path string, found state) {
	file := b.files[b.shared[found.inode]]
	if file == nil || !found.exists() || path == "" || b.findDentry(path) != nil {
		return
	}
	moves := b.moves
	for _, edit := range slices.Backward(file.sharedEdits) {
		for ; len(moves) > 0 && moves[len(moves)-1].record.stamp > edit.record.stamp; moves = moves[:len(moves)-1] {
			if move := moves[len(moves)-1]; policy.Within(path, move.to) {
				path = move.from + path[len(move.to):]
			}
		}
		b.add(edit.record, path, edit.Before, edit.After)
	}
}

func (b *timelineBuilder) add(r *record, path string, before, after *Version) {
	b.edits = append(b.edits, Edit{Step: r.step, Path: path, Before: before, After: after, record: r})
}

// takeChange covers everything but renames.
func (b *timelineBuilder) takeChange(r *record, file *fileVersions) {
	switch r.kind {
	case kindOutsideWrite:
		file.noteOutsideWrite(r)
	case kindUnwatched:
	case kindAdopt:
		file.adopt(r)
	case kindMake:
		b.add(r, r.path, nil, file.begin(r))
	case kindWrite, kindAlter:
		before := file.observe(r, r.at, true)
		after := file.begin(r)
		for _, name := range file.object.names {
			b.add(r, name.path(), before, after)
		}
		if r.at.isShared() {
			file.sharedEdits = append(file.sharedEdits, Edit{Before: before, After: after, record: r})
		}
	case kindRemove:
		b.add(r, r.path, file.observe(r, r.at, true), nil)
	case kindLink:
		b.add(r, r.newPath, nil, file.observe(r, r.at, false))
	default:
		file.observe(r, r.at, r.kind == kindMember)
	}
}

func (b *timelineBuilder) takeRename(r *record, moved *object, from, to string, replaced *fileVersions) {
	if replaced != nil && r.kind == kindMove {
		b.add(r, to, replaced.latest(), nil)
	}
	move := folderMove{r, moved, from, to}
	if file := b.fileOf(moved); file != nil {
		b.addRenames(map[string]*Version{"": file.latest()}, move)
	} else if moved != nil && moved.isDir() {
		b.moves = append(b.moves, move)
	}
}

// addRenames takes the files by what follows the moved path in theirs.
func (b *timelineBuilder) addRenames(files map[string]*Version, move folderMove) {
	for _, rest := range slices.Sorted(maps.Keys(files)) {
		b.add(move.record, move.from+rest, files[rest], nil)
		b.add(move.record, move.to+rest, nil, files[rest])
		b.edits[len(b.edits)-1].From = move.from + rest
	}
}

// filesIn finds what a folder held at a time, at any depth.
func (b *timelineBuilder) filesIn(folder *object, prefix string, when stamp, depth int) map[string]*Version {
	files := map[string]*Version{}
	b.addUnrecorded(folder, when)
	for name, entry := range folder.entries {
		holder := entry.holder
		if next := slices.IndexFunc(b.rebinds[entry], func(d datedRebind) bool { return d.stamp > when }); next >= 0 {
			holder = b.rebinds[entry][next].before
		}
		if file := b.fileOf(holder); file != nil && len(file.versions) > 0 {
			files[prefix+"/"+name] = file.at(when)
		} else if holder != nil && holder.isDir() && depth < maxDepth {
			maps.Copy(files, b.filesIn(holder, prefix+"/"+name, when, depth+1))
		}
	}
	return files
}

// addUnrecorded adds to a folder the entries that no record mentions, unless they were made after a time.
func (b *timelineBuilder) addUnrecorded(folder *object, when stamp) {
	if !folder.alive() {
		return
	}
	path := folder.home().path()
	names, _ := b.host.listFolder(path) // it may have been removed from outside
	for _, name := range names {
		if folder.entries[name] != nil {
			continue
		}
		if found, err := b.host.lookAt(path + "/" + name); err == nil && !isNewer(path+"/"+name, found, when) {
			if file := b.fileOf(b.see(folder.entry(name), found)); file != nil && len(file.versions) == 0 {
				file.observe(&record{}, found, false)
			}
		}
	}
}

// isNewer reports whether a file was created after a time. A file from a backup has an old modification time.
func isNewer(path string, found state, when stamp) bool {
	var stat unix.Statx_t
	if stamp(found.mtime) <= when || unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil {
		return false
	}
	born, known := linux.BirthOf(&stat)
	return known && stamp(born) > when
}
