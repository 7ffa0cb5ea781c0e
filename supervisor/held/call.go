package held

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// call is a change that the Tracker has to look into. The Tracker's mutex is held throughout.
type call struct {
	*Tracker
	*gate.Change
	next gate.Handler
}

func (c call) serve() error {
	for _, path := range []string{c.At.Path, c.To.Path} {
		if isSensitive(path) && c.rootOf(path) != "" {
			if err := checkSearchable(filepath.Dir(path)); err != nil {
				return err
			}
		}
	}
	if created := c.created(); created != "" && completesGitDir(created) {
		return c.completeGitDir(filepath.Dir(created))
	}
	return c.dispatch()
}

// created returns the path of the entry that the change makes, or "".
func (c call) created() string {
	switch c.Op {
	case policy.OpRename, policy.OpLink:
		return c.To.Path
	case policy.OpCreate, policy.OpMkdir, policy.OpMknod, policy.OpSymlink:
		return c.At.Path
	default:
		return ""
	}
}

func (c call) dispatch() error {
	switch {
	case c.Op == policy.OpRename:
		return c.rename()
	case c.Op == policy.OpDelete && c.At.IsDir():
		c.forgetFolder(c.At.Path)
		return c.next(c.Change)
	case c.Op == policy.OpChmod && c.At.IsDir():
		return c.chmodFolder()
	case c.Op == policy.OpMkdir || c.At.IsDir():
		return c.next(c.Change)
	}
	kind := c.kindOfEntry(c.At.Path, c.Op == policy.OpSymlink || isSymlink(&c.At))
	if c.Op == policy.OpLink {
		if kind != ordinary || c.kindOfEntry(c.To.Path, isSymlink(&c.At)) != ordinary {
			return unix.EXDEV // a second name would be a way round; tools answer this by copying
		}
		return c.next(c.Change)
	}
	if kind == ordinary {
		return c.next(c.Change)
	}
	if err := c.checkInPlace(c.At.Path); err != nil {
		return err
	}
	t, err := c.trackAfterMoves(c.At.Path, kind)
	switch {
	case c.Op == policy.OpDelete:
		return c.remove(t) // also a file that cannot be tracked
	case err != nil:
		return err
	case c.Op == policy.OpCreate || c.Op == policy.OpWrite:
		return c.open(t)
	case c.Op == policy.OpMknod:
		return policy.HeldNotRegular(t.Path)
	}
	return c.alter(t)
}

func isSymlink(entry *gate.Entry) bool {
	return entry.Exists && entry.Stat.Mode&unix.S_IFMT == unix.S_IFLNK
}

// kindOfEntry also knows the held files that a folder's rename has moved to an unprotected path.
func (tr *Tracker) kindOfEntry(path string, symlink bool) kind {
	if t := tr.tracked[path]; t != nil && t.isHeld() {
		return t.kind
	}
	if symlink {
		return tr.kindOfAncestor(path)
	}
	return tr.kindOf(path, isGitDir)
}

// remove allows a file's deletion, and remembers the user's version in case another takes its place.
func (c call) remove(t *tracked) error {
	if err := c.next(c.Change); err != nil || t == nil {
		return err
	}
	return c.gone(t)
}

func (tr *Tracker) gone(t *tracked) error {
	if tr.dropWriters(t); t.isHeld() {
		t.deleted = new(t.Item)
	}
	t.Item = Item{Path: t.Path, Before: t.Before}
	return tr.save(t)
}

// view returns the content as the run last wrote it.
func (t *tracked) view() *content {
	return cmp.Or(t.Wanted, t.heldVersion(t.Left), t.Left)
}

