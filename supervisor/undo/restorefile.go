package undo

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// errMustReplace means that a file cannot be restored in place.
var errMustReplace = errors.New("it must be replaced")

// repair restores the content, mode, time and attributes of an object that stays where it is.
func (x *restorer) repair(r *repair) error {
	s := r.object.home()
	want, _ := x.version(r.object)
	if !r.attrs {
		want.attrs = ""
	}
	err := x.visit(s.path(), func(at place) error {
		found, err := at.look()
		if err == nil {
			err = x.checkUnchanged(r.found, found)
		}
		if err == nil && r.content {
			err = x.rewrite(r.object, at, found, want)
		}
		if err == nil && (r.attrs || !r.content) {
			found, _ = at.look() // the rewrite has changed it
			err = x.commit(record{kind: kindAlter, at: found, over: goalOf(want, "")}, at, func() error { return nil })
		}
		if err != nil {
			return err
		}
		return x.finish(at, want)
	})
	if !errors.Is(err, errMustReplace) && !errors.Is(err, unix.ETXTBSY) {
		return err
	}
	if err := x.remove(s, r.found); err != nil {
		return err
	}
	return x.recreate(r.object, s)
}

// rewrite restores content in place, which keeps the file's owner, attributes and other names. It
// declines for a file that is running, or whose writer would spoil it again.
func (x *restorer) rewrite(o *object, at place, found, want state) error {
	file, _ := x.source(o)
	if !found.isShared() && (x.replaced[o] || x.lacksRoomFor(file) || writersAt(at.path, found.inode) == someWriters) {
		return errMustReplace
	}
	return x.overwrite(at, x.store.place(file), found, want)
}

// overwrite gives a file the content of one in the store. It empties the file first, so that after a kill it
// holds the start of that content and nothing else.
func (x *restorer) overwrite(at, from place, found, want state) error {
	source, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := at.open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := x.commit(record{kind: kindWrite, at: found, over: goalOf(want, from.name)}, at, func() error {
		x.lease(target)
		// What the user wrote while the file was being saved would be in no copy.
		if now, _ := at.look(); !x.rescue && !now.sameData(found) && !x.isInDatabase(at.path) {
			return errChangedMeanwhile
		}
		return target.Truncate(0)
	}); err != nil {
		return err
	}
	return x.fillAndClose(at, target, source)
}

// lease lasts until the file is closed. A line that the user appends then lands after the restored content, not under it.
func (x *restorer) lease(target *os.File) {
	if x.mayLease != nil && x.mayLease() {
		linux.AwaitLease(int(target.Fd()), unix.F_WRLCK, 10*time.Millisecond)
	}
}

// fillAndClose records how a failure leaves the file, so that the next undo does not take that for someone's edit.
func (x *restorer) fillAndClose(at place, target, source *os.File) error {
	err := fill(target, source)
	x.filled, _ = stateOfFd(int(target.Fd()))
	if err = errors.Join(err, target.Close()); err != nil {
		return errors.Join(err, x.recordResult(at, false))
	}
	killPoint()
	return nil
}

// lacksRoomFor reports whether a rescue is to move a copy out of the store, for want of space for another.
func (x *restorer) lacksRoomFor(file saved) bool {
	return x.rescue && file.was.dev == x.storage.device && x.store.free() < 2*file.weight()+smallFile
}

// fill gives an empty file all the content of a saved one.
func fill(target, source *os.File) error {
	info, err := source.Stat()
	if err != nil || info.Size() == 0 || clone(target, source, info.Size()) {
		return err
	}
	_, err = copyData(target, source, info.Size())
	return err
}

