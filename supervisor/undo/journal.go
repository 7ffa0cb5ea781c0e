package undo

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// Actor is who makes a change.
type Actor struct {
	Pid     int
	Ppid    int
	Step    policy.Step
	Harness bool // the own process of an adapted harness, which outlives every step
}

// Config is what a Journal needs.
type Config struct {
	RunDir  string
	GitDirs []string
	Limits  policy.UndoLimits

	MountAt func(path string) (policy.Mount, bool)
	Exempt  func(path string) bool
	Actor   func(tid int) Actor
	Label   func(policy.Step) string
	Emit    policy.Sink
	// Tell reaches the model and the person at once.
	Tell func(text string)
	// Undone tells the model what the user has taken back.
	Undone func(text string)
	// ManyDeleted is called once for a step that deletes ManyFiles files that the run did not make.
	ManyDeleted func(policy.Step)

	// WatchWrites returns a fanotify group that reports file handles and pids. Whoever serves it keeps
	// ended open until the run's last process is dead, and then adds unrecorded to it; see endedName.
	WatchWrites func(ended, unrecorded *os.File) (group int, err error)
	// InRun reports whether a process, which may have just ended, is the run's or the supervisor.
	InRun func(pid int) bool
}

// Journal records one run. It touches no file before the first change.
type Journal struct {
	config Config

	mu      sync.Mutex // held from saving a file until the change is made
	storage *storage
	ended   *os.File // see Config.WatchWrites
	closed  bool
	own     inodeSet // the files that the run made
	steps   *simplelru.LRU[policy.Step, *stepState]
	counter counter
	space   space
	results resultQueue
	reports []func() // to be called once the locks are free

	saves     *simplelru.LRU[inode, lastSave] // forgetting one costs another copy, no more
	spares    map[inode]saved                 // large copies that no record needs, kept for the file's next open
	quickCopy int64                           // how much data can be copied in about a second

	watcher   *watcher // nil if writers cannot be told apart
	closes    closeCounter
	pending   map[inode]*pendingFile
	databases map[string]*interval // by the path of the main file
	looks     map[inode]*look      // those under way
	pollTimer *time.Timer          // runs while a pending file is to be looked at
	pollDue   time.Time
	lastAlive time.Time

	syncing      sync.Mutex // held while the disk is waited for; taken before mu
	syncTimer    *time.Timer
	syncedEnd    int64
	unsyncedWork bool // the journal has the only copy of some work, and that may not be on disk yet

	polling sync.Mutex // held while files are looked at; taken before summing

	summing   sync.Mutex // held while checksums are taken; taken before syncing
	summedEnd int64
	closing   atomic.Bool
}

// stepState is what the Journal remembers of a recent step.
type stepState struct {
	labelled    bool
	made        inodeSet
	rebuildable int64           // bytes saved of its temporary files and of build output
	rescueRoom  int64           // bytes that bringing back its removals would take
	toldOfDrop  map[string]bool // by the sort of file
}

// New makes a Journal.
func New(config Config) *Journal {
	const maxSteps, maxSaves = 64, 1 << 14
	return &Journal{
		config: config, own: inodeSet{}, counter: newCounter(config.MountAt), steps: newLRU[policy.Step, *stepState](maxSteps),
		saves: newLRU[inode, lastSave](maxSaves), spares: map[inode]saved{}, quickCopy: alwaysQuick,
		pending: map[inode]*pendingFile{}, looks: map[inode]*look{}, databases: map[string]*interval{},
	}
}

func newLRU[K comparable, V any](size int) *simplelru.LRU[K, V] {
	cache, _ := simplelru.NewLRU[K, V](size, nil) // fails only for a size below 1
	return cache
}

func (j *Journal) step(number policy.Step) *stepState {
	step, known := j.steps.Get(number)
	if !known {
		step = &stepState{made: inodeSet{}, toldOfDrop: map[string]bool{}}
		j.steps.Add(number, step)
	}
	return step
}

// Wrap is the gate's middleware. Only gate.Apply may come after it.
func (j *Journal) Wrap(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		mount, _ := j.config.MountAt(c.At.Path)
		history := mount.Kind == policy.MountHistory
		if mount.Kind == policy.MountWritable && freshensObject(c) {
			defer j.adoptOwn(&c.At)
			return next(c)
		} else if mount.Kind != policy.MountWritable && (!history || !needsRecord(c, history)) {
			return next(c)
		}
		actor := j.config.Actor(c.Tid)
		var err error
		if needsRecord(c, history) {
			r := record{step: actor.Step, pid: actor.Pid, path: c.At.Path, newPath: c.To.Path}
			if history {
				r.flags |= flagHistory
			}
			if actor.Harness {
				r.flags |= flagHarness
			}
			j.locked(func() { err = j.change(&r, c, next) })
		} else {
			err = next(c)
		}
		if err == nil && !history {
			j.announce(c, actor)
		}
		return err
	}
}

