package undo

import (
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// interval is the time in which one step may write to a file, or to the files of one database. If the
// run writes nothing in it, its records are cancelled.
type interval struct {
	step     policy.Step
	files    int // that are pending in it
	written  bool
	records  []record // until it is written
	database *database
}

func (i *interval) markWritten() { i.written, i.records = true, nil }

func (i *interval) add(r *record) {
	if !i.written && r.stamp != 0 {
		i.records = append(i.records, *r)
	}
}

func (j *Journal) intervalFor(r *record) *interval {
	if shared := j.databaseInterval(r); shared != nil {
		return shared
	}
	return &interval{step: r.step}
}

// joinInterval moves a pending file, which is now as found, to another interval.
func (j *Journal) joinInterval(found state, file *pendingFile, next *interval) {
	next.files++
	if file.interval != nil {
		j.leaveInterval(found.inode, file, found, unknownWriters)
		file.otherCloses = 0
		file.heldOutside = file.heldOutside && file.handle == "" // with a watch, it tells of a close, which is past
	}
	file.interval, file.start, file.opened = next, found, time.Now()
	file.hasWrite, file.hasAlter, file.stale, file.outsideWrote, file.unwatched = false, false, false, false, false
}

// leaveInterval works out who changed a file in its interval, and ends the interval with its last file.
func (j *Journal) leaveInterval(id inode, file *pendingFile, left state, open writers) {
	current := file.interval
	byRun, byOutsider := j.unreportedWrites(id, file, left, open)
	if byRun {
		current.markWritten()
	}
	if byOutsider {
		j.noteOutsideWrite(id, file)
	}
	if current.written && file.path != "" && !file.made && !left.isSocket() && !file.start.same(left) && !j.own.has(id) && !InGit(file.path, j.config.GitDirs) {
		j.counter.edited(file.path)
	}
	current.database.noteLeft(file.path, left)
	if current.files--; current.files == 0 {
		j.endInterval(current)
	}
}

// unreportedWrites says who may have changed a file without an event, as a write through memory does,
// or one by splice or AIO on some kernels.
func (j *Journal) unreportedWrites(id inode, f *pendingFile, left state, open writers) (byRun, byOutsider bool) {
	changed := left.exists() && !f.start.sameData(left)
	switch {
	case f.isSharedMemory():
		return false, false
	case left.exists() && !f.hasAlter && left.mode&^(unix.S_ISUID|unix.S_ISGID) != f.start.mode&^(unix.S_ISUID|unix.S_ISGID):
		return f.handle == "", true
	case f.handle == "":
		return true, changed && (f.heldOutside || f.closes != nil && f.closes.showsOutsider(open))
	case f.interval.database != nil: // SQLite writes with system calls
		return false, false
	case f.outsideWrote: // which hides in the file's time any write that the run made through memory
		return f.mapped, false
	case !changed:
		// Within one tick of the clock, a write leaves the time as it is.
		isFresh := f.opened.Sub(time.Unix(0, f.start.mtime)).Abs() < 2*longestTick
		return f.mayMap && isFresh && !f.interval.written && !j.matchesCopy(f), false
	}
	closedOutside := f.otherCloses > 0 && open != noWriters // the run's descriptors may all be open still
	return true, f.heldOutside || closedOutside || open == someWriters && f.opens == 0 && indexWriters().mayWriteThroughMemory(id)
}

// matchesCopy reports whether a file is known to have the content with which its interval began.
func (j *Journal) matchesCopy(file *pendingFile) (equal bool) {
	if file.start.size == 0 || file.path == "" || len(file.interval.records) == 0 || !file.interval.records[0].has(flagSummed) {
		return file.start.size == 0
	}
	_ = j.storage.visit(file.path, func(at place) error { // on failure, it counts as different
		equal = at.hasChecksum(file.interval.records[0].sum, file.start.size)
		return nil
	})
	return equal
}

func (j *Journal) endInterval(ended *interval) {
	if ended.database != nil {
		j.endDatabase(ended)
	}
	for i := range ended.records {
		j.cancel(&ended.records[i])
	}
}

// noteUnwatched is for a kill, which would leave a file without the look that its result depends on.
func (j *Journal) noteUnwatched(id inode, file *pendingFile) {
	if !file.unwatched && !file.outsideWrote && !file.isSharedMemory() {
		file.unwatched = true
		j.storage.noteInTime(record{kind: kindUnwatched, step: file.interval.step, path: file.path, at: state{inode: id}})
	}
}

// NoteMapping is for a file that the run is about to map, shared and writable.
func (j *Journal) NoteMapping(stat *unix.Stat_t) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if file := j.pending[stateOf(stat).inode]; file != nil {
		file.mapped = true
	}
}

// noteOutsideWrite records at once, in case of a kill, that the file is not the run's alone to take back.
func (j *Journal) noteOutsideWrite(id inode, file *pendingFile) {
	if !file.outsideWrote {
		file.outsideWrote = true
		j.storage.noteInTime(record{kind: kindOutsideWrite, step: file.interval.step, path: file.path, at: state{inode: id}})
	}
	if file.interval.database != nil {
		file.interval.database.outsideWrote = true
	}
	j.saves.Remove(id)
}