// createFile moves a linked file back, which takes no time or space and keeps all its attributes.
// A copy stays in the store.
func (x *restorer) createFile(o *object, r record, at place) error {
	file, ok := x.source(o)
	if !ok {
		return errors.New("its saved copy is gone")
	}
	from, want := x.store.place(file), r.at
	r.refers = file.stamp
	if file.how == flagLinked && x.conditionOf(file) != intact { // it comes back as its writer has left it
		found, _ := from.look()
		want.size, want.mtime, r.refers = found.size, found.mtime, 0
	}
	if !x.rescue && x.end.isKnown && file.stamp <= x.lastChange() && x.store.wasTouched(file, x.lastChange()) {
		x.doubt = "it has no checksum, and was changed in the journal after the run: check it"
	}
	// The next `git status` replaces git's index, so that must stay in the store for an undo after a redo.
	isIndex := at.name == indexName && InGit(at.path, nil)
	if file.how == flagLinked && (x.rescue || !isIndex) || x.lacksRoomFor(file) {
		err := x.commit(r, at, func() error { return from.renameTo(at) })
		if err == nil {
			x.conditions[file.name()] = missing
			return errors.Join(x.saveAttributes(at, want), x.finish(at, want))
		} else if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	if file.how == flagLinked && want.attrs == "" {
		want.attrs, _ = from.readAttributes() // as for a journal of format 1
	}
	return x.copyBack(from, r, at, want)
}

// saveAttributes is for a linked file that gets earlier attributes. No record has those that it was removed with.
func (x *restorer) saveAttributes(at place, want state) error {
	if want.attrs == "" || x.rescue {
		return nil
	}
	found, err := at.look()
	if err != nil {
		return err
	}
	return x.commit(record{kind: kindAlter, at: found, over: goalOf(want, "")}, at, func() error { return nil })
}

func (x *restorer) copyBack(from place, r record, at place, want state) error {
	source, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	var target *os.File
	defer func() { target.Close() }()
	r.over = goalOf(want, from.name)
	if err := x.commit(r, at, func() (err error) {
		target, err = at.open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
		return err
	}); err != nil {
		return err
	}
	x.lease(target)
	if err := x.fillAndClose(at, target, source); err != nil {
		return err
	}
	return x.finish(at, want)
}

// finish gives a place its wanted attributes, if they are known, then its mode and time, and records the result.
func (x *restorer) finish(at place, want state) error {
	var errs []error
	perm := want.perm()
	if want.attrs != "" {
		perm, x.missing = at.setAttributes(want.attrs, perm)
	}
	found, _ := at.look()
	if want.format() != unix.S_IFLNK && found.perm() != perm {
		errs = append(errs, at.chmod(perm))
		// The kernel drops the set-group-ID bit, with no error, for a group that the user is not in.
		if now, _ := at.look(); errs[0] == nil && now.perm() != want.perm() {
			x.missing = append(x.missing, "its whole mode")
		}
	}
	if !want.isDir() && found.mtime != want.mtime && found == x.withoutLaterWrite(found) {
		if err := at.setTime(want.mtime); errors.Is(err, unix.EPERM) {
			x.remark = "only its owner can set its time back"
		} else {
			errs = append(errs, err)
		}
	}
	killPoint()
	return errors.Join(append(errs, x.recordResult(at, want.attrs != ""))...)
}

// withoutLaterWrite takes out of a file's state what the user has added since undo filled it, so that a redo sees their change.
func (x *restorer) withoutLaterWrite(found state) state {
	if found.inode == x.filled.inode {
		found.size = x.filled.size
	}
	return found
}

func (x *restorer) recordResult(at place, withAttributes bool) error {
	left, err := at.look()
	if err != nil {
		return err
	}
	if left = x.withoutLaterWrite(left); withAttributes {
		left.attrs, _ = at.readAttributes() // without them, a redo does not notice a later change to them
	}
	if x.storage.note(record{kind: kindResult, step: x.step, path: at.path, at: left}) == nil { // without it, undo is only more cautious
		x.keepResult(at, left)
	}
	return nil
}

// keepResult copies the file of the latest record, for diffs.
func (x *restorer) keepResult(at place, left state) {
	if x.results != nil {
		x.results.copy(resultJob{stamp: x.storage.log.latest, step: x.step, path: at.path, left: left, created: true, fd: -1})
	}
}

// mergedName is the file in the store that has the text of the merge in hand.
const mergedName = "merged"

// merge writes in place, which keeps the file's owner and attributes. Its time is the present, as its content is new.
func (x *restorer) merge(work *merge) error {
	return x.visit(work.path, func(at place) error {
		found, err := at.look()
		if err != nil {
			return err
		} else if !work.found.same(found) {
			return errChangedMeanwhile
		}
		text, want := x.store.named(mergedName), state{mode: unix.S_IFREG | work.perm, size: int64(len(work.text)), mtime: time.Now().UnixNano()}
		if err = os.WriteFile(text.path, work.text, 0o600); err == nil {
			err = x.overwrite(at, text, found, want)
		}
		if err == nil {
			err = x.finish(at, want)
		}
		_ = os.Remove(text.path) // the next merge replaces one that stays
		return err
	})
}
