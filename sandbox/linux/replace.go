package linux

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// ErrChanged is the error for a file that someone else has changed first.
var ErrChanged = errors.New("it was changed just now, and is left as it is")

// TempPrefix starts the name of a file of the user's that is on its way into or out of place. The read guard refuses such a file,
// as its name no longer tells which rules apply.
const TempPrefix = ".ack-run-"

// ReplaceIf renames draft to name, both relative to dir, if isExpected approves of what is at name. Unlike a check
// before a rename, it keeps a write that comes between the two. On an error the caller removes the draft.
func ReplaceIf(dir int, draft, name string, isExpected func() bool) error {
	if fd, err := openPlain(dir, draft); err == nil {
		// ext4 does this by itself before a rename replaces a file, lest a power cut leave it empty, but not before an exchange.
		_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		unix.Close(fd)
	}
	d := displacement{dir: dir, name: name, aside: draft, how: unix.RENAME_EXCHANGE, isExpected: isExpected}
	d.draft = d.versionAt(draft).inode
	return d.make()
}

// RemoveIf is ReplaceIf with no new file. aside is an unused path. The file stays there, and the error is EEXIST,
// if it was being written and another has taken its name meanwhile.
func RemoveIf(dir int, aside, name string, isExpected func() bool) error {
	return displacement{dir: dir, name: name, aside: aside, how: unix.RENAME_NOREPLACE, isExpected: isExpected}.make()
}

// displacement moves a file aside, and deletes it there only if nobody has touched it meanwhile. A lease makes
// whoever opens it for writing wait until it is back.
type displacement struct {
	dir         int
	name, aside string
	draft       Inode // what is at aside, for an exchange
	how         uint  // of renameat2
	isExpected  func() bool
}

// The outcomes of an attempt that leave the file at its name.
var (
	errRaced     = errors.New("it is being changed")
	errImmovable = errors.New("it cannot be moved aside")
)

// How long a program that has the file open for writing gets to close it.
const (
	firstPatience = 100 * time.Millisecond
	totalPatience = time.Second // once it has opened the file during an attempt, and so is about to write
)

func (d displacement) make() error {
	end := time.Now().Add(totalPatience)
	err := d.attempt(firstPatience)
	for errors.Is(err, errRaced) && time.Now().Before(end) {
		time.Sleep(100 * time.Microsecond) // for the program whose open has waited
		err = d.attempt(time.Until(end))
	}
	switch { // a program that only keeps opening the file must not keep it in place
	case !errors.Is(err, errRaced) && !errors.Is(err, errImmovable):
		return err
	case !d.isExpected():
		return ErrChanged
	case d.how == unix.RENAME_EXCHANGE:
		return unix.Renameat(d.dir, d.aside, d.dir, d.name)
	}
	return unix.Unlinkat(d.dir, d.name, 0)
}

func (d displacement) attempt(patience time.Duration) error {
	leased := false
	fd, err := openPlain(d.dir, d.name)
	if err == nil {
		defer unix.Close(fd)
		leased = AwaitLease(fd, unix.F_RDLCK, patience)
		defer EndLease(fd) // a child that has yet to exec would keep it past the close
	}
	before := d.versionAt(d.name)
	switch {
	case !d.isExpected():
		return ErrChanged
	case before.kind == 0 && d.how == unix.RENAME_EXCHANGE:
		err := unix.Renameat2(d.dir, d.aside, d.dir, d.name, unix.RENAME_NOREPLACE)
		return outcomeOf(err, unix.EEXIST)
	case before.kind != unix.S_IFREG:
		return errImmovable
	}
	// In this order, the last event that inotify reports for the name is the arrival of the new file.
	if err := unix.Renameat2(d.dir, d.name, d.dir, d.aside, d.how); err != nil {
		return outcomeOf(err, unix.ENOENT)
	}
	if d.versionAt(d.aside) == before && (!leased || hasLease(fd)) {
		return unix.Unlinkat(d.dir, d.aside, 0)
	}
	return cmp.Or(d.moveBack(), errRaced)
}

// outcomeOf interprets a rename with flags, which NFS, SMB and many FUSE servers do not know. raced is the error of a lost race.
func outcomeOf(err error, raced unix.Errno) error {
	switch {
	case errors.Is(err, raced):
		return errRaced
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EXDEV), errors.Is(err, unix.EEXIST):
		return errImmovable
	}
	return err
}

func (d displacement) moveBack() error {
	if d.how != unix.RENAME_EXCHANGE {
		return unix.Renameat2(d.dir, d.aside, d.dir, d.name, d.how)
	}
	if err := unix.Renameat2(d.dir, d.name, d.dir, d.aside, d.how); err != nil || d.versionAt(d.aside).inode == d.draft {
		return err
	}
	return cmp.Or(unix.Renameat(d.dir, d.aside, d.dir, d.name), ErrChanged) // a second save had replaced the draft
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
