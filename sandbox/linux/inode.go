package linux

import (
	"time"

	"golang.org/x/sys/unix"
)

// Inode identifies a file for as long as it exists.
type Inode struct{ Device, Number uint64 }

// InodeOf returns the Inode that a stat describes.
func InodeOf(stat *unix.Stat_t) Inode { return Inode{stat.Dev, stat.Ino} }

// BirthOf returns when a file was created, in Unix nanoseconds, if STATX_BTIME was asked for and its file system tells.
func BirthOf(stat *unix.Statx_t) (born int64, known bool) {
	if stat.Mask&unix.STATX_BTIME == 0 {
		return 0, false
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec), true
}

// Describe returns the type, inode and attributes of an open file. On an error they are zero.
func Describe(fd int) (info unix.Statx_t) {
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_INO, &info)
	return info
}

// JustChanged reports whether a file changed so recently that a second change could get the same time.
func JustChanged(stat *unix.Stat_t) bool {
	const clockTick = 20 * time.Millisecond
	return time.Since(time.Unix(stat.Ctim.Unix())).Abs() < clockTick
}
