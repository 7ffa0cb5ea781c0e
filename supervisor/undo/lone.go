package undo

import (
	"hash/maphash"
	"path"
	"strings"
	"sync/atomic"
)

// A lone deletion is the removal of a file that no other record bears on. A sweep or an `rm -rf` consists of little
// else. Such records can stay out of the model, which takes about 2 KB a file, and be planned a batch at a time
// once their folders are back.

// loneBatch is a variable so that tests can have several batches.
var loneBatch = 512

// loneDeletions tells them from other records. A collision of two hashes only makes a record count as another.
type loneDeletions struct {
	seed   maphash.Seed
	paths  map[uint64]pathUse
	shared map[inode]bool

	folder  string // the last that was looked at
	isQuiet bool   // nothing was put at or above that
}

type pathUse uint8

const (
	deletedOnce pathUse = iota + 1
	otherwiseUsed
)

// findLoneDeletions reads the journal from an offset on. comesBack says whether a folder that a record
// removed will be there for its files.
func findLoneDeletions(log *logFile, from int64, comesBack func(*record) bool) (*loneDeletions, error) {
	l := &loneDeletions{seed: maphash.MakeSeed(), paths: map[uint64]pathUse{}, shared: map[inode]bool{}}
	return l, log.scanKinds(from, func(k kind) bool { return k != kindSum && k != kindLabel }, func(r *record) {
		if r.at.isShared() || r.kind == kindLink {
			l.shared[r.at.inode] = true
		}
		if r.over.isShared() {
			l.shared[r.over.inode] = true
		}
		switch key := l.key(r.path); {
		case r.at.isDir() && (r.kind == kindAlter || r.kind == kindResult || r.kind == kindRemove && comesBack(r)):
		case r.mayBeLone() && l.paths[key] == 0:
			l.paths[key] = deletedOnce
		default:
			for _, used := range [...]string{r.path, r.newPath} {
				database, _ := splitMember(used)
				l.paths[l.key(used)], l.paths[l.key(database)] = otherwiseUsed, otherwiseUsed
			}
		}
	})
}

func (l *loneDeletions) key(path string) uint64 { return maphash.String(l.seed, path) }

// mayBeLone leaves out the files that are judged together with others: git's indexes and refs, and a database's logs.
func (r *record) mayBeLone() bool {
	if r.kind != kindRemove || !r.at.isRegular() || r.step < 0 || mayBeIndex(r.path) {
		return false
	} else if _, inGit, _ := strings.Cut(r.path, "/.git/"); strings.Contains(inGit, "refs/") || isPackIndex(r.path) && strings.Contains(r.path, "/objects/pack/") {
		return false
	}
	_, suffix := splitMember(r.path)
	return suffix == mainSuffix
}

func (l *loneDeletions) has(r *record) bool {
	if !r.mayBeLone() || l.paths[l.key(r.path)] != deletedOnce || l.shared[r.at.inode] {
		return false
	}
	if folder, _ := path.Split(r.path); folder != l.folder {
		l.folder, l.isQuiet = folder, true
		for above := range upFrom(path.Dir(r.path)) {
			l.isQuiet = l.isQuiet && l.paths[l.key(above)] == 0
		}
	}
	return l.isQuiet
}

// isFreeForFolder reports whether a path has nothing but a folder, or nothing at all.
func (h *host) isFreeForFolder(path string) bool {
	found, err := h.lookAt(path)
	return err == nil && (!found.exists() || found.isDir())
}

// loneRecords is a batch of the chosen lone deletions.
type loneRecords struct {
	routine []record // see moveback.go
	others  []record
}

// concurrentChecks is how many batches are checked at once. Some time after a run, each check waits for the disk.
const concurrentChecks = 8

// eachLoneBatch passes on the chosen lone deletions in order, until visit returns false. visit may add to the journal,
// and restore its batch, while other goroutines read and check the next ones.
func (p *plan) eachLoneBatch(log *logFile, visit func(loneRecords) bool) (err error) {
	if p.loneCount == 0 {
		return nil
	}
	known, checks := log.snapshot(), make(chan chan loneRecords, concurrentChecks)
	var stopped atomic.Bool
	go func() {
		defer close(checks)
		err = p.readLoneBatches(known, &stopped, func(removals []record) {
			checked := make(chan loneRecords, 1)
			checks <- checked
			go func() { checked <- p.separateRoutine(removals) }()
		})
	}()
	for checked := range checks {
		if batch := <-checked; !stopped.Load() && !visit(batch) {
			stopped.Store(true)
		}
	}
	return err
}

func (p *plan) takesBackLone(r *record) bool {
	return p.isChosenLone(r) && (p.paths.isEmpty() || len(p.paths.around(r.path)) > 0)
}

func (p *plan) readLoneBatches(log *logFile, stopped *atomic.Bool, send func([]record)) error {
	size := min(loneBatch, p.loneCount)
	batch := make([]record, 0, size)
	err := log.each(p.from, func(r *record) {
		if stopped.Load() || !p.takesBackLone(r) {
			return
		}
		if batch = append(batch, *r); len(batch) == loneBatch {
			send(batch)
			batch = make([]record, 0, size)
		}
	})
	if err == nil {
		send(batch)
	}
	return err
}

// planLone makes the plan for some lone deletions.
func (p *plan) planLone(removals []record) *plan {
	batch := newBaselines()
	for i := range removals {
		batch.take(&removals[i], true)
	}
	batch.alive = p.alive
	part := &plan{baselines: batch, store: p.store, force: p.force, rescue: p.rescue, end: p.end}
	part.make(PathSet{})
	return part
}

// loneActions lists the work on lone deletions. Past the first thousand, it only counts what is routine.
type loneActions struct {
	listed  []Action
	routine int
	last    int // the index of the last routine one
}

func (l *loneActions) add(actions []Action) {
	const mostListed = 1000
	for _, action := range actions {
		if action.Obstacle != NoObstacle || action.Note != "" {
			l.listed = append(l.listed, action)
		} else if l.routine++; l.routine <= mostListed {
			l.listed, l.last = append(l.listed, action), len(l.listed)
		} else {
			l.listed[l.last].Others++
		}
	}
}

func (l *loneActions) addRoutine(removal *record) {
	l.add([]Action{{Verb: Restore, Path: removal.path}})
}
