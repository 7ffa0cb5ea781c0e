package undo

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"ack-run/policy"
)

// Sweep is a step that the floor has stopped.
type Sweep struct {
	Actor         // the process that tripped the floor
	Renames  bool // it did so with a rename, so its other renames are part of the sweep
	ToolCall bool // the step is one command of the model's, and not a whole run with hours of work in it
}

// Rescued is the outcome of a rescue.
type Rescued struct {
	Restored int      // how many paths are back, and were checked
	Reverted int      // how many of those had been overwritten, and not removed
	Lost     []string // what the step destroyed and is not back
	Edited   []string // the older files that the step changed without destroying them, which stay as they are
	// ToRestart names the outside processes that still write to a file in whose place there is now a copy.
	ToRestart []string
}

// Rescue rolls back what a step has destroyed: its removals, and the writes that wiped a file. It leaves the
// step's other work alone, since under a plain executable one step is a whole run, and it never overwrites a
// change from outside. The restoring is recorded as part of the same step. roots are the writable folders.
func (j *Journal) Rescue(sweep Sweep, roots []string) (Rescued, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.storage == nil {
		return Rescued{}, nil
	}
	if _, err := j.lock(); err != nil {
		return Rescued{}, err
	}
	defer j.storage.log.unlock()
	j.outdateLooks()
	j.space.releaseReserve()
	j.readEvents()
	found, err := assessSweep(j.storage, sweep, j.config.GitDirs)
	if err != nil {
		return Rescued{}, err
	}
	wanted, err := collect(j.storage.log, found.from, found.isChosen, found.lone, nil)
	if err != nil {
		return Rescued{}, err
	}
	p := &plan{baselines: wanted, store: j.storage.store, roots: roots, force: true, rescue: true}
	p.make(PathSet{})
	x := restorer{plan: p, storage: j.storage, step: sweep.Step, flags: j.flagsFor, made: func(r *record) {
		if !r.has(flagHistory) {
			j.counter.count(r, j.config.GitDirs, false)
		}
	}}
	result := Rescued{Lost: found.unsaved, Edited: found.edited}
	writers := sync.OnceValue(indexWriters)
	restored := func(path string, was, now state, altered bool) {
		if altered && stamp(was.mtime) < found.runStart {
			j.counter.forget(path)
		}
		if now.inode != was.inode {
			outside := writerIndex{was.inode: slices.DeleteFunc(slices.Clone(writers()[was.inode]), j.config.InRun)}
			if process := outside.describe(was.inode); process != "" && !slices.Contains(result.ToRestart, process) {
				result.ToRestart = append(result.ToRestart, process)
			}
		}
	}
	carryOut := func(part *plan) {
		x.plan = part
		x.run()
		part.verify(&result, restored)
	}
	carryOut(p)
	err = p.eachLoneBatch(j.storage.log, func(batch loneRecords) bool {
		failed := x.moveBack(batch.routine, func(removal *record, at place) {
			if now, _ := at.look(); now.ino == removal.at.ino {
				result.Restored++
			} else {
				result.Lost = append(result.Lost, removal.path)
			}
		})
		carryOut(p.planLone(append(batch.others, failed...)))
		return true
	})
	j.forgetSaves()
	err = errors.Join(err, j.storage.joinLogs(found, &result))
	return result, err
}

// forget takes a file that is as it was at launch out of the totals.
func (t *counter) forget(path string) {
	key := maphash.String(t.seed, path)
	t.add(t.outcomes[key], -1)
	delete(t.outcomes, key)
}

func (j *Journal) flagsFor(path string) flags {
	if mount, _ := j.config.MountAt(path); mount.Kind == policy.MountHistory {
		return flagHistory
	}
	return 0
}

// verify looks at the host after a rescue, and adds each path of the plan to the result as restored or lost.
// It calls restored for each regular file that is back, with the state that the step found it in and its present one.
func (p *plan) verify(result *Rescued, restored func(path string, was, now state, altered bool)) {
	tally := func(o *object, path string, v verdict, overwritten bool) {
		switch now, err := p.lookAt(path); {
		case v.obstacle == ChangedLater: // a newer file has its place
		case v.blocked() || err != nil || !p.isBack(o, path, now):
			result.Lost = append(result.Lost, path)
		case overwritten:
			result.Reverted++
			fallthrough
		default:
			result.Restored++
			if was, _ := p.version(o); was.isRegular() {
				restored(path, was, now, overwritten || p.objects[o] != nil && p.objects[o].altered)
			}
		}
	}
	for s, t := range p.tasks {
		if t.want != nil {
			tally(t.want, s.path(), t.verdict, t.found.exists())
		}
	}
	for _, r := range p.repairs {
		if at := r.object.home(); p.arrives[r.object] == nil || r.blocked() {
			tally(r.object, at.path(), r.verdict, r.content)
		}
	}
	slices.Sort(result.Lost)
	slices.Sort(result.Edited)
	result.Lost = slices.Compact(result.Lost)
	result.Edited = slices.DeleteFunc(slices.Compact(result.Edited), func(path string) bool {
		_, lost := slices.BinarySearch(result.Lost, path)
		return lost
	})
}

// isBack reports whether a path holds an object. A file that came from a copy is compared with it.
func (p *plan) isBack(o *object, path string, found state) bool {
	want, sources := p.version(o)
	if found.format() != o.format || !want.isRegular() {
		return found.format() == o.format
	}
	if base := p.objects[o]; found.inode == want.inode && (base == nil || !base.rewritten) {
		return true // the removed file itself, to which its writer may have added
	}
	at := slices.IndexFunc(sources, func(file saved) bool { return file.how == flagCopied })
	if at < 0 {
		return found.size >= want.size
	}
	equal := false
	err := p.visit(path, func(restored place) (err error) {
		if file := sources[at]; p.conditionOf(file) == missing { // on a full disk, the copy itself was moved
			equal = found.size == want.size && (file.flags&flagSummed == 0 || restored.hasChecksum(file.sum, found.size))
			return nil
		}
		equal, err = equalFiles(restored, p.store.place(sources[at]))
		return err
	})
	return equal && err == nil
}
