package gate

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

var (
	// errLeftToKernel lets the caller make the call itself. That is safe only where Landlock would
	// stop the call if its path were swapped for a file's.
	errLeftToKernel = errors.New("left to the kernel")
	// errNoReader means that the open of a FIFO must wait.
	errNoReader = errors.New("the FIFO has no reader yet")
)

// screen answers the calls that would change nothing, as the kernel would, so that only real
// attempts are judged: `mkdir -p /usr` is no refusal. It also tells OpCreate from OpWrite.
func screen(c *Change) error {
	switch c.Op {
	case policy.OpWrite:
		return screenOpen(c)
	case policy.OpMkdir, policy.OpMknod, policy.OpSymlink:
		return when(c.At.Exists, unix.EEXIST)
	default:
		return screenExisting(c)
	}
}

func screenExisting(c *Change) error {
	switch {
	case c.Op == policy.OpRename && (c.At.dots || c.To.dots):
		return unix.EBUSY
	case !c.At.Exists:
		return unix.ENOENT
	case c.At.slash && !c.At.IsDir():
		return unix.ENOTDIR
	case c.Op == policy.OpDelete:
		return screenDelete(c)
	case c.Op == policy.OpRename:
		return screenRename(c)
	case c.Op == policy.OpLink:
		return when(c.To.Exists, unix.EEXIST)
	case policy.Within(c.At.Path, "/proc"): // uid 0 could change the modes of the host's /proc
		return unix.EPERM
	case c.Op == policy.OpTruncate && c.At.IsDir():
		return unix.EISDIR
	case c.Op == policy.OpTruncate:
		return when(c.At.kind() != unix.S_IFREG || c.Size < 0, unix.EINVAL)
	}
	return nil
}

func when(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}

func screenOpen(c *Change) error {
	access, creates := c.Flags&unix.O_ACCMODE, c.Flags&unix.O_CREAT != 0
	writes := access == unix.O_WRONLY || access == unix.O_RDWR
	switch {
	case c.Flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return unix.EOPNOTSUPP // a file with no name cannot be judged; callers fall back to a named one
	case !c.At.Exists && !creates:
		return unix.ENOENT
	case c.At.slash && creates:
		return unix.EISDIR
	case c.At.Exists && creates && c.Flags&unix.O_EXCL != 0:
		return unix.EEXIST
	case c.At.IsDir():
		return unix.EISDIR
	case c.At.kind() == unix.S_IFLNK:
		return unix.ELOOP
	case c.At.slash:
		return unix.ENOTDIR
	case !c.At.Exists:
		c.Op = policy.OpCreate
		return nil
	case !writes && c.Flags&unix.O_TRUNC == 0: // only a read
		return errLeftToKernel
	case policy.Within(c.At.Path, "/proc"), c.At.kind() != unix.S_IFREG && c.At.kind() != unix.S_IFIFO:
		return leaveOpen(c.Flags)
	}
	return nil
}

// leaveOpen leaves an open to the kernel, unless it truncates without asking to write, which
// Landlock would not notice.
func leaveOpen(flags int) error {
	if access := flags & unix.O_ACCMODE; flags&unix.O_TRUNC != 0 && access != unix.O_WRONLY && access != unix.O_RDWR {
		return unix.EINVAL
	}
	return errLeftToKernel
}

func screenDelete(c *Change) error {
	switch folder := c.Flags&unix.AT_REMOVEDIR != 0; {
	case c.Flags&^unix.AT_REMOVEDIR != 0:
		return unix.EINVAL
	case !folder:
		return when(c.At.IsDir(), unix.EISDIR)
	case !c.At.IsDir():
		return unix.ENOTDIR
	}
	return when(c.At.dots, unix.EINVAL)
}

func screenRename(c *Change) error {
	switch {
	case c.Flags != 0 && c.Flags != unix.RENAME_NOREPLACE && c.Flags != unix.RENAME_EXCHANGE:
		return unix.EINVAL
	case c.Flags == unix.RENAME_NOREPLACE && c.To.Exists:
		return unix.EEXIST
	}
	return when(c.Flags == unix.RENAME_EXCHANGE && !c.To.Exists, unix.ENOENT)
}