// locked runs work with mu held. What work has to report is reported afterwards, since a listener may call back.
func (j *Journal) locked(work func()) {
	j.mu.Lock()
	defer func() {
		reports := j.reports
		j.reports = nil
		j.mu.Unlock()
		for _, report := range reports {
			report()
		}
	}()
	work()
}

// inBackground runs work with the journal's file locked too. It does nothing if that is closed or cannot be locked.
func (j *Journal) inBackground(work func()) {
	j.locked(func() {
		if j.storage == nil || j.closed {
			return
		}
		if _, err := j.lock(); err == nil {
			defer j.storage.log.unlock()
			work()
		}
	})
}

// announce logs a change. One that alters no content or name is left out for a file that the run
// made, since the log has that file already.
func (j *Journal) announce(c *gate.Change, actor Actor) {
	if c.Op == policy.OpTouch || keepsMode(c) || !needsRecord(c, false) {
		j.mu.Lock()
		own := j.own.has(stateOf(&c.At.Stat).inode)
		if j.mu.Unlock(); own {
			return
		}
	}
	j.config.Emit(policy.Event{
		Time: time.Now(), Type: policy.EventChange, Pid: actor.Pid, Ppid: actor.Ppid, Step: actor.Step, Op: c.Op, Path: c.At.Path, To: c.To.Path,
	})
}

// keepsMode reports whether a change sets the mode that its file has. It may still set an ACL.
func keepsMode(c *gate.Change) bool {
	return c.Op == policy.OpChmod && c.Mode&^unix.S_IFMT == c.At.Stat.Mode&^unix.S_IFMT
}

func truncates(c *gate.Change) bool { return c.Op == policy.OpTruncate || c.Flags&unix.O_TRUNC != 0 }

// needsRecord leaves out the calls that change no file. Of a harness's history, only the names are recorded.
func needsRecord(c *gate.Change, history bool) bool {
	switch c.Op {
	case policy.OpWrite, policy.OpTruncate:
		return !history && c.At.Stat.Mode&unix.S_IFMT == unix.S_IFREG
	case policy.OpTouch, policy.OpChmod:
		return !history
	case policy.OpRename: // between two names of one file, it does nothing
		return !c.To.Exists || stateOf(&c.At.Stat).inode != stateOf(&c.To.Stat).inode
	default:
		return true
	}
}

// change records a change and makes it. If it cannot be recorded, it is refused or made without a record.
func (j *Journal) change(r *record, c *gate.Change, next gate.Handler) error {
	stale, failure := j.lock()
	if failure == nil {
		defer j.storage.log.unlock()
	}
	j.outdateLook(stateOf(&c.At.Stat).inode)
	j.outdateLook(stateOf(&c.To.Stat).inode)
	watch := j.watchBefore(c)
	// Look again after a write that the watch has not seen or has just reported, and in case package held
	// has replaced a file that is being renamed.
	err := j.describe(r, c, stale || watch.handle != "" || c.Op == policy.OpRename)
	if err == nil && failure == nil {
		err = j.commit(r, c, func() error { return next(c) })
		if unrecorded, ok := errors.AsType[unrecordedError](err); ok {
			failure = unrecorded.error
		}
	} else if err != nil {
		failure = nil
	}
	switch {
	case failure == nil:
	case errors.Is(failure, unix.EWOULDBLOCK): // someone has a lease on the file, and the gate will try again
		err = unix.EWOULDBLOCK
	case j.mustRecord(r, failure):
		err = refusal(c.Op, r, failure)
	default:
		j.tellUnsaved(r, failure)
		err = next(c)
	}
	switch {
	case err == nil:
		j.remember(r, c, watch)
	case watch.isNew:
		j.watcher.remove(c.At.Dir, c.At.Name)
	default:
		j.closes.remove(watch.closes)
	}
	j.endIdleDatabase(r.path)
	return err
}

