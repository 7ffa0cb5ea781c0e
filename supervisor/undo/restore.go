package undo

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// restorer carries out a plan. It records its changes like any step's, which is what makes them
// undoable, and keeps the model in step with the host.
type restorer struct {
	*plan
	storage *storage
	step    policy.Step
	flags   func(path string) flags
	made    func(*record) // is told of each change

	// These are for an undo. A rescue leaves them unset.
	results     *resultWriter
	progress    func(done, total int)
	done, total int
	mayLease    func() bool // see History.WatchRuns

	filled  state    // the file of the piece of work in hand, just before it was closed
	missing []string // what the piece of work in hand could not restore
	doubt   string   // why that piece may not be exact
	remark  string   // on that piece, although it counts as exact
}

// run merges and repairs, then frees the names, and then fills them. It marks each piece of work that fails, and goes on with the rest.
func (x *restorer) run() {
	defer x.recordDigests(x.recordDatabases())
	for _, m := range x.merges {
		if !m.blocked() {
			x.conclude(&m.verdict, x.merge(m))
		}
	}
	for _, r := range x.repairs {
		if !r.blocked() {
			x.conclude(&r.verdict, x.repair(r))
		}
	}
	tasks := slices.DeleteFunc(x.byWantedPath(), func(t *task) bool { return t.blocked() })
	for _, t := range tasks {
		if t.from != nil {
			x.conclude(&t.verdict, x.depart(t))
		}
	}
	for _, t := range slices.Backward(sortedBy(x.tasks, (*dentry).path)) {
		if holder := t.dentry.holder; !t.blocked() && holder != nil && holder != t.want && t.to == nil {
			x.conclude(&t.verdict, x.remove(t.dentry, t.found))
		}
	}
	for _, t := range tasks {
		if t.want != nil && t.dentry.holder != t.want && !t.blocked() {
			x.conclude(&t.verdict, x.arrive(t))
		}
	}
	for _, t := range tasks {
		if t.blocked() && t.parking != nil && x.move(t.parking, t.from.dentry) != nil {
			t.note += "; it is now at " + t.parking.path()
		}
	}
}

var errChangedMeanwhile = errors.New("it changed while undo was at work")

// conclude gives a piece of work its outcome.
func (x *restorer) conclude(v *verdict, err error) {
	switch {
	case err != nil:
		v.obstacle, v.note = Failed, explain(err)
	case len(x.missing) > 0:
		v.inexact, v.note = true, "back without "+strings.Join(x.missing, " and ")
	case x.doubt != "":
		v.inexact, v.note = true, x.doubt
	default:
		v.note = cmp.Or(v.note, x.remark)
	}
	x.filled, x.missing, x.doubt, x.remark = state{}, nil, "", ""
	x.advance()
}

func (x *restorer) advance() {
	if x.done++; x.progress != nil {
		x.progress(min(x.done, x.total), x.total) // a replaced file counts twice
	}
}

// recordDatabases notes all members of the databases that are about to change, so that they are redone as one too.
// It returns the record of each one's main file.
func (x *restorer) recordDatabases() map[*dentry]stamp {
	saved := map[*dentry]stamp{}
	for _, main := range x.restoredDatabases {
		if found, _ := x.lookAt(main.path()); !found.isRegular() {
			continue
		}
		for _, member := range main.members() {
			if found, err := x.lookAt(member.path()); err == nil && (!found.exists() || found.isRegular()) {
				_ = x.storage.note(record{kind: kindMember, step: x.step, path: member.path(), at: found}) // the changes' own records fail likewise
			}
			if member == main {
				saved[main] = x.storage.log.latest
			}
		}
	}
	return saved
}

// recordDigests lets a database be redone after a checkpoint; see endDatabase.
func (x *restorer) recordDigests(saved map[*dentry]stamp) {
	for main, refers := range saved {
		if wal, _ := x.lookAt(main.path() + walSuffix); wal.size > 0 {
			_ = x.storage.note(record{kind: kindDigest, step: x.step, path: main.path(), refers: refers, sum: x.digestOf(main)}) // as above
		}
	}
}

// checkUnchanged keeps undo from overwriting a write that came after the plan was made.
func (x *restorer) checkUnchanged(planned, found state) error {
	if !x.force && planned.isRegular() && !planned.isShared() && !planned.sameData(found) {
		return errChangedMeanwhile
	}
	return nil
}

// commit records a change to a place and makes it. What the change destroys is saved first.
func (x *restorer) commit(r record, at place, change func() error) error {
	r.step, r.path, r.flags = x.step, at.path, x.flags(at.path)
	if err := x.storage.save(&r, at, copyLimit{math.MaxInt64, math.MaxInt64}); err != nil && (!x.rescue || !isFull(err)) {
		return fmt.Errorf("save what is there now: %w", err)
	}
	err := x.storage.commit(&r, change)
	if _, unrecorded := errors.AsType[unrecordedError](err); unrecorded && x.rescue {
		err = change() // a full disk must not keep the files from coming back
	}
	if err == nil {
		x.made(&r)
	}
	return err
}

// parkingPrefix starts the temporary names.
const parkingPrefix = linux.TempPrefix + "undo-"

// depart moves an object away from its present name: to the wanted name if that is free, and else to a
// temporary name in the nearest folder that is not about to be removed.
func (x *restorer) depart(t *task) error {
	if t.dentry.holder == nil && t.dentry.reachable() && !policy.Within(t.dentry.path(), t.from.dentry.path()) {
		return x.move(t.from.dentry, t.dentry)
	}
	folder := t.from.dentry.folder
	for x.isLeaving(folder) {
		folder = folder.home().folder
	}
	parking := folder.entry(fmt.Sprint(parkingPrefix, int64(x.storage.log.next())))
	if err := x.move(t.from.dentry, parking); err != nil {
		return err
	}
	t.parking = parking
	return nil
}

