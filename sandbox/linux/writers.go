package linux

import (
	"errors"

	"golang.org/x/sys/unix"
)

// HasWriters reports whether any process may have the file open for writing. fd is a read-only descriptor
// for a file of the caller's. On a file system without leases the answer is always true.
func HasWriters(fd int) bool { return tryLease(fd) != nil }

// SurelyHasWriters is false where HasWriters cannot tell. NFS and SMB answer as for a writer unless the server has delegated the file.
func SurelyHasWriters(fd int) bool {
	var fs unix.Statfs_t
	if !errors.Is(tryLease(fd), unix.EAGAIN) || unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	return fs.Type != unix.NFS_SUPER_MAGIC && fs.Type != unix.SMB2_SUPER_MAGIC && fs.Type != unix.CIFS_SUPER_MAGIC
}

// tryLease asks for a read lease, which the kernel grants only while there is no writer.
func tryLease(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // fails only if the lease is gone already
	}
	return err
}
