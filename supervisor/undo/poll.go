package undo

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// A pending file is looked at when it is due, until a look finds that the run has finished with it. That takes about as
// long as making the file did. So a file that the run has closed is looked at without the Journal's lock, while the
// gate goes on with others.
const (
	minPollInterval = 10 * time.Millisecond
	maxPollInterval = time.Second
	quietTime       = 5 * time.Second // without a change, after which a file whose writers are unknown counts as closed
	lookBatch       = 24              // files that are open at once
)

// look is one attempt to find how the run has left a file.
type look struct {
	id     inode
	file   *pendingFile
	path   string // with handle and closed, as it was before the look
	handle fileHandle
	closed bool

	mu       sync.Mutex // held while the look has a lease on the file, or removes its watch
	outdated bool       // the run has changed the file since the look began

	fd     int // -1 unless the file could be opened
	left   state
	open   writers
	reused bool       // another file has taken its name and its inode number
	result *resultJob // once there is a record
}

// looks holds those that are under way. The map never changes.
type looks struct {
	atomic.Pointer[map[inode]*look]
}

func (l *looks) get() map[inode]*look {
	if current := l.Load(); current != nil {
		return *current
	}
	return nil
}

func newLook(id inode, file *pendingFile) *look {
	return &look{id: id, file: file, path: file.path, handle: file.handle, closed: file.isClosed(), fd: -1}
}

func (l *look) unlessOutdated(work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.outdated {
		work()
	}
}

// outdateLook is for a file that is about to change.
func (j *Journal) outdateLook(id inode) {
	if l := j.looks.get()[id]; l != nil {
		l.unlessOutdated(func() { l.outdated = true })
	}
}

func (j *Journal) outdateLooks() {
	for id := range j.looks.get() {
		j.outdateLook(id)
	}
}

// inspect opens a regular file for reading, and finds its state and its writers.
func (l *look) inspect() {
	if l.fd, _ = l.file.reopen(l.path); l.fd < 0 {
		return
	}
	l.open = writersOf(l.fd)
	left, err := stateOfFd(l.fd) // after the last write
	linux.EndLease(l.fd)
	if l.handle != "" {
		handle, err := handleOf(l.fd, "")
		l.reused = err == nil && handle != l.handle // a handle has the inode's generation too
	}
	if err == nil && left.inode == l.id && !l.reused {
		l.left = left
		return
	}
	l.close()
	l.open = noWriters
}

func (l *look) close() {
	if l.fd >= 0 {
		unix.Close(l.fd)
		l.fd = -1
	}
}

func (j *Journal) pollSoon(file *pendingFile) {
	file.due = time.Now().Add(minPollInterval)
	j.wakeAt(file.due)
}

func (j *Journal) wakeAt(due time.Time) {
	switch {
	case j.pollTimer == nil:
		j.pollTimer = time.AfterFunc(time.Until(due), j.poll)
	case j.pollDue.IsZero() || due.Before(j.pollDue):
		j.pollTimer.Reset(time.Until(due))
	default:
		return
	}
	j.pollDue = due
}

// poll looks at the files that are due.
func (j *Journal) poll() {
	j.polling.Lock()
	defer j.polling.Unlock()
	j.inBackground(j.beginLooks)
	for batch := range slices.Chunk(slices.Collect(maps.Values(j.looks.get())), lookBatch) {
		held := false
		j.inBackground(func() { // the journal's file stays locked, as a lease would be in the way of `ack-run undo`
			_, _ = j.storage.log.lock() // a nested call cannot fail
			held = true
		})
		if !held {
			break
		}
		for _, l := range batch {
			l.unlessOutdated(l.inspect)
		}
		j.inBackground(func() {
			j.storage.log.unlock()
			j.concludeLooks(batch)
		})
		for _, l := range batch {
			j.endLook(l)
		}
	}
	j.looks.Store(nil)
}

// beginLooks picks the files that are due and that the run has closed. It deals with the other due files itself.
func (j *Journal) beginLooks() {
	closed := map[inode]*look{}
	j.readEvents()
	j.pollDue = time.Time{}
	soon, crowded := time.Now().Add(minPollInterval), len(j.pending) > maxPending
	for id, file := range j.pending {
		switch {
		case file.due.IsZero():
		case file.due.After(soon):
			j.wakeAt(file.due)
		case file.isClosed() && file.path != "" && file.interval.database == nil && !crowded:
			closed[id] = newLook(id, file)
		default:
			j.pollAtOnce(id, file)
		}
	}
	j.looks.Store(&closed)
}

func (j *Journal) pollAtOnce(id inode, file *pendingFile) {
	if j.recordResult(id, file, false) {
		return
	}
	wait := minPollInterval
	if !file.isClosed() || isClosedOff(file.path) {
		wait = min(max(time.Since(file.since)/4, minPollInterval), maxPollInterval)
	}
	if file.due = time.Now().Add(wait); file.handle == "" {
		j.noteAlive()
	}
	j.wakeAt(file.due)
}

