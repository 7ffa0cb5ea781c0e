package gate

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// The kernel's limits on an extended attribute.
const (
	maxAttributeName  = 256
	maxAttributeValue = 64 << 10
)

// decodeTouch covers the calls that change a file's times, owner or extended attributes.
func (d *decoder) decodeTouch(number int32) request {
	const link = unix.AT_SYMLINK_NOFOLLOW
	switch number {
	case unix.SYS_UTIMENSAT:
		return setTimes(d.nameAt(0).with(d.int(3)), d.times(2, 1))
	case unix.SYS_FCHOWN:
		return d.chown(d.descriptor(), d.int(1), d.int(2))
	case unix.SYS_FCHOWNAT:
		return d.chown(d.nameAt(0).with(d.int(4)), d.int(2), d.int(3))
	case unix.SYS_SETXATTR:
		return d.setAttribute(d.name(0).followed())
	case unix.SYS_LSETXATTR:
		return d.setAttribute(d.name(0).with(link))
	case unix.SYS_FSETXATTR:
		return d.setAttribute(d.descriptor())
	case unix.SYS_REMOVEXATTR:
		return d.removeAttribute(d.name(0).followed())
	case unix.SYS_LREMOVEXATTR:
		return d.removeAttribute(d.name(0).with(link))
	case unix.SYS_FREMOVEXATTR:
		return d.removeAttribute(d.descriptor())
	}
	return d.decodeLegacy(number)
}

func touch(at operand, apply func(path string) error) request {
	return request{Change: Change{Op: policy.OpTouch, touch: apply}, at: at}
}

// times reads two pairs of seconds and fractions, each fraction being so many nanoseconds.
// Nil stands for the present.
func (d *decoder) times(i int, nanoseconds int64) []unix.Timespec {
	if d.args[i] == 0 {
		return nil
	}
	times := make([]unix.Timespec, 2)
	d.read(i, times)
	times[0].Nsec *= nanoseconds
	times[1].Nsec *= nanoseconds
	return times
}

func (d *decoder) read(i int, into []unix.Timespec) {
	data, err := d.thread.bytes(d.args[i], binary.Size(into))
	if err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, into)
	}
	d.fail(err)
}

func setTimes(at operand, times []unix.Timespec) request {
	return touch(at, func(path string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0) })
}

func (d *decoder) chown(at operand, uid, gid int) request {
	uid, gid = d.thread.outerID("uid_map", uid, unix.Geteuid()), d.thread.outerID("gid_map", gid, unix.Getegid())
	return touch(at, func(path string) error { return unix.Chown(path, uid, gid) })
}

// attributeName refuses other ACLs than POSIX's, as their effect on a file's mode is unknown. Tools then use chmod.
func (d *decoder) attributeName() string {
	name, err := d.thread.text(d.args[1], maxAttributeName, unix.ERANGE)
	if d.fail(err); strings.HasPrefix(name, "system.") && name != accessACL && name != defaultACL {
		d.fail(unix.EOPNOTSUPP)
	}
	return name
}

func (d *decoder) setAttribute(at operand) request {
	name, flags := d.attributeName(), d.int(4)
	if d.args[3] > maxAttributeValue {
		d.fail(unix.E2BIG)
		return request{}
	}
	value, err := d.thread.bytes(d.args[2], int(d.args[3]))
	d.fail(err)
	r := touch(at, func(path string) error { return unix.Setxattr(path, name, value, flags) })
	switch mode, sets := aclMode(value); {
	case sets && name == accessACL:
		r.Op, r.Mode = policy.OpChmod, mode
	case sets && name == defaultACL && mode&unix.S_IRUSR == 0:
		d.fail(unix.EOPNOTSUPP) // handlers tell from the umask that a new file will be readable
	}
	return r
}

func (d *decoder) removeAttribute(at operand) request {
	name := d.attributeName()
	return touch(at, func(path string) error { return unix.Removexattr(path, name) })
}
