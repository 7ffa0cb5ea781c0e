package undo

import (
	"cmp"
	"hash/maphash"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy"
)

// ManyFiles is how many of the user's files a step deletes before the model and the user are told.
const ManyFiles = 20

// Totals counts the files in which a run's end differs from its start, leaving out git's own but for lost history.
type Totals struct {
	Changed, Deleted, Created int
	AtLeast                   bool // there were too many to count
}

// counter keeps the Totals as the run goes, so that its exit need not read the journal.
type counter struct {
	Totals
	seed     maphash.Seed
	outcomes map[uint64]pathOutcome // by the hash of the path, for files that were there at launch

	mountAt func(path string) (policy.Mount, bool)
	deletes *simplelru.LRU[policy.Step, int]
	alarm   bool
}

type pathOutcome struct {
	changed, gone bool
	created       bool // the path is new, though the file is not, as with an editor's backup
}

const maxOutcomes = 1 << 16

func newCounter(mountAt func(string) (policy.Mount, bool)) counter {
	const maxSteps = 1024
	return counter{mountAt: mountAt, seed: maphash.MakeSeed(), outcomes: map[uint64]pathOutcome{}, deletes: newLRU[policy.Step, int](maxSteps)}
}

// Totals counts what the run has done. They are complete after Close.
func (j *Journal) Totals() Totals {
	j.mu.Lock()
	defer j.mu.Unlock()
	totals := j.counter.Totals
	totals.Created = max(totals.Created, 0)
	return totals
}

// count adds a creation, link, removal or rename. own says that the run made the file at its path. A socket
// is nobody's work, and does not count.
func (t *counter) count(r *record, gitDirs []string, own bool) {
	switch {
	case r.at.isSocket(), r.at.isDir() && r.kind != kindMove:
	case r.has(flagBehindGit):
		t.deleted(r, false)
	case InGit(r.path, gitDirs):
		if back := cmp.Or(r.newPath, r.path); r.kind != kindRemove && t.outcomes[maphash.String(t.seed, back)].gone {
			t.discountDelete(r.step, back)
			t.update(back, false, pathOutcome{})
		}
	case r.at.isDir(): // a renamed folder counts as one
		if !own {
			t.update(r.path, false, pathOutcome{changed: true})
		}
	case r.kind == kindMake:
		t.discountDelete(r.step, r.path)
		t.appear(r.path, r.recreates == 0)
	case r.kind == kindLink:
		t.arrive(r.newPath, own)
	case r.kind == kindRemove:
		t.deleted(r, own)
	case r.kind == kindMove:
		t.update(r.path, own, pathOutcome{gone: true})
		if r.over.exists() {
			t.update(r.newPath, r.has(flagOwn), pathOutcome{changed: true})
		} else {
			t.arrive(r.newPath, own)
		}
	case r.kind == kindSwap:
		t.update(r.path, own, pathOutcome{changed: true})
		t.update(r.newPath, false, pathOutcome{changed: true})
	}
}

// deleted counts the removal of a file.
func (t *counter) deleted(r *record, own bool) {
	t.update(r.path, own, pathOutcome{gone: true})
	t.countDelete(r.step, own || r.has(flagOutput))
}

// edited counts a change to the content, mode or time of a file that the run did not make.
func (t *counter) edited(path string) {
	t.update(path, false, pathOutcome{changed: true, gone: t.outcomes[maphash.String(t.seed, path)].gone})
}

func (t *counter) appear(path string, changed bool) {
	if _, known := t.outcomes[maphash.String(t.seed, path)]; known {
		t.update(path, false, pathOutcome{changed: changed})
	} else if changed || !t.AtLeast {
		t.Created++
	}
}

// arrive counts a new name for a file.
func (t *counter) arrive(path string, own bool) {
	t.appear(path, true)
	key := maphash.String(t.seed, path)
	if _, known := t.outcomes[key]; !known && !own && len(t.outcomes) < maxOutcomes {
		t.outcomes[key] = pathOutcome{created: true}
	}
}

func (t *counter) update(path string, own bool, now pathOutcome) {
	key := maphash.String(t.seed, path)
	before, known := t.outcomes[key]
	switch {
	case !known && own, before.created:
		if now.gone {
			delete(t.outcomes, key)
			t.Created--
		}
	case !known && len(t.outcomes) >= maxOutcomes:
		t.AtLeast = true
	default:
		now.changed = now.changed || before.changed
		t.outcomes[key] = now
		t.add(before, -1)
		t.add(now, 1)
	}
}

func (t *counter) add(f pathOutcome, n int) {
	if f.gone {
		t.Deleted += n
	} else if f.changed {
		t.Changed += n
	}
}

func (t *counter) countDelete(step policy.Step, own bool) {
	if !own {
		count, _ := t.deletes.Get(step)
		t.deletes.Add(step, count+1)
		t.alarm = t.alarm || count+1 == ManyFiles
	}
}

// discountDelete is for a file that is deleted only to be written anew, as git does in a checkout.
func (t *counter) discountDelete(step policy.Step, path string) {
	if count, _ := t.deletes.Get(step); count > 0 && count < ManyFiles && t.outcomes[maphash.String(t.seed, path)].gone && !t.isOutput(path) {
		t.deletes.Add(step, count-1)
	}
}

// isOutput reports whether a path is one that package managers and builds routinely delete and make again.
func (t *counter) isOutput(file string) bool {
	mount, _ := t.mountAt(file)
	rest, _ := policy.Below(file, mount.Path)
	return OutputGroup(rest) != ""
}
