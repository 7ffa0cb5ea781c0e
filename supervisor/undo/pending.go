package undo

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// The gate sees a file being opened, but no write and no close. So each file that the run opens or
// alters is pending until the run has finished with it. The journal then records how the run left
// it: the result. A file that differs from its result was changed from outside.
//
// While a file is pending, the watcher tells the run's writes from those of other processes. A file
// that cannot be watched is polled until it has no writer at all, and its closes are counted.
const (
	longestTick = 10 * time.Millisecond // of the clock that dates files
	maxPending  = 4096
)

// pendingFile is a file that the run may still be changing.
type pendingFile struct {
	path     string   // empty if the run has removed the names that are known
	held     *os.File // with O_PATH, in case of that
	other    string   // another name by which the run has changed it, if any
	regular  bool
	made     bool // it has been pending since the run made it
	replaces bool // and has been renamed over another file
	madeAt   string

	handle      fileHandle  // empty if it is not watched
	closes      *closeCount // in that case
	opens       int         // by the run, less the closes that were seen
	otherCloses int         // by other processes, which may be of those descriptors
	uncounted   bool        // opens may be too high: closes that come together are reported as one
	mayMap      bool        // the run has opened it in a way that allows writes through memory, which cause no event
	mapped      bool        // and has been seen to map it so
	heldOutside bool        // an outside process has had it open for writing

	// These are about the present interval.
	interval     *interval
	start        state
	opened       time.Time
	hasWrite     bool // the step has a record of its content
	hasAlter     bool // and one of its attributes
	stale        bool // an undo has come since those records
	outsideWrote bool
	unwatched    bool // a record says so

	since    time.Time
	touched  time.Time // by its last gated change, which may have set an old mtime
	due      time.Time // of its next poll; zero while it waits for an event
	closed   time.Time // by the run
	lastSeen state
}

// covers reports whether the step's records of the file still describe what it may do to it.
func (f *pendingFile) covers(step policy.Step) bool {
	return f.interval.step == step && !f.stale && !f.outsideWrote
}

// isClosed reports whether the run is known to have no descriptor that can write to the file.
func (f *pendingFile) isClosed() bool { return f == nil || f.handle != "" && f.opens == 0 }

// hasNewContent reports whether the file's result is worth a copy.
func (f *pendingFile) hasNewContent() bool {
	return (f.hasWrite || f.made || !f.closed.IsZero()) && f.interval.database == nil
}

// opensToWrite reports whether a change that was made gives the run a descriptor that can write.
func opensToWrite(c *gate.Change) bool {
	if c.Op != policy.OpCreate && c.Op != policy.OpWrite {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(c.Opened), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY
}

// addPending follows a file that a change has just opened, made or altered.
func (j *Journal) addPending(found state, r *record, c *gate.Change, w watch) {
	if j.storage == nil || r.kind == kindAlter && r.stamp == 0 && j.pending[found.inode] == nil {
		j.closes.remove(w.closes)
		return
	}
	now := time.Now()
	if old := j.pending[found.inode]; old != nil && r.kind == kindMake { // it was deleted from outside, and its number is reused
		j.removePending(found.inode, state{}, noWriters)
	}
	file := j.pending[found.inode]
	if file == nil {
		file = &pendingFile{regular: found.isRegular(), made: r.kind == kindMake, closes: w.closes, heldOutside: w.heldOutside, since: now}
		if j.pending[found.inode] = file; w.isNew && (file.made || found.inode == stateOf(&c.At.Stat).inode) {
			file.handle, j.watcher.files[w.handle] = w.handle, found.inode
		}
	}
	if file.path != r.path {
		file.other, file.path = file.path, r.path
	}
	if file.interval == nil || !file.covers(r.step) {
		j.joinInterval(found, file, j.intervalFor(r))
	}
	if r.kind == kindMake {
		file.madeAt, j.justMade[r.path] = r.path, found.inode
	}
	file.touched = now
	file.hasWrite = file.hasWrite || r.kind != kindAlter
	file.hasAlter = file.hasAlter || r.kind != kindWrite
	if !mayLeaveUnchanged(r, file) {
		file.interval.markWritten()
	}
	file.interval.add(r)
	file.countOpen(c)
	if file.handle == "" && file.regular {
		j.noteUnwatched(found.inode, file)
	}
	if file.handle != "" && file.opens > 0 && !file.uncounted {
		file.due = time.Time{} // its close is reported, and a look would break a lease that the run takes
	} else {
		j.pollSoon(file)
	}
}

// concludeIfReplaced ends a new file in whose place an outsider has put another. No record has its inode number
// before its result, so the records of the other would be taken for its own.
func (j *Journal) concludeIfReplaced(path string, found inode) {
	if id, known := j.justMade[path]; known && id != found && j.pending[id].path == path {
		j.recordResult(id, j.pending[id], true)
	}
}

// countOpen notes the descriptor that a change gives the run, if any.
func (f *pendingFile) countOpen(c *gate.Change) {
	if c.Op != policy.OpCreate && c.Op != policy.OpWrite {
		return
	}
	f.opens++
	f.uncounted = f.uncounted || f.opens > 1 || c.Flags&unix.O_ACCMODE == unix.O_RDONLY
	f.mayMap = f.mayMap || c.Flags&unix.O_ACCMODE == unix.O_RDWR
	if f.closes != nil && opensToWrite(c) {
		f.closes.runOpens++
	}
}

// mayLeaveUnchanged reports whether a change is only a way for the run to write, which it may never use.
func mayLeaveUnchanged(r *record, file *pendingFile) bool {
	if file.isSharedMemory() || r.kind == kindMake && file.interval.database != nil {
		return true
	}
	return r.kind == kindWrite && !r.has(flagTruncates)
}

// noteAlive lets undo take a file's writes up to now for the run's, should the run get no end time.
func (j *Journal) noteAlive() {
	if now := time.Now(); now.Sub(j.lastAlive) >= maxPollInterval {
		j.lastAlive = now
		_ = j.storage.note(record{kind: kindAlive}) // without it, undo is only more cautious
	}
}

func (j *Journal) removePending(id inode, left state, open writers) {
	file := j.pending[id]
	j.leaveInterval(id, file, left, open)
	if j.closes.remove(file.closes); file.held != nil {
		file.held.Close()
	}
	if j.justMade[file.madeAt] == id {
		delete(j.justMade, file.madeAt)
	}
	if delete(j.pending, id); file.handle != "" {
		delete(j.watcher.files, file.handle)
	}
}
