package held

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

const (
	maxWriters = 256

	pollFirst = 500 * time.Microsecond
	pollLast  = 20 * time.Millisecond
)

// writer is a file that the run has open for writing.
type writer struct {
	*tracked
	file   *os.File
	staged bool // file is a staging file in memory, not the tracked file itself

	// awaitGate, if set, waits until the gate has closed its own descriptor for the staging file.
	awaitGate func()
}

func (c call) open(t *tracked) error {
	switch {
	case len(c.writers) >= maxWriters:
		return unix.EMFILE
	case c.Op == policy.OpCreate && c.Mode&^uint32(c.Umask)&0o400 == 0:
		return policy.HeldUnreadable(t.Path)
	case t.kind == project && c.At.Exists && c.At.Stat.Nlink > 1 && t.Left != nil && !c.isBeingWritten(t):
		// Its other names would keep the change, so the run gets a copy. The gate starts the call again, as the
		// handlers before this one have looked at the old file.
		return cmp.Or(c.replace(t.Path, t.Left), error(gate.StaleError{}))
	}
	wasOpen := t.Open
	if t.Open = t.Open || t.kind == project || c.Op == policy.OpCreate; t.Open {
		if err := c.save(t); err != nil {
			t.Open = wasOpen
			return err
		}
	}
	start := c.openStaged
	if t.kind == project {
		start = c.openInPlace
	}
	err := start(t)
	if err != nil {
		t.Open = wasOpen
		_ = c.save(t)
	}
	return err
}

// openInPlace gives the run the file itself, and watches for its last descriptor to close.
func (c call) openInPlace(t *tracked) error {
	watched := c.isBeingWritten(t)
	if err := c.next(c.Change); err != nil || watched {
		return err
	}
	file, err := reopen(c.Opened, unix.O_RDONLY)
	if err != nil {
		return err
	}
	t.Open = true
	c.writers[&writer{tracked: t, file: os.NewFile(uintptr(file), t.Path)}] = true
	if !c.polling {
		c.polling = true
		go c.poll()
	}
	return nil
}

