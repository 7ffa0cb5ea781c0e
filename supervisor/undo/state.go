package undo

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// inode names a file for as long as it exists. Numbers are reused after that.
type inode struct{ dev, ino uint64 }

// state describes what a name holds. A zero mode means nothing.
type state struct {
	inode
	mode   uint32 // type and permissions
	links  uint64
	size   int64
	mtime  int64  // nanoseconds since 1970
	target string // of a symlink
	holes  int64  // how much of size takes no room on disk

	attrs attributes // only in the records that need them
}

func (s state) dataSize() int64 { return s.size - s.holes }

func (s state) exists() bool    { return s.mode != 0 }
func (s state) format() uint32  { return s.mode & unix.S_IFMT }
func (s state) perm() uint32    { return s.mode &^ unix.S_IFMT }
func (s state) isDir() bool     { return s.format() == unix.S_IFDIR }
func (s state) isRegular() bool { return s.format() == unix.S_IFREG }

// isShared reports whether the file has another name.
func (s state) isShared() bool { return s.links > 1 && !s.isDir() }

// sameData reports whether two states of one file show no write between them.
func (s state) sameData(other state) bool {
	if s.isRegular() {
		return other.isRegular() && s.size == other.size && s.mtime == other.mtime
	}
	return s.format() == other.format() && s.target == other.target
}

// same compares the mode too. It ignores the inode number, which a restored file does not keep.
func (s state) same(other state) bool { return s.mode == other.mode && s.sameData(other) }

func stateOf(stat *unix.Stat_t) state {
	return state{
		inode: inode{stat.Dev, stat.Ino}, mode: stat.Mode, size: stat.Size, mtime: stat.Mtim.Nano(), holes: max(stat.Size-stat.Blocks*512, 0),
		links: uint64(stat.Nlink), //nolint:unconvert // narrower on arm64
	}
}

func stateOfFd(fd int) (state, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stateOf(&stat), err
}

// place is a name in an open folder, and the path that leads there on the host.
type place struct {
	host *host
	dir  int
	name string
	path string
}

// look never follows a symlink.
func (p place) look() (state, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); errors.Is(err, unix.ENOENT) {
		return state{}, nil
	} else if err != nil {
		return state{}, err
	}
	return p.describe(&stat)
}

func (p place) describe(stat *unix.Stat_t) (state, error) {
	found := stateOf(stat)
	if found.format() != unix.S_IFLNK {
		return found, nil
	}
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(p.dir, p.name, target[:])
	found.target = string(target[:max(n, 0)])
	return found, err
}

// renameTo fails if the target exists.
func (p place) renameTo(target place) error {
	return unix.Renameat2(p.dir, p.name, target.dir, target.name, unix.RENAME_NOREPLACE)
}

func (p place) setTime(mtime int64) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(mtime)}
	return unix.UtimesNanoAt(p.dir, p.name, times, unix.AT_SYMLINK_NOFOLLOW)
}

// stamp is a time in nanoseconds since 1970 that no other record of the journal has, and so the
// name of a record and of the files saved with it.
type stamp int64

func (s stamp) time() time.Time { return time.Unix(0, int64(s)) }
