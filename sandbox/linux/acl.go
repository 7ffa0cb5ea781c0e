package linux

import (
	"errors"

	"golang.org/x/sys/unix"
)

// The extended attributes that hold POSIX ACLs.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
)

// CopyACL gives a file the ACL of another, or none if that has none, as far as the caller may. An ACL also sets the mode.
func CopyACL(from, to int) {
	acl := make([]byte, 4<<10)
	if size, err := unix.Getxattr(FdPath(from), AccessACL, acl); err == nil {
		_ = unix.Fsetxattr(to, AccessACL, acl[:size], 0)
	} else if errors.Is(err, unix.ENODATA) {
		_ = unix.Fremovexattr(to, AccessACL)
	}
}
