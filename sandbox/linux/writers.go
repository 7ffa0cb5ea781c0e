package linux

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// HasWriters reports whether any process may have the file open for writing. fd is a read-only descriptor
// for a file of the caller's. On a file system without leases the answer is always true.
func HasWriters(fd int) bool { return tryLease(fd) != nil }

// SurelyHasWriters is false where HasWriters cannot tell. NFS and SMB answer as for a writer unless the server has delegated the file.
func SurelyHasWriters(fd int) bool { return meansInUse(fd, tryLease(fd)) }

func meansInUse(fd int, leaseError error) bool {
	var fs unix.Statfs_t
	if !errors.Is(leaseError, unix.EAGAIN) || unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	return fs.Type != unix.NFS_SUPER_MAGIC && fs.Type != unix.SMB2_SUPER_MAGIC && fs.Type != unix.CIFS_SUPER_MAGIC
}

// tryLease asks for a read lease, which the kernel grants only while there is no writer.
func tryLease(fd int) error {
	err := setLease(fd, unix.F_RDLCK)
	if err == nil {
		EndLease(fd)
	}
	return err
}

// AwaitLease takes a lease, and reports whether it has. Until that ends, an open by anyone else waits: for F_RDLCK one for writing,
// and for F_WRLCK any. If the file is open in that way already, it gives that program some time to close it.
func AwaitLease(fd, kind int, patience time.Duration) bool {
	err := setLease(fd, kind)
	for start := time.Now(); meansInUse(fd, err) && time.Since(start) < patience; err = setLease(fd, kind) {
		time.Sleep(500 * time.Microsecond)
	}
	return err == nil
}

// EndLease does nothing if there is none.
func EndLease(fd int) { _ = setLease(fd, unix.F_UNLCK) }

func setLease(fd, kind int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
	return err
}

// hasLease is false once an open is waiting for a read lease to end.
func hasLease(fd int) bool {
	kind, err := unix.FcntlInt(uintptr(fd), unix.F_GETLEASE, 0)
	return err == nil && kind == unix.F_RDLCK
}
