package undo

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// storage is a run's journal on disk: its records and its saved files.
type storage struct {
	*host
	log    *logFile
	store  store
	device uint64 // of the folder

	unsynced []string // the names of the copies that are not known to be on disk yet

	unfinished unfinishedUndo
	damaged    bool // a record says so
	hasUndo    bool
}

func createStorage(runDir string) (*storage, error) {
	folder := filepath.Join(runDir, folderName)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if err := createLog(folder); err != nil {
		return nil, err
	}
	return openStorage(runDir)
}

func openStorage(runDir string) (*storage, error) {
	folder := filepath.Join(runDir, folderName)
	dir, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: folder, Err: err}
	}
	log, err := openLog(folder)
	if err != nil {
		unix.Close(dir)
		return nil, err
	}
	h := &host{folder: folder}
	found, _ := stateOfFd(dir) // cannot fail on an open descriptor
	return &storage{host: h, log: log, store: store{h, dir}, device: found.dev}, nil
}

func (s *storage) close() error {
	unix.Close(s.store.dir)
	return s.log.file.Close()
}

// lock takes the journal, and reports whether another process has used it since this one had it.
func (s *storage) lock() (foreign bool, err error) {
	if foreign, err = s.log.lock(); err == nil && foreign {
		err = s.catchUp()
	}
	if err != nil {
		s.log.unlock()
	}
	return foreign, err
}

// catchUp finds the end of the intact records. It clears up after a writer that was killed, and records any
// damage.
func (s *storage) catchUp() error {
	s.revokeGrants()
	_ = unix.Unlinkat(s.store.dir, leavingName, 0) // only a kill leaves it
	var (
		log   = s.log
		last  record
		start int64
	)
	end, err := readRecords(io.NewSectionReader(log.file, log.end, 1<<62), log.end, func(r *record, offset int64) bool {
		last, start = *r, offset
		s.unfinished.follow(r)
		s.damaged, s.hasUndo = s.damaged || r.kind == kindDamage, s.hasUndo || r.step < 0
		return true
	})
	if err != nil && !errors.Is(err, errBadRecord) {
		return err
	}
	log.latest, log.end = max(log.latest, last.stamp), end
	head, sound := log.readHeader()
	if damage := describeDamage(head, sound, end, err != nil); damage != "" {
		return s.recordDamage(damage)
	}
	mayBeHalfDone := start >= max(head.Length, log.start)
	if mayBeHalfDone && s.neverHappened(&last) {
		defer s.store.discard(&last) // last, so that a crash leaves no record without its files
		end, mayBeHalfDone = start, false
	}
	info, err := log.file.Stat()
	if err == nil && info.Size() != end {
		err = log.cut(end)
	}
	if err == nil && mayBeHalfDone {
		s.completeRestore(&last)
	}
	return err
}

// neverHappened reports whether the host still looks as it did before a change of names, or a restorer's write.
func (s *storage) neverHappened(r *record) bool {
	holds := func(path string, before state) bool {
		found, err := s.lookAt(path)
		return err == nil && found.inode == before.inode && found.same(before)
	}
	switch r.kind {
	case kindMake:
		return holds(r.path, state{})
	case kindRemove:
		return holds(r.path, r.at)
	case kindWrite:
		want, _ := r.goal()
		return want.exists() && holds(r.path, r.at)
	case kindMove, kindSwap, kindLink:
		return holds(r.path, r.at) && holds(r.newPath, r.over)
	default:
		return false
	}
}

// note appends a record that stands for no change.
func (s *storage) note(r record) error {
	r.stamp = s.log.next()
	return s.log.append(&r)
}

// noteInTime is note for a record that must not be missing between others. On a full disk it waits in
// memory, and no other record is written before it. Meanwhile the header says that the journal is behind.
func (s *storage) noteInTime(r record) {
	s.queue(&r)
	s.writeQueued()
}

// queue is the first half of noteInTime, so that several records can share the second.
func (s *storage) queue(r *record) {
	if r.stamp = s.log.next(); s.log.takes(r) {
		s.log.buffer = r.encode(s.log.buffer, s.log.format)
		s.log.backlog = append(s.log.backlog, s.log.buffer...)
	}
}

func (s *storage) writeQueued() {
	if s.log.writeBacklog() != nil && !s.log.behind {
		s.log.behind = true
		_ = s.log.writeHeader(false) // it needs no room, except on a copy-on-write file system
	}
}

// save stamps a record, puts the file that its change would destroy in the store, and adds the
// attributes that the store does not keep.
func (s *storage) save(r *record, victim place, limit copyLimit) (err error) {
	r.stamp = s.log.next()
	switch {
	case !r.victim().isRegular():
	case r.keepsName():
		err = s.store.copy(r, victim, limit.overwritten)
	default:
		err = s.store.keepRemoved(r, victim, limit)
	}
	if err == nil && (!r.has(flagLinked) || r.has(flagCopied)) {
		if err = r.addAttributes(victim); err != nil {
			s.store.discard(r)
		}
	}
	if r.has(flagCopied) && !r.has(flagOutput|flagScratch) {
		s.unsynced = append(s.unsynced, saved{stamp: r.stamp, how: flagCopied}.name())
	}
	return err
}

// addAttributes reads the attributes of what a change alters or destroys.
func (r *record) addAttributes(at place) (err error) {
	switch {
	case r.kind == kindAlter, r.kind != kindMove && r.victim().exists():
		r.at.attrs, err = at.readAttributes()
	case r.victim().exists():
		r.over.attrs, err = at.readAttributes()
	}
	return err
}

// unrecordedError means that a change was not tried, because its record could not be written.
type unrecordedError struct{ error }

func (e unrecordedError) Unwrap() error { return e.error }

// commit records a stamped change and then makes it. A change that fails must have done nothing,
// and leaves no trace.
func (s *storage) commit(r *record, change func() error) error {
	if err := s.log.append(r); err != nil {
		s.store.discard(r)
		return unrecordedError{err}
	}
	start := s.log.end - int64(len(s.log.buffer))
	err := change()
	if killPoint(); err != nil {
		if failed := s.log.cut(start); failed != nil {
			return errors.Join(err, failed)
		}
		s.store.discard(r) // last, so that a crash leaves no record without its files
	}
	return err
}
