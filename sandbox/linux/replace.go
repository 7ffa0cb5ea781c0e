package linux

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ErrChanged is the error for a file that someone else has changed first.
var ErrChanged = errors.New("it was changed just now, and is left as it is")

// ReplaceIf renames draft to name, both relative to dir, if isExpected approves of what is at name. Unlike a check
// before a rename, it keeps a write that comes between the two. On an error the caller removes the draft.
func ReplaceIf(dir int, draft, name string, isExpected func() bool) error {
	if fd, err := openPlain(dir, draft); err == nil {
		// ext4 does this by itself before a rename replaces a file, lest a power cut leave it empty, but not before an exchange.
		_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		unix.Close(fd)
	}
	return displacement{dir, name, draft, unix.RENAME_EXCHANGE, isExpected}.make()
}

// RemoveIf is ReplaceIf with no new file. aside is an unused path. The file stays there, and the error is EEXIST,
// if it was being written and another has taken its name meanwhile.
func RemoveIf(dir int, aside, name string, isExpected func() bool) error {
	return displacement{dir, name, aside, unix.RENAME_NOREPLACE, isExpected}.make()
}

// displacement moves a file aside, and deletes it there only if nobody has touched it meanwhile. A lease makes
// whoever opens it for writing wait until it is back.
type displacement struct {
	dir         int
	name, aside string
	how         uint // of renameat2
	isExpected  func() bool
}

// errRaced means that the file is at its name, and needs another look.
var errRaced = errors.New("it is being changed")

func (d displacement) make() error {
	const attempts = 8
	for range attempts {
		if err := d.attempt(); !errors.Is(err, errRaced) {
			return err
		}
	}
	if !d.isExpected() { // a program that only keeps opening the file must not keep it in place
		return ErrChanged
	}
	return d.force()
}

func (d displacement) attempt() error {
	leased := false
	fd, err := openPlain(d.dir, d.name)
	if err == nil {
		defer unix.Close(fd)
		leased = AwaitLease(fd, unix.F_RDLCK)
		defer EndLease(fd) // a child that has yet to exec would keep it past the close
	}
	before := d.versionAt(d.name)
	switch {
	case !d.isExpected():
		return ErrChanged
	case before.kind == 0 && d.how == unix.RENAME_EXCHANGE:
		return d.settle(unix.Renameat2(d.dir, d.aside, d.dir, d.name, unix.RENAME_NOREPLACE))
	case before.kind != unix.S_IFREG:
		return d.force()
	}
	// In this order, the last event that inotify reports for the name is the arrival of the new file.
	if err := unix.Renameat2(d.dir, d.name, d.dir, d.aside, d.how); err != nil {
		return d.settle(err)
	}
	if d.versionAt(d.aside) == before && (!leased || hasLease(fd)) {
		return unix.Unlinkat(d.dir, d.aside, 0)
	}
	if d.how == unix.RENAME_EXCHANGE {
		err = unix.Renameat2(d.dir, d.name, d.dir, d.aside, d.how)
	} else {
		err = unix.Renameat2(d.dir, d.aside, d.dir, d.name, d.how)
	}
	if err != nil {
		return err
	}
	return errRaced
}

// settle interprets the outcome of a rename with flags, which NFS does not know, or to another file system.
func (d displacement) settle(err error) error {
	switch {
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EXDEV):
		return d.force()
	case errors.Is(err, unix.EEXIST), errors.Is(err, unix.ENOENT):
		return errRaced
	}
	return err
}

func (d displacement) force() error {
	if d.how == unix.RENAME_EXCHANGE {
		return unix.Renameat(d.dir, d.aside, d.dir, d.name)
	}
	return unix.Unlinkat(d.dir, d.name, 0)
}

// contentVersion stays the same when a file is renamed. It is zero for a missing one.
type contentVersion struct {
	inode    Inode
	kind     uint32
	size     int64
	modified unix.Timespec
}

func (d displacement) versionAt(name string) contentVersion {
	var stat unix.Stat_t
	_ = unix.Fstatat(d.dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return contentVersion{InodeOf(&stat), stat.Mode & unix.S_IFMT, stat.Size, stat.Mtim}
}

func openPlain(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}
