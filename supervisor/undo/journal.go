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
	IsGit   func(tid int) bool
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
	justMade  map[string]inode     // the pending files that the run made, by their first paths
	databases map[string]*interval // by the path of the main file
	looks     looks
	pollTimer *time.Timer // runs while a pending file is to be looked at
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
		pending: map[inode]*pendingFile{}, justMade: map[string]inode{}, databases: map[string]*interval{},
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
	case c.LostRace(failure) && j.storage != nil && j.storage.store.exists():
		err = gate.StaleError{}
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
