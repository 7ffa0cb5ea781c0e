package gate

import (
	"golang.org/x/sys/unix"

	"ack-run/policy"
)

const addressMask = 1<<64 - 1

// decodeLegacy covers the older calls, which arm64 never had.
func (d *decoder) decodeLegacy(number int32) request {
	const microsecond = 1000
	switch number {
	case unix.SYS_OPEN:
		return open(d.name(0), d.int(1), d.mode(2))
	case unix.SYS_CREAT:
		return open(d.name(0), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, d.mode(1))
	case unix.SYS_UNLINK:
		return remove(d.name(0), 0)
	case unix.SYS_RMDIR:
		return remove(d.name(0), unix.AT_REMOVEDIR)
	case unix.SYS_RENAME:
		return rename(d.name(0), d.name(1), 0)
	case unix.SYS_LINK:
		return link(d.name(0), d.name(1), 0)
	case unix.SYS_SYMLINK:
		return symlink(d.text(0), d.name(1))
	case unix.SYS_MKDIR:
		return withMode(policy.OpMkdir, d.name(0), d.mode(1))
	case unix.SYS_MKNOD:
		return withMode(policy.OpMknod, d.name(0), d.mode(1))
	case unix.SYS_CHMOD:
		return withMode(policy.OpChmod, d.name(0).followed(), d.mode(1))
	case unix.SYS_CHOWN:
		return d.chown(d.name(0).followed(), d.int(1), d.int(2))
	case unix.SYS_LCHOWN:
		return d.chown(d.name(0).with(unix.AT_SYMLINK_NOFOLLOW), d.int(1), d.int(2))
	case unix.SYS_UTIME:
		return setTimes(d.name(0).followed(), d.wholeSeconds(1))
	case unix.SYS_UTIMES:
		return setTimes(d.name(0).followed(), d.times(1, microsecond))
	case unix.SYS_FUTIMESAT:
		return setTimes(d.nameAt(0).followed(), d.times(2, microsecond))
	}
	d.fail(unix.ENOSYS)
	return request{}
}

// wholeSeconds reads a struct utimbuf, whose two times fill one Timespec.
func (d *decoder) wholeSeconds(i int) []unix.Timespec {
	if d.args[i] == 0 {
		return nil
	}
	pair := make([]unix.Timespec, 1)
	d.read(i, pair)
	return []unix.Timespec{{Sec: pair[0].Sec}, {Sec: pair[0].Nsec}}
}
