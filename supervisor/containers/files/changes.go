package files

import (
	"cmp"
	"context"
	"io/fs"
	"time"
	"unsafe"

	"github.com/jacobsa/fuse"
	"github.com/jacobsa/fuse/fuseops"
	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// add makes a new name, and describes it in entry.
func (s *server) add(caller fuseops.OpContext, parent fuseops.InodeID, name string, entry *fuseops.ChildInodeEntry, create func(path string) error) error {
	return s.actAt(caller, parent, name, func(path string) error {
		if err := create(path); err != nil {
			return err
		}
		return s.lookUp(caller, parent, name, path, entry)
	})
}

func (s *server) MkDir(_ context.Context, op *fuseops.MkDirOp) error {
	return s.add(op.OpContext, op.Parent, op.Name, &op.Entry, func(path string) error { return unix.Mkdir(path, permissions(op.Mode)) })
}

func (s *server) MkNode(_ context.Context, op *fuseops.MkNodeOp) error {
	return s.add(op.OpContext, op.Parent, op.Name, &op.Entry, func(path string) error {
		return unix.Mknod(path, fuse.ConvertGoMode(op.Mode), int(op.Rdev))
	})
}

func (s *server) CreateSymlink(_ context.Context, op *fuseops.CreateSymlinkOp) error {
	return s.add(op.OpContext, op.Parent, op.Name, &op.Entry, func(path string) error { return unix.Symlink(op.Target, path) })
}

func (s *server) CreateLink(_ context.Context, op *fuseops.CreateLinkOp) error {
	return s.add(op.OpContext, op.Parent, op.Name, &op.Entry, func(path string) error {
		target, err := s.nodes.path(op.Target, "")
		if err != nil {
			return err
		}
		return unix.Link(target, path)
	})
}

func (s *server) Unlink(_ context.Context, op *fuseops.UnlinkOp) error {
	return s.remove(op.OpContext, op.Parent, op.Name, unix.Unlink)
}

func (s *server) RmDir(_ context.Context, op *fuseops.RmDirOp) error {
	return s.remove(op.OpContext, op.Parent, op.Name, unix.Rmdir)
}

func (s *server) remove(caller fuseops.OpContext, parent fuseops.InodeID, name string, call func(path string) error) error {
	return s.actAt(caller, parent, name, func(path string) error {
		err := call(path)
		if err == nil {
			s.nodes.remove(parent, name)
		}
		return err
	})
}

func (s *server) Rename(_ context.Context, op *fuseops.RenameOp) error {
	defer s.mayStall(op.OpContext)()
	s.renaming.Lock()
	defer s.renaming.Unlock()
	from, fromErr := s.nodes.path(op.OldParent, op.OldName)
	to, toErr := s.nodes.path(op.NewParent, op.NewName)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	err := actFor(op.OpContext, func() error { return unix.Rename(from, to) })
	if err == nil {
		s.nodes.rename(op)
		s.mappings.Rename(from, to)
	}
	return err
}

// SetInodeAttributes takes a change of owner and does nothing, since the files stay the user's. Images run chown on
// their data at every start, and give up if it fails.
func (s *server) SetInodeAttributes(_ context.Context, op *fuseops.SetInodeAttributesOp) (err error) {
	defer s.mayStall(op.OpContext)()
	if op.Handle != nil && op.Size != nil {
		if err := unix.Ftruncate(int(*op.Handle), int64(*op.Size)); err != nil {
			return err
		}
		op.Size, op.Mtime = nil, nil // which that has set
	}
	if op.Size != nil || op.Mode != nil || op.Atime != nil || op.Mtime != nil {
		if err := s.setAttributes(op); err != nil {
			return err
		}
	}
	op.Attributes, _, op.AttributesExpiration, err = s.describe(op.OpContext, op.Inode)
	return err
}

// setAttributes goes by name, as the rules do, unless the file is open and has lost its name. Another may have that by now.
func (s *server) setAttributes(op *fuseops.SetInodeAttributesOp) error {
	if fd, file, isOpen := s.nodes.copyHandle(op.Inode); isOpen {
		defer unix.Close(fd)
		var named unix.Stat_t
		if s.at(op.OpContext, op.Inode, "", func(path string) error { return unix.Lstat(path, &named) }) != nil || linux.InodeOf(&named) != file {
			return actFor(op.OpContext, func() error { return setByHandle(fd, op) })
		}
	}
	return s.actAt(op.OpContext, op.Inode, "", func(path string) error { return setByName(path, op) })
}

func setByHandle(fd int, op *fuseops.SetInodeAttributesOp) (err error) {
	if op.Size != nil {
		err = unix.Ftruncate(fd, int64(*op.Size))
	}
	if err == nil && op.Mode != nil {
		err = unix.Fchmod(fd, permissions(*op.Mode))
	}
	if err == nil && (op.Atime != nil || op.Mtime != nil) {
		times := [2]unix.Timespec{timespec(op.Atime), timespec(op.Mtime)}
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 { // futimens
			return errno
		}
	}
	return err
}

func setByName(path string, op *fuseops.SetInodeAttributesOp) (err error) {
	if op.Size != nil {
		err = unix.Truncate(path, int64(*op.Size))
	}
	if err == nil && op.Mode != nil {
		err = unix.Chmod(path, permissions(*op.Mode))
	}
	if err == nil && (op.Atime != nil || op.Mtime != nil) {
		err = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{timespec(op.Atime), timespec(op.Mtime)}, unix.AT_SYMLINK_NOFOLLOW)
	}
	return err
}

func permissions(mode fs.FileMode) uint32 { return fuse.ConvertGoMode(mode) &^ unix.S_IFMT }

func timespec(t *time.Time) unix.Timespec {
	if t == nil {
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	return unix.Timespec{Sec: t.Unix(), Nsec: int64(t.Nanosecond())}
}