// concludeLooks records the results of files that were inspected without the lock, in one write.
func (j *Journal) concludeLooks(batch []*look) {
	j.readEvents() // those of every write that the looks have seen
	var unopened []*look
	for _, l := range batch {
		switch file := l.file; {
		case j.pending[l.id] != file, file.due.IsZero():
		case l.outdated, file.path != l.path, !file.isClosed():
			j.pollSoon(file)
		case l.fd < 0, file.stale:
			unopened = append(unopened, l)
		case !j.conclude(l, true):
			j.pollSoon(file)
		}
	}
	j.storage.writeQueued()
	for _, l := range unopened {
		j.pollAtOnce(l.id, l.file)
	}
}

// recordResult records how the run left a file, and reports false if it has not left it yet.
func (j *Journal) recordResult(id inode, file *pendingFile, final bool) bool {
	canWait := !final && len(j.pending) <= maxPending
	l := newLook(id, file)
	defer j.endLook(l)
	switch l.inspect(); {
	case l.fd >= 0:
	case file.path == "" && canWait && !l.closed:
		return false
	case file.path == "":
		l.left, _ = stateOfFd(int(file.held.Fd())) // cannot fail on an open descriptor
	case canWait && isClosedOff(file.path):
		return false
	default:
		l.left = j.lookByPath(l)
	}
	j.readEvents() // those of every write that the look has seen
	defer j.storage.writeQueued()
	return j.conclude(l, canWait)
}

// lookByPath is for what is no regular file, or could not be opened. It finds nothing if that was replaced or removed from outside.
func (j *Journal) lookByPath(l *look) state {
	left, err := j.storage.lookAt(l.path)
	if err != nil || left.inode != l.id {
		return state{inode: l.id}
	} else if l.reused || left.target != l.file.start.target {
		j.noteOutsideWrite(l.id, l.file) // since records know a file by its number
		return state{inode: l.id}
	}
	return left
}

// conclude queues the record of what a look has found, unless the file is busy and can wait.
func (j *Journal) conclude(l *look, canWait bool) bool {
	file, left := l.file, l.left
	busy := l.fd >= 0 && file.isBusy(left, l.open, l.closed)
	if file.lastSeen = left; busy && canWait {
		return false
	}
	if !l.closed && !j.closed && (busy || !left.exists()) { // the run can still write to it
		file.interval.markWritten()
	}
	if last, known := j.saves.Peek(l.id); known {
		last.mtime, last.size = left.mtime, left.size
		j.saves.Add(l.id, last)
	}
	result := record{kind: kindResult, step: file.interval.step, path: file.path, at: left}
	if file.hasAlter && !file.made && left.exists() && file.path != "" {
		result.at.attrs = j.storage.attributesAt(file.path)
	}
	j.removePending(l.id, left, l.open)
	j.storage.queue(&result)
	l.result = &resultJob{stamp: result.stamp, step: result.step, path: result.path, left: result.at, created: file.made && !file.replaces}
	return true
}

// endLook needs no lock. It must follow the writing of the result, so that a kill leaves a file with that or with
// its events.
func (j *Journal) endLook(l *look) {
	if l.result != nil && l.fd >= 0 && l.file.handle != "" {
		l.unlessOutdated(func() { j.watcher.remove(l.fd, "") })
	}
	if l.result == nil || !l.file.hasNewContent() {
		l.close()
		return
	}
	l.result.fd = l.fd // which still finds the file after a rename
	j.keepResult(l.result)
}

// reopen opens a pending regular file for reading, by its path if it has one. On failure it returns -1.
func (f *pendingFile) reopen(path string) (fd int, err error) {
	switch {
	case !f.regular:
		return -1, unix.EINVAL
	case path == "":
		return unix.Open(linux.FdPath(int(f.held.Fd())), unix.O_RDONLY|plainOpen, 0)
	}
	return openReadable(path)
}

// isBusy reports whether a file's result must wait. closed says that the run had closed it before the look.
func (f *pendingFile) isBusy(left state, open writers, closed bool) bool {
	if closed { // an outside write that is under way shows in the file's time before its event comes
		// The kernel also counts the run's descriptor for a moment after reporting its close.
		mayBeClosing := open == someWriters && f.interval.database == nil && time.Since(f.closed) < maxPollInterval
		return open != noWriters && !f.outsideWrote && (left != f.lastSeen || mayBeClosing)
	}
	recent := min(time.Since(f.touched), time.Since(time.Unix(0, left.mtime)).Abs()) < quietTime
	return open == someWriters || open == unknownWriters && recent
}

// isClosedOff reports whether a folder's mode bars the way to a path. A look would lift that for a
// moment, which the run could notice, and would tell nothing of writers.
func isClosedOff(hostPath string) bool {
	var stat unix.Stat_t
	return errors.Is(unix.Lstat(hostPath, &stat), unix.EACCES)
}
