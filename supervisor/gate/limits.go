package gate

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// applyCallersSettings applies the caller's umask and resource limits to a change. The kernel would
// use the gate's, since the gate makes the call.
func applyCallersSettings(t *thread, c *Change) (err error) {
	if c.Op == policy.OpTruncate && c.Size > c.At.Stat.Size && uint64(c.Size) > softLimit(t, unix.RLIMIT_FSIZE) {
		if !c.isAbandoned() {
			_ = unix.Tgkill(linux.ReadStatus(t.tid).Int("Tgid"), t.tid, unix.SIGXFSZ) // fails only if the caller was killed
		}
		return unix.EFBIG
	}
	makes := c.Op == policy.OpCreate || c.Op == policy.OpMkdir || c.Op == policy.OpMknod || c.opensTmpfile()
	// Passing the descriptor in would fail too, but only after the file was made or emptied.
	needsRoom := c.Op == policy.OpCreate || c.Op == policy.OpWrite && c.Flags&unix.O_TRUNC != 0
	if !makes && !needsRoom {
		return nil
	}
	creator, known := t.gate.readCreator(t.tid)
	if needsRoom && !creator.HasRoom && isOutOfDescriptors(t) {
		return unix.EMFILE
	}
	if c.Umask = creator.Umask; makes && !known {
		c.Umask, err = t.umask()
	}
	return err
}

func softLimit(t *thread, resource int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(t.tid, resource, nil, &limit) != nil {
		return unix.RLIM_INFINITY
	}
	return limit.Cur
}

// isOutOfDescriptors looks for a free number from the limit downwards. The kernel hands out the
// lowest first, so one try nearly always settles it.
func isOutOfDescriptors(t *thread) bool {
	limit := softLimit(t, unix.RLIMIT_NOFILE)
	if limit == unix.RLIM_INFINITY {
		return false
	}
	for fd := int(limit) - 1; fd >= 0; fd-- {
		if !t.hasDescriptor(fd) {
			return false
		}
	}
	return true
}

// hasDescriptor compares the descriptor with itself, which is far cheaper than a look at /proc. The kernel
// refuses that for a thread that is not dumpable.
func (t *thread) hasDescriptor(fd int) bool {
	const compareFiles = 0 // KCMP_FILE
	_, _, errno := unix.RawSyscall6(unix.SYS_KCMP, uintptr(t.tid), uintptr(t.tid), compareFiles, uintptr(fd), uintptr(fd), 0)
	if errno == 0 || errno == unix.EBADF {
		return errno == 0
	}
	_, err := t.pathOf(fd)
	return err == nil || errors.Is(err, unix.ENAMETOOLONG)
}
