package gate

import (
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// operand is a path argument of a call.
type operand struct {
	dir          int // a descriptor of the caller, or AT_FDCWD
	path         string
	follow       bool // a symlink at the end stands for its target
	byDescriptor bool // dir is the file itself
}

// request is a call that changes a file, with its arguments copied out of the caller.
type request struct {
	Change
	at, to operand
}

// decoder reads the arguments of one call. It keeps the first error, so that each call is one expression.
type decoder struct {
	thread *thread
	args   [6]uint64
	err    error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) int(i int) int     { return int(int32(d.args[i])) }
func (d *decoder) mode(i int) uint32 { return uint32(uint16(d.args[i])) }

func (d *decoder) text(i int) string {
	text, err := d.thread.path(d.args[i])
	d.fail(err)
	return text
}

// name is a path relative to the working folder.
func (d *decoder) name(i int) operand { return operand{dir: unix.AT_FDCWD, path: d.text(i)} }

// nameAt is a directory descriptor followed by a path.
func (d *decoder) nameAt(i int) operand { return operand{dir: d.int(i), path: d.text(i + 1)} }

// descriptor is the first argument of a call that takes no path.
func (d *decoder) descriptor() operand {
	if d.int(0) < 0 {
		d.fail(unix.EBADF)
	}
	return operand{dir: d.int(0), byDescriptor: true}
}

func (o operand) followed() operand { return o.with(0) }

// with applies AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. A trailing slash follows a symlink regardless.
func (o operand) with(flags int) operand {
	o.follow = flags&unix.AT_SYMLINK_NOFOLLOW == 0 || strings.HasSuffix(o.path, "/")
	o.byDescriptor = flags&unix.AT_EMPTY_PATH != 0 && o.path == ""
	return o
}

// decode covers the calls that every architecture has.
func (d *decoder) decode(number int32) request {
	switch number {
	case unix.SYS_OPENAT:
		return open(d.nameAt(0), d.int(2), d.mode(3))
	case unix.SYS_TRUNCATE:
		return request{Change: Change{Op: policy.OpTruncate, Size: int64(d.args[1])}, at: d.name(0).followed()}
	case unix.SYS_UNLINKAT:
		return remove(d.nameAt(0), d.int(2))
	case unix.SYS_RENAMEAT:
		return rename(d.nameAt(0), d.nameAt(2), 0)
	case unix.SYS_RENAMEAT2:
		return rename(d.nameAt(0), d.nameAt(2), d.int(4))
	case unix.SYS_LINKAT:
		return link(d.nameAt(0), d.nameAt(2), d.int(4))
	case unix.SYS_SYMLINKAT:
		return symlink(d.text(0), d.nameAt(1))
	case unix.SYS_MKDIRAT:
		return withMode(policy.OpMkdir, d.nameAt(0), d.mode(2))
	case unix.SYS_MKNODAT:
		return withMode(policy.OpMknod, d.nameAt(0), d.mode(2))
	case unix.SYS_FCHMOD:
		return withMode(policy.OpChmod, d.descriptor(), d.mode(1))
	case unix.SYS_FCHMODAT:
		return withMode(policy.OpChmod, d.nameAt(0).followed(), d.mode(2))
	}
	return d.decodeTouch(number)
}

func open(at operand, flags int, mode uint32) request {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	at.follow = flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
	return request{Change: Change{Op: policy.OpWrite, Flags: flags, Mode: mode & 0o1777}, at: at}
}

func remove(at operand, flags int) request {
	return request{Change: Change{Op: policy.OpDelete, Flags: flags}, at: at}
}

func rename(at, to operand, flags int) request {
	return request{Change: Change{Op: policy.OpRename, Flags: flags}, at: at, to: to}
}

func link(at, to operand, flags int) request {
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	return request{Change: Change{Op: policy.OpLink}, at: at.with(flags), to: to}
}

func symlink(target string, at operand) request {
	return request{Change: Change{Op: policy.OpSymlink, Target: target}, at: at}
}

func withMode(op policy.Op, at operand, mode uint32) request {
	return request{Change: Change{Op: op, Mode: mode}, at: at}
}