// openStaged gives the run a staging file in memory. The real file only ever gets content that has been judged whole.
func (c call) openStaged(t *tracked) error {
	start, flags := t.view().data(), c.Flags
	c.Flags, c.Staged = c.Flags&^unix.O_TRUNC, true
	err := c.next(c.Change) // for the permission check and the undo journal; it makes a missing file, empty
	if c.Flags = flags; err != nil {
		return err
	}
	unix.Close(c.Opened)
	c.Opened = -1
	// Git reads this file back at once, and only one content is allowed for it.
	if t.kind == commonDir && c.Op == policy.OpCreate && isWorktreeData(filepath.Dir(t.Path)) {
		if err := c.write(t.Path, &content{Data: []byte(usualCommonDir + "\n"), Mode: os.FileMode(c.Mode &^ uint32(c.Umask)).Perm()}); err != nil {
			return err
		}
	}
	if t.Left, err = read(t.Path); err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("held", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	w := &writer{tracked: t, file: os.NewFile(uintptr(fd), t.Path), staged: true}
	if _, err = w.file.Write(start); err == nil {
		err = w.file.Chmod(cmp.Or(t.view(), &content{}).Mode | 0o600)
	}
	if err == nil {
		c.Opened, err = reopen(fd, flags&(unix.O_ACCMODE|unix.O_APPEND|unix.O_TRUNC))
	}
	if err == nil {
		// The lock belongs to the run's descriptor, and so ends when the last copy of that is closed.
		err = unix.Flock(c.Opened, unix.LOCK_EX)
	}
	if err != nil {
		w.file.Close()
		return err
	}
	waiter, err := reopen(fd, unix.O_RDONLY)
	if err != nil {
		w.file.Close()
		return err
	}
	var stat unix.Stat_t
	if handed := c.Opened; c.Op == policy.OpCreate && unix.Fstat(fd, &stat) == nil { // for other opens, the gate closes it first
		w.awaitGate = sync.OnceFunc(func() { gate.AwaitHandover(handed, linux.InodeOf(&stat)) })
	}
	c.writers[w] = true
	c.staging.Add(1)
	go c.await(w, waiter)
	return nil
}

// chmodStaged lets a chmod by name reach a staging file that is still open.
func (c call) chmodStaged(t *tracked) {
	for w := range c.writers {
		if w.tracked == t && w.staged {
			_ = w.file.Chmod(os.FileMode(c.Mode).Perm())
		}
	}
}

func reopen(fd, flags int) (int, error) {
	return unix.Open(linux.FdPath(fd), flags|unix.O_CLOEXEC, 0)
}

func (tr *Tracker) await(w *writer, waiter int) {
	defer unix.Close(waiter)
	defer tr.staging.Add(-1)
	for errors.Is(unix.Flock(waiter, unix.LOCK_SH), unix.EINTR) {
		continue
	}
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.finish(w)
}

// BeforeExec makes sure that a program finds the files that were closed before it started, and the
// user's latest changes to the covered ones.
func (tr *Tracker) BeforeExec() {
	if tr.staging.Load() > 0 || tr.hasCovers.Load() {
		tr.mutex.Lock()
		defer tr.mutex.Unlock()
		tr.finishStaged()
		tr.followHost()
	}
}

// finishStaged makes sure that a change is applied only after the staging files that were closed before it.
func (tr *Tracker) finishStaged() {
	for w := range tr.writers {
		if w.staged && w.isClosed() {
			tr.finish(w)
		}
	}
}

// isClosed uses a lease for the real file, since a run could lift a lock early and write on.
// On a file system without leases, the wait ends with the run.
func (w *writer) isClosed() bool {
	if w.awaitGate != nil {
		w.awaitGate()
	}
	if w.staged {
		return unix.Flock(int(w.file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
	}
	return !linux.HasWriters(int(w.file.Fd()))
}

// poll runs while a file is open in place. It touches the marker, whose time then shows when a crash happened.
func (tr *Tracker) poll() {
	for wait, waiting := pollFirst, true; waiting; wait = min(2*wait, pollLast) {
		time.Sleep(wait)
		tr.mutex.Lock()
		waiting = false
		for w := range tr.writers {
			if !w.staged && w.isClosed() {
				tr.finish(w)
			} else if !w.staged {
				waiting = true
			}
		}
		if tr.polling = waiting; waiting {
			_ = os.Chtimes(markerOf(tr.places.State, tr.config.Run.ID), time.Time{}, time.Now())
		}
		tr.mutex.Unlock()
	}
}

// isBeingWritten reports whether the run still has the very file at t's path open.
func (tr *Tracker) isBeingWritten(t *tracked) bool {
	for w := range tr.writers {
		if w.tracked != t || w.staged {
			continue
		}
		open, _ := w.file.Stat()
		if named, _ := os.Lstat(t.Path); os.SameFile(open, named) && !w.isClosed() {
			return true
		}
		tr.finish(w)
	}
	return false
}

func (tr *Tracker) dropWriters(t *tracked) {
	for w := range tr.writers {
		if w.tracked == t {
			delete(tr.writers, w)
			w.file.Close()
		}
	}
}

// finish judges what the run wrote.
func (tr *Tracker) finish(w *writer) {
	if !tr.writers[w] {
		return
	}
	delete(tr.writers, w)
	defer w.file.Close()
	defer tr.updateCovers()
	wanted, err := readOpen(w.file)
	if err == nil && w.staged {
		err = tr.install(w.tracked, wanted)
	} else if err == nil {
		w.Open = false
		_, err = tr.decide(w.tracked, wanted)
	}
	if refused, ok := errors.AsType[*policy.Refusal](err); ok {
		tr.config.Held(w.Path, refused.Error()) // the run's close has long succeeded
	} else if err != nil {
		tr.failure = err
	} else {
		tr.announce(w.tracked)
	}
}

func (tr *Tracker) install(t *tracked, wanted *content) error {
	if _, err := tr.track(t.Path, t.kind); err != nil {
		return err
	}
	t.Open = false
	if t.Left == nil { // deleted from outside
		return tr.save(t)
	}
	old := *t
	put, err := tr.decide(t, wanted)
	if err == nil && (!same(put, old.Left) || put.Mode != old.Left.Mode) {
		err = tr.write(t.Path, put)
	}
	if err != nil {
		tr.restore(t, old)
	}
	return err
}