func (x *restorer) isLeaving(folder *object) bool {
	t := x.tasks[folder.home()]
	return t != nil && !t.blocked() && t.to == nil && t.want != folder
}

func (x *restorer) move(from, to *dentry) error {
	o := from.holder
	err := x.between(kindMove, from, to, func(at, target place) error {
		// A folder that changes parents must itself be writable.
		return x.withAccess(at.path, func() error { return at.renameTo(target) })
	})
	if err == nil {
		from.put(nil)
		to.put(o)
	}
	return err
}

// between records and makes a rename or a link.
func (x *restorer) between(k kind, from, to *dentry, change func(at, target place) error) error {
	if err := x.makeFolders(path.Dir(to.path())); err != nil {
		return err
	}
	found, err := x.lookAt(from.path())
	if err != nil || !found.exists() {
		return cmp.Or(err, error(unix.ENOENT))
	}
	return x.visit(from.path(), func(at place) error {
		return x.visit(to.path(), func(target place) error {
			return x.commit(record{kind: k, at: found, newPath: target.path}, at, func() error { return change(at, target) })
		})
	})
}

func (x *restorer) remove(s *dentry, planned state) error {
	err := x.visit(s.path(), func(at place) error {
		found, err := at.look()
		if err != nil || !found.exists() {
			return err
		} else if err := x.checkUnchanged(planned, found); err != nil {
			return err
		}
		return x.commit(record{kind: kindRemove, at: found}, at, func() error { return x.unlink(at, found) })
	})
	if o := s.holder; err == nil {
		s.put(nil)
		o.tombstone.stamp = x.storage.log.latest
	}
	return err
}

// leavingName is the file in the store that is being deleted.
const leavingName = linux.TempPrefix + "leaving"

// unlink deletes what has just been saved, and not a file that the user saves in its place at that moment. Making sure
// takes twice as long, which build output and git's objects are spared: nobody edits those. Nor does it wait for a writer that --force overrides.
func (x *restorer) unlink(at place, saved state) error {
	if saved.isDir() {
		return unix.Unlinkat(at.dir, at.name, unix.AT_REMOVEDIR)
	} else if x.results == nil || !x.results.wanted(at.path) || x.force && writersAt(at.path, saved.inode) == someWriters {
		return unix.Unlinkat(at.dir, at.name, 0)
	}
	aside := x.store.named(leavingName)
	switch err := linux.RemoveIf(at.dir, aside.path, at.name, func() bool {
		now, _ := at.look()
		return now.inode == saved.inode && x.checkUnchanged(saved, now) == nil || x.isInDatabase(at.path)
	}); {
	case errors.Is(err, linux.ErrChanged):
		return errChangedMeanwhile
	case errors.Is(err, unix.EEXIST):
		return unix.Unlinkat(aside.dir, aside.name, 0)
	default:
		return err
	}
}

// isInDatabase is true of the files that must change together, even if one of them has been written meanwhile.
func (x *restorer) isInDatabase(file string) bool {
	main, _ := splitMember(file)
	return x.knowsDatabase(main)
}

func (x *restorer) arrive(t *task) error {
	switch o := t.want; {
	case !t.dentry.reachable():
		return errors.New("its folder did not come back")
	case t.parking != nil:
		return x.move(t.parking, t.dentry)
	case !o.alive() || t.apart:
		return x.recreate(o, t.dentry)
	}
	err := x.between(kindLink, t.want.home(), t.dentry, func(at, target place) error {
		return unix.Linkat(at.dir, at.name, target.dir, target.name, 0)
	})
	if err == nil {
		t.dentry.put(t.want)
	}
	return err
}

// unknownFolderMode is for a folder that someone outside has removed. Any other mode might be wider than the one
// that it had.
const unknownFolderMode = 0o700

// makeFolders makes the folders that someone outside has removed.
func (x *restorer) makeFolders(folder string) error {
	if found, err := x.lookAt(folder); err != nil || found.exists() || folder == "/" {
		return err
	}
	if err := x.makeFolders(path.Dir(folder)); err != nil {
		return err
	}
	return x.visit(folder, func(at place) error {
		return x.commit(record{kind: kindMake, at: state{mode: unix.S_IFDIR | unknownFolderMode}}, at, func() error {
			return unix.Mkdirat(at.dir, at.name, unknownFolderMode)
		})
	})
}

// recreate brings a removed object back.
func (x *restorer) recreate(o *object, s *dentry) error {
	want, _ := x.version(o)
	if !want.exists() { // a folder that was removed from outside
		want.mode = unix.S_IFDIR | unknownFolderMode
	}
	r := record{kind: kindMake, at: want}
	if !o.alive() {
		r.recreates = o.tombstone.stamp
	}
	create := func(at place) error { return x.create(o, r, at) }
	err := x.visit(s.path(), create)
	if errors.Is(err, unix.ENOENT) && x.makeFolders(path.Dir(s.path())) == nil {
		err = x.visit(s.path(), create)
	}
	if err == nil {
		s.put(o)
	}
	return err
}

func (x *restorer) create(o *object, r record, at place) error {
	want := r.at
	change := func() error { return unix.Mknodat(at.dir, at.name, want.format()|0o600, 0) }
	switch want.format() {
	case unix.S_IFREG:
		return x.createFile(o, r, at)
	case unix.S_IFDIR:
		change = func() error { return unix.Mkdirat(at.dir, at.name, 0o700) }
	case unix.S_IFLNK:
		change = func() error { return unix.Symlinkat(want.target, at.dir, at.name) }
	}
	if err := x.commit(r, at, change); err != nil {
		return err
	}
	return x.finish(at, want)
}