// lock opens the journal if need be. It reports whether `ack-run undo` has been at the files.
func (j *Journal) lock() (stale bool, err error) {
	if j.storage == nil {
		if j.storage, err = createStorage(j.config.RunDir); err != nil {
			return false, err
		}
		j.storage.log.isSupervisors = true
		if err := j.startWatching(); err != nil {
			j.reportLoss(0, "undo will leave any file that this run and another process have open at once, as it cannot tell who writes: "+policy.Printable(err.Error()), true)
		}
	}
	known := j.storage.log.end
	if stale, err = j.storage.lock(); stale && err == nil {
		j.reportUndos(known)
		j.forgetSaves()
	}
	j.syncSoon()
	return stale, err
}

// describe fills in what a change is and what it finds. When the gate's own look is stale, it looks again.
func (j *Journal) describe(r *record, c *gate.Change, stale bool) (err error) {
	if r.at, err = j.stateAt(&c.At, stale); err != nil {
		return err
	}
	switch c.Op {
	case policy.OpCreate, policy.OpWrite, policy.OpTruncate:
		if r.kind = kindWrite; !r.at.exists() {
			r.kind, r.at = kindMake, state{mode: unix.S_IFREG}
		}
	case policy.OpMkdir:
		r.kind, r.at = kindMake, state{mode: unix.S_IFDIR}
	case policy.OpSymlink:
		r.kind, r.at = kindMake, state{mode: unix.S_IFLNK}
	case policy.OpMknod:
		if r.kind, r.at = kindMake, (state{mode: c.Mode & unix.S_IFMT}); !r.at.exists() {
			r.at.mode = unix.S_IFREG
		}
	case policy.OpDelete:
		r.kind = kindRemove
	case policy.OpLink:
		r.kind = kindLink
	case policy.OpRename:
		if r.kind = kindMove; c.Flags&unix.RENAME_EXCHANGE != 0 {
			r.kind = kindSwap
		}
		r.over, err = j.stateAt(&c.To, stale)
	default:
		r.kind = kindAlter
	}
	j.classify(r)
	return err
}

func (j *Journal) placeOf(entry *gate.Entry) place {
	at := place{dir: entry.Dir, name: entry.Name, path: entry.Path}
	if j.storage != nil {
		at.host = j.storage.host
	}
	return at
}

func (j *Journal) stateAt(entry *gate.Entry, stale bool) (state, error) {
	switch {
	case stale:
		return j.placeOf(entry).look()
	case entry.Exists:
		return j.placeOf(entry).describe(&entry.Stat)
	}
	return state{}, nil
}

// commit saves what must be saved, records the change and makes it.
func (j *Journal) commit(r *record, c *gate.Change, change func() error) error {
	victim := j.placeOf(&c.At)
	if r.kind == kindMove {
		victim = j.placeOf(&c.To)
	}
	if err := j.saveDatabase(r, victim); err != nil {
		return err
	}
	needsSave := j.needsSave(r, c.Op == policy.OpTruncate || c.Flags&unix.O_APPEND == 0)
	if r.kind == kindWrite && truncates(c) {
		r.flags |= flagTruncates
	} else if !needsSave && j.isRecorded(r, c) {
		return change()
	}
	j.label(r.step)
	j.holdIfShared(r, victim)
	attempt := func() error {
		if err := j.reserveForRescue(r); err != nil {
			return err
		} else if err := j.save(r, victim, needsSave); err != nil {
			return err
		}
		return j.storage.commit(r, change)
	}
	err := attempt()
	if isFull(err) && j.makeRoom(r) {
		err = attempt()
	}
	if err == nil {
		j.account(r)
	}
	return err
}

// isRecorded reports whether the step's records cover a change already. They do if it has one of the
// same sort for the file and no result yet, or made the folder whose time or attributes it sets.
func (j *Journal) isRecorded(r *record, c *gate.Change) bool {
	if (c.Op == policy.OpTouch || keepsMode(c)) && r.at.isDir() && j.step(r.step).made.has(r.at.inode) {
		return true
	}
	file := j.pending[r.at.inode]
	return file != nil && file.covers(r.step) && (r.kind == kindAlter && file.hasAlter || r.kind == kindWrite && file.hasWrite)
}

// label names a step before its first record. A step without a name is still undone.
func (j *Journal) label(number policy.Step) {
	const maxLabel = 1000
	if step := j.step(number); !step.labelled {
		text := j.config.Label(number)
		step.labelled = j.storage.note(record{kind: kindLabel, step: number, path: text[:min(len(text), maxLabel)]}) == nil
	}
}