// alter serves symlink, chmod and truncate, whose outcome is known beforehand.
func (c call) alter(t *tracked) error {
	var wanted content
	switch view := t.view(); {
	case c.Op == policy.OpSymlink && c.At.Exists:
		return unix.EEXIST
	case c.Op == policy.OpSymlink:
		wanted = content{Data: []byte(c.Target), Mode: 0o644, Link: true}
	case c.Op == policy.OpChmod && c.Mode&0o400 == 0:
		return policy.HeldUnreadable(t.Path)
	case c.Op == policy.OpChmod && (t.kind != hook || t.Open):
		c.chmodStaged(t)
		return c.next(c.Change)
	case c.Op == policy.OpChmod && view != nil && view.Link && hasMode(realPath(filepath.Dir(t.Path), string(view.Data)), c.Mode):
		return nil // the usual `chmod +x` after linking a script as a hook
	case view == nil || view.Link || c.Size < 0:
		return unix.EINVAL
	case c.Size > maxSize || view.Huge:
		return policy.HeldTooLarge(t.Path, maxSize)
	case c.Op == policy.OpChmod:
		wanted = content{Data: view.Data, Mode: fs.FileMode(c.Mode).Perm()}
	default:
		wanted = *view.with(make([]byte, c.Size))
		copy(wanted.Data, view.Data)
	}
	old := *t
	put, err := c.decide(t, &wanted)
	switch {
	case err != nil:
	case put == &wanted && c.At.Stat.Nlink <= 1 && (c.Op == policy.OpSymlink || same(old.Left, old.view())): // other names must not change
		err = c.next(c.Change)
	default:
		err = c.replace(t.Path, put)
	}
	if err != nil {
		c.restore(t, old)
		return err
	}
	if put.Link {
		c.seen = nil // so that its target is guarded too
	}
	c.announce(t)
	return nil
}

func hasMode(path string, mode uint32) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode() == fs.FileMode(mode).Perm()
}

// chmodFolder keeps a run from making a held file's folder inaccessible, which would prevent reverting the file.
func (c call) chmodFolder() error {
	for path, t := range c.tracked {
		if c.Mode&0o100 == 0 && t.isHeld() && policy.Within(path, c.At.Path) {
			return policy.HeldUnreachable(path)
		}
	}
	return c.next(c.Change)
}

// restore undoes a decision whose change then failed.
func (tr *Tracker) restore(t *tracked, old tracked) {
	old.stored = t.stored
	*t = old
	_ = tr.save(t) // a stale record takes nothing back, as the file is not what it says was left
}

// replace writes a file of the Tracker's own accord, and first has the undo journal save what is there.
func (c call) replace(path string, put *content) error {
	err := inParent("write", path, func(dir int, name string) error {
		open := gate.Change{
			Op: policy.OpCreate, Tid: c.Tid, At: gate.Entry{Dir: dir, Name: name, Path: path},
			Flags: unix.O_RDONLY | unix.O_CREAT, Mode: 0o600, Opened: -1,
		}
		if open.At.Exists = unix.Fstatat(dir, name, &open.At.Stat, unix.AT_SYMLINK_NOFOLLOW) == nil; isSymlink(&open.At) {
			return nil
		} else if open.At.Exists {
			open.Op = policy.OpWrite
		}
		if err := c.next(&open); err != nil {
			return err
		}
		return unix.Close(open.Opened)
	})
	if err != nil {
		return err
	}
	return c.write(path, put)
}

// recreate is replace for a file that is about to move to a name where it is held. The end of the run takes it away from
// there, which the undo journal does not see. So the journal is shown the original's deletion, and keeps the original.
func (c call) recreate(path string, put *content) error {
	return inParent("write", path, func(dir int, name string) error {
		defer unlock(dir)() // a read-only folder can be renamed
		at := gate.Entry{Dir: dir, Name: name, Path: path}
		remove := gate.Change{Op: policy.OpDelete, Tid: c.Tid, At: at, Opened: -1}
		remove.At.Exists = unix.Fstatat(dir, name, &remove.At.Stat, unix.AT_SYMLINK_NOFOLLOW) == nil
		if err := c.next(&remove); err != nil {
			return err
		}
		if put.Link {
			return c.next(&gate.Change{Op: policy.OpSymlink, Tid: c.Tid, At: at, Target: string(put.Data), Opened: -1})
		}
		create := gate.Change{Op: policy.OpCreate, Tid: c.Tid, At: at, Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, Mode: 0o600, Opened: -1}
		if err := c.next(&create); err != nil {
			return err
		}
		return fill(os.NewFile(uintptr(create.Opened), path), put)
	})
}
