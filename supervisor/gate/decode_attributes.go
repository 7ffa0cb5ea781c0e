package gate

import (
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// The kernel's limits on an extended attribute.
const (
	maxAttributeName  = 256
	maxAttributeValue = 64 << 10
)

// xattrArguments is the kernel's struct xattr_args.
type xattrArguments struct {
	value       uint64 // an address
	size, flags uint32
}

// fileAttributes is the kernel's struct file_attr: the flags that chattr sets, and hints for allocation.
type fileAttributes [3]uint64

// decodeAttributes covers the calls that change a file's times, owner, flags or extended attributes.
func (d *decoder) decodeAttributes(number int32) request {
	const link = unix.AT_SYMLINK_NOFOLLOW
	switch number {
	case unix.SYS_UTIMENSAT:
		return d.utimensat()
	case unix.SYS_FCHOWN:
		return d.chown(d.descriptor(), d.int(1), d.int(2))
	case unix.SYS_FCHOWNAT:
		return d.chown(d.nameWithFlags(4), d.int(2), d.int(3))
	case unix.SYS_SETXATTR:
		return d.setxattr(d.name(0).followed())
	case unix.SYS_LSETXATTR:
		return d.setxattr(d.name(0).with(link))
	case unix.SYS_FSETXATTR:
		return d.setxattr(d.descriptor())
	case unix.SYS_SETXATTRAT:
		var args xattrArguments
		d.requireCall(number)
		readExtensible(d, 4, &args)
		return d.setAttribute(d.optionalName(2), 3, args)
	case unix.SYS_REMOVEXATTR:
		return d.removeAttribute(d.name(0).followed(), 1)
	case unix.SYS_LREMOVEXATTR:
		return d.removeAttribute(d.name(0).with(link), 1)
	case unix.SYS_FREMOVEXATTR:
		return d.removeAttribute(d.descriptor(), 1)
	case unix.SYS_REMOVEXATTRAT:
		d.requireCall(number)
		return d.removeAttribute(d.optionalName(2), 3)
	case unix.SYS_FILE_SETATTR:
		d.requireCall(number)
		return d.fileSetattr()
	}
	return d.decodeLegacy(number)
}

func touch(at operand, apply func(path string) error) request {
	return request{Change: Change{Op: policy.OpTouch, touch: apply}, at: at}
}

// times reads the times of access and modification. Nil stands for the present.
func (d *decoder) times(i int) []unix.Timespec {
	if d.args[i] == 0 {
		return nil
	}
	var times [2]unix.Timespec
	read(d, i, &times)
	return times[:]
}

func (d *decoder) utimensat() request {
	times := d.times(2)
	if times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		d.fail(errNothingToDo) // the kernel does not even look at the path
	}
	return setTimes(d.nameWithFlags(3), times)
}

func setTimes(at operand, times []unix.Timespec) request {
	return touch(at, func(path string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0) })
}

func (d *decoder) chown(at operand, uid, gid int) request {
	uid, gid = d.thread.outerID("uid_map", uid, unix.Geteuid()), d.thread.outerID("gid_map", gid, unix.Getegid())
	return touch(at, func(path string) error { return unix.Chown(path, uid, gid) })
}

func (d *decoder) fileSetattr() request {
	var attributes fileAttributes
	readExtensible(d, 2, &attributes)
	return touch(d.optionalName(4), func(path string) error {
		name, here := append([]byte(path), 0), unix.AT_FDCWD
		_, _, errno := unix.Syscall6(unix.SYS_FILE_SETATTR, uintptr(here), uintptr(unsafe.Pointer(&name[0])),
			uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0, 0)
		return when(errno != 0, errno)
	})
}

// attributeName refuses other ACLs than POSIX's, as their effect on a file's mode is unknown. Tools then use chmod.
func (d *decoder) attributeName(i int) string {
	name, err := d.thread.text(d.args[i], maxAttributeName, unix.ERANGE)
	d.fail(err)
	d.fail(when(name == "", unix.ERANGE))
	d.fail(when(strings.HasPrefix(name, "system.") && name != linux.AccessACL && name != linux.DefaultACL, unix.EOPNOTSUPP))
	return name
}

func (d *decoder) setxattr(at operand) request {
	return d.setAttribute(at, 1, xattrArguments{d.args[2], uint32(min(d.args[3], maxAttributeValue+1)), uint32(d.args[4])})
}

// setAttribute takes the attribute's name from argument i. Setting an access ACL is an OpChmod.
func (d *decoder) setAttribute(at operand, i int, args xattrArguments) request {
	d.fail(when(args.flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0, unix.EINVAL))
	name := d.attributeName(i)
	if args.size > maxAttributeValue {
		d.fail(unix.E2BIG)
		return request{}
	}
	value, err := d.thread.bytes(args.value, int(args.size))
	d.fail(err)
	r := touch(at, func(path string) error { return unix.Setxattr(path, name, value, int(args.flags)) })
	switch mode, sets := aclMode(value); {
	case sets && name == linux.AccessACL:
		r.Op, r.Mode = policy.OpChmod, mode
	case sets && name == linux.DefaultACL && mode&unix.S_IRUSR == 0:
		d.fail(unix.EOPNOTSUPP) // handlers tell from the umask that a new file will be readable
	}
	return r
}

func (d *decoder) removeAttribute(at operand, i int) request {
	name := d.attributeName(i)
	return touch(at, func(path string) error { return unix.Removexattr(path, name) })
}