// remember notes a change that was made, for the changes to come.
func (j *Journal) remember(r *record, c *gate.Change, watch watch) {
	if r.has(flagHistory) {
		return
	}
	own := j.own.has(r.at.inode)
	j.noteDatabaseChange(r)
	switch r.kind {
	case kindMake:
		j.rememberMade(r, c)
	case kindWrite:
		j.noteSave(r)
		j.addPending(r.at, r, c, watch)
		if file := j.pending[r.at.inode]; c.Staged && file != nil {
			file.interval.markWritten() // or its copy would be gone by the time that it is replaced
		}
		if r.has(flagTruncates) && j.watcher != nil {
			// After a kill, an unread event of the supervisor's own would look like an outside write.
			j.readEvents()
			_ = j.storage.note(record{kind: kindAlive}) // so that the truncation is not the last record
		}
	case kindAlter:
		if last, known := j.saves.Peek(r.at.inode); known && j.pending[r.at.inode] == nil && last.mtime != r.at.mtime {
			j.saves.Remove(r.at.inode) // the result must not hide a change from outside
		}
		j.addPending(r.at, r, c, watch)
	case kindLink:
		if last, known := j.saves.Peek(r.at.inode); known && own && last.step == r.step && !last.copied {
			last.linked = true
			j.saves.Add(r.at.inode, last)
		}
	default:
		j.forgetName(r)
		j.followRename(r)
	}
	j.counter.count(r, j.config.GitDirs, own)
	if step := r.step; j.counter.alarm {
		j.counter.alarm = false
		j.reports = append(j.reports, func() { j.config.ManyDeleted(step) })
	}
}

func (j *Journal) rememberMade(r *record, c *gate.Change) {
	var watch watch
	at := j.placeOf(&c.At)
	if c.Op == policy.OpCreate { // its descriptor saves looking the name up again
		at.dir, at.name = c.Opened, ""
		watch.handle, _ = j.watcher.mark(at.dir, at.name)
	}
	if watch.isNew = watch.handle != ""; !watch.isNew && r.at.isRegular() {
		watch = j.watchFile(&c.At)
	}
	made, err := at.look()
	if err != nil || !made.exists() {
		return
	}
	j.own.add(made.inode)
	j.step(r.step).made.add(made.inode)
	j.saves.Add(made.inode, lastSave{step: r.step, pid: r.pid})
	j.addPending(made, r, c, watch)
	// Only a file that was made without a name (O_TMPFILE) has content before the run gets its descriptor.
	if file := j.pending[made.inode]; file != nil && made.isRegular() && made.size > 0 && opensToWrite(c) {
		j.noteOutsideWrite(made.inode, file)
	}
}

// forgetName notes that a file has lost a name, and with its last one its inode number.
func (j *Journal) forgetName(r *record) {
	gone := r.victim()
	if !gone.exists() {
		return
	}
	if file := j.pending[gone.inode]; file != nil {
		j.loseName(file, r)
	}
	if !gone.isShared() {
		j.own.remove(gone.inode)
		j.step(r.step).made.remove(gone.inode)
		j.dropSpare(gone.inode)
	}
	j.saves.Remove(gone.inode)
}

// Close notes how the run left its files. The run's processes must be dead.
func (j *Journal) Close() error {
	j.closing.Store(true)
	j.polling.Lock()
	defer j.polling.Unlock()
	j.summing.Lock()
	defer j.summing.Unlock()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.storage == nil || j.closed {
		j.closed = true
		return nil
	}
	_, err := j.lock()
	j.closed = true
	if err == nil {
		j.readEvents()
		for id, file := range j.pending {
			j.recordResult(id, file, true)
		}
		j.dropSpares()
		j.space.releaseReserve()
		j.storage.takeSums(j.summedEnd, j.storage.log.end, exitBudget(), j.storage.noteAll)
		_ = j.storage.note(record{kind: kindAlive}) // later than the last removal; see wasTouched
		_ = j.storage.log.writeBacklog()            // without those records, undo leaves their files as they are
		err = j.storage.log.writeHeader(true)
	}
	if j.unsyncedWork {
		defer j.storage.takeSync()()
	}
	return errors.Join(err, j.release())
}

// release frees what the Journal holds open.
func (j *Journal) release() error {
	j.outdateLooks()
	j.watcher.stop()
	j.closes.stop()
	j.results.close()
	j.space.releaseReserve()
	if j.ended != nil {
		j.ended.Close()
	}
	return j.storage.close()
}
