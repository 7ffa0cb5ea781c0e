package linux

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// The extended attributes that hold POSIX ACLs.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
)

// CopyACL gives a file the ACL of another, or none if that has none, as far as the caller may. A new ACL also sets the mode.
func CopyACL(from, to int) {
	switch acl := readACL(from); {
	case bytes.Equal(acl, readACL(to)):
	case len(acl) == 0:
		_ = unix.Fremovexattr(to, AccessACL)
	default:
		_ = unix.Fsetxattr(to, AccessACL, acl, 0)
	}
}

func readACL(fd int) []byte {
	acl := make([]byte, 4<<10)
	size, err := unix.Getxattr(FdPath(fd), AccessACL, acl)
	if err != nil {
		return nil
	}
	return acl[:size]
}
