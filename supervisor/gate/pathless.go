package gate

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// deletedMark follows the path that /proc shows for a deleted file.
const deletedMark = " (deleted)"

// pathless is a file that a descriptor refers to but that has no path in the run: a pipe, a deleted
// file, one made with O_TMPFILE, or a host file that came in as stdio. Whoever receives it closes fd.
type pathless struct {
	fd    int // O_PATH
	stat  unix.Stat_t
	shown string // the target of its link in /proc

	// writable is set for a file that was deleted but still has a link, if the caller's descriptor can write
	// to it. The link is the undo journal's, which keeps a copy too of a file that was deleted while open for writing.
	writable bool
	linked   bool // Apply has given it a name
}

func (*pathless) Error() string { return "the file has no path in the sandbox" }

func (p *pathless) kind() uint32 { return p.stat.Mode & unix.S_IFMT }

// isRunsOwn reports whether the run may change this regular file unjudged: that can damage neither a host file nor
// what the undo journal has saved.
func (p *pathless) isRunsOwn() bool {
	return p.kind() == unix.S_IFREG && (p.stat.Nlink == 0 || p.writable)
}

// isTmpfile recognises the name that the kernel shows for a file made with O_TMPFILE.
func (p *pathless) isTmpfile() bool {
	return p.isRunsOwn() && strings.HasSuffix(p.shown, "/#"+strconv.FormatUint(p.stat.Ino, 10)+deletedMark)
}

// pathOfDescriptor returns the path of the file behind one of the caller's descriptors and the inode at that path, or a *pathless error.
func (r *resolver) pathOfDescriptor(fd int) (string, linux.Inode, error) {
	held, err := r.thread.hold(fd)
	if err != nil {
		return "", linux.Inode{}, err
	}
	name, inode, err := r.pathOfHeld(held)
	if file, ok := errors.AsType[*pathless](err); ok {
		file.writable = strings.HasSuffix(file.shown, deletedMark) && file.stat.Nlink > 0 && r.thread.writesTo(fd, &file.stat)
	}
	return name, inode, err
}

// pathOfHeld is pathOfDescriptor for a file that the gate holds open. It closes that, or passes it on in the error.
func (r *resolver) pathOfHeld(held int) (name string, inode linux.Inode, err error) {
	file := &pathless{fd: held}
	file.shown, err = r.thread.readlink(unix.AT_FDCWD, linux.FdPath(held))
	if err = errors.Join(err, unix.Fstat(held, &file.stat)); err != nil {
		unix.Close(held)
		return "", linux.Inode{}, err
	}
	var stat unix.Stat_t
	found, err := linux.OpenIn(r.root, file.shown, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err == nil {
		err = errors.Join(unix.Fstat(found, &stat), unix.Close(found))
	}
	if inode = linux.InodeOf(&stat); err == nil && (inode == linux.InodeOf(&file.stat) || file.isCover()) {
		unix.Close(held)
		return file.shown, inode, nil
	}
	if now, _ := r.thread.readlink(unix.AT_FDCWD, linux.FdPath(held)); now == file.shown+deletedMark && unix.Fstat(held, &file.stat) == nil {
		file.shown = now // it was deleted just now
	}
	return "", linux.Inode{}, file
}

// isCover reports whether the file is mounted by itself, as the copy of a masked or held file is. It then
// stands for the real file at its path, which is the one that the gate's own copy of the mounts has.
func (p *pathless) isCover() bool {
	var info unix.Statx_t
	return p.kind() == unix.S_IFREG && unix.Statx(p.fd, "", unix.AT_EMPTY_PATH, 0, &info) == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// applyPathless serves any call but a link on a file that has no path. No handler sees it.
func applyPathless(c *Change, file *pathless) (err error) {
	switch {
	case c.opensTmpfile():
		return either(file.kind() == unix.S_IFDIR, unix.ENOENT, unix.ENOTDIR)
	case c.Op == policy.OpWrite && file.isRunsOwn():
		c.Opened, err = unix.Open(linux.FdPath(file.fd), c.Flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	case c.Op == policy.OpWrite:
		return leaveOpen(c.Flags)
	case file.isRunsOwn(), file.stat.Nlink == 0, file.kind() == unix.S_IFSOCK, strings.HasPrefix(file.shown, "pipe:"):
		return alter(c, file.fd)
	}
	return unix.EPERM
}

// linkAsCreate turns the link of a pathless file to c.To into the OpCreate of a file that has content at once.
func linkAsCreate(c *Change, file *pathless) error {
	if err := screenNewName(&c.To); err != nil {
		return err
	}
	if !file.isTmpfile() {
		return either(strings.HasSuffix(file.shown, deletedMark) && !strings.HasPrefix(file.shown, "/memfd:"), unix.ENOENT, unix.EXDEV)
	}
	from, fromErr := mountOf(file.fd, "")
	to, toErr := mountOf(c.To.Dir, "")
	if err := errors.Join(fromErr, toErr, when(from != to, unix.EXDEV)); err != nil {
		return err
	}
	c.Op, c.At, c.To, c.tmpfile = policy.OpCreate, c.To, Entry{}, file
	c.Flags, c.Mode = unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC, file.stat.Mode&modeBits
	return nil
}

// link gives the file the name of c.At, and stands in for the open that an OpCreate would make.
func (p *pathless) link(c *Change) (err error) {
	if err := unix.Linkat(unix.AT_FDCWD, linux.FdPath(p.fd), c.At.Dir, c.At.Name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	p.linked = true
	c.Opened, err = unix.FcntlInt(uintptr(p.fd), unix.F_DUPFD_CLOEXEC, 0)
	return err
}

// finishLink closes what the handlers have opened. If they took the content to a file of their own, it is copied there.
func (p *pathless) finishLink(c *Change) error {
	target := os.NewFile(uintptr(c.Opened), c.At.Path)
	defer target.Close()
	if c.Opened = -1; p.linked {
		return nil
	}
	source, err := os.Open(linux.FdPath(p.fd))
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = io.Copy(target, source)
	return err
}
