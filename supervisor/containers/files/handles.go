package files

import (
	"context"
	"io"

	"github.com/jacobsa/fuse/fuseops"
	"github.com/jacobsa/fuse/fuseutil"
	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// A handle is the descriptor itself.

// passedFlags are those of a container's open that the server's own gets too.
const passedFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_SYNC

func (s *server) OpenFile(_ context.Context, op *fuseops.OpenFileOp) error {
	return s.actAt(op.OpContext, op.Inode, "", func(path string) error {
		fd, err := s.open(path, int(op.OpenFlags), 0)
		if err != nil {
			return err
		}
		op.Handle, op.KeepPageCache = fuseops.HandleID(fd), s.opened(op.Inode, fd)
		return nil
	})
}

// opened tells the kernel if the file has grown. The bind of a single file is not looked up before its open, so sendfile
// would stop at the old size.
func (s *server) opened(id fuseops.InodeID, fd int) (unchanged bool) {
	unchanged, grownTo := s.nodes.opened(id, fd)
	if grownTo > 0 {
		s.raiseSize(id, grownTo)
	}
	return unchanged
}

// open opens a file for a container. The kernel lets it map the file shared and writable only if it may read and write.
func (s *server) open(path string, flags int, mode uint32) (int, error) {
	open := func() (int, error) { return unix.Open(path, flags&passedFlags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode) }
	if flags&unix.O_ACCMODE == unix.O_RDWR {
		return s.mappings.Add(path, open)
	}
	return open()
}

func (s *server) release(fd int) error {
	s.mappings.Remove(fd)
	return s.nodes.close(fd)
}

func (s *server) CreateFile(_ context.Context, op *fuseops.CreateFileOp) error {
	return s.actAt(op.OpContext, op.Parent, op.Name, func(path string) error {
		fd, err := s.open(path, int(op.OpenFlags)|unix.O_CREAT, permissions(op.Mode))
		if err != nil {
			return err
		}
		// By its name, as later lookups will find it: the gate may have opened a stand-in.
		if err := s.lookUp(op.OpContext, op.Parent, op.Name, path, &op.Entry); err != nil {
			_ = s.release(fd) // nothing was written
			return err
		}
		op.Handle = fuseops.HandleID(fd)
		s.opened(op.Entry.Child, fd)
		return nil
	})
}

// ReadFile fills the buffer, since the kernel takes a short read for the end of the file.
func (s *server) ReadFile(_ context.Context, op *fuseops.ReadFileOp) error {
	for op.BytesRead < len(op.Dst) {
		size, err := unix.Pread(int(op.Handle), op.Dst[op.BytesRead:], op.Offset+int64(op.BytesRead))
		if size <= 0 {
			return err
		}
		op.BytesRead += size
	}
	return nil
}

// WriteFile appends only if the request says so. A page of a shared mapping belongs at its offset even if the file is
// open for appending, and fcntl may have changed the flag since the open. RWF_NOAPPEND would need Linux 6.9.
func (s *server) WriteFile(_ context.Context, op *fuseops.WriteFileOp) error {
	if len(op.Data) == 0 {
		return nil
	}
	asked := requestOf(op)
	if asked.handle != op.Handle || asked.offset != op.Offset {
		return unix.EIO // the library has changed its buffers
	}
	err := s.writeAs(op, int(asked.flags))
	if err != nil && asked.isOfMapping() { // its writer hears of that only if it syncs
		s.mappings.Fail(int(op.Handle))
	}
	return err
}

// writeAs gives the descriptor the O_APPEND of flags first.
func (s *server) writeAs(op *fuseops.WriteFileOp, flags int) error {
	fd, end := int(op.Handle), op.Offset+int64(len(op.Data))
	s.nodes.writes(op.Inode, end)
	defer s.nodes.writes(op.Inode, end) // a lookup may note the old size meanwhile
	s.appending.RLock()
	status := statusFlags(fd)
	if (status^flags)&unix.O_APPEND == 0 {
		defer s.appending.RUnlock()
		return write(op)
	}
	s.appending.RUnlock()
	s.appending.Lock()
	defer s.appending.Unlock()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, status&^unix.O_APPEND|flags&unix.O_APPEND); err != nil {
		return err
	}
	return write(op)
}

func statusFlags(fd int) int {
	status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0) // fails only for a closed descriptor
	return status
}

func write(op *fuseops.WriteFileOp) error {
	for done := 0; done < len(op.Data); {
		size, err := unix.Pwrite(int(op.Handle), op.Data[done:], op.Offset+int64(done))
		if err != nil {
			return err
		}
		done += size
	}
	return nil
}

func (s *server) Fallocate(_ context.Context, op *fuseops.FallocateOp) error {
	return unix.Fallocate(int(op.Handle), op.Mode, int64(op.Offset), int64(op.Length))
}

func (s *server) SyncFile(_ context.Context, op *fuseops.SyncFileOp) error {
	return unix.Fsync(int(op.Handle))
}

// FlushFile closes a copy, which is when NFS reports a failed write.
func (s *server) FlushFile(_ context.Context, op *fuseops.FlushFileOp) error {
	fd, err := unix.FcntlInt(uintptr(op.Handle), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func (s *server) ReleaseFileHandle(_ context.Context, op *fuseops.ReleaseFileHandleOp) error {
	return s.release(int(op.Handle))
}

func (s *server) OpenDir(_ context.Context, op *fuseops.OpenDirOp) error {
	return s.actAt(op.OpContext, op.Inode, "", func(path string) error {
		if isKernelFolder(path) {
			return unix.EACCES
		}
		fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		op.Handle = fuseops.HandleID(fd)
		return err
	})
}

// ReadDir passes on the offsets of the real folder, so it keeps no state. The kernel sends one at a time for a handle.
func (s *server) ReadDir(_ context.Context, op *fuseops.ReadDirOp) error {
	if _, err := unix.Seek(int(op.Handle), int64(op.Offset), io.SeekStart); err != nil {
		return err
	}
	buffer := make([]byte, len(op.Dst))
	size, err := unix.Getdents(int(op.Handle), buffer)
	for entry := range linux.Dirents(buffer[:max(size, 0)]) {
		written := fuseutil.WriteDirent(op.Dst[op.BytesRead:], fuseutil.Dirent{
			Inode: fuseops.InodeID(entry.Inode), Offset: fuseops.DirOffset(entry.Next), Type: fuseutil.DirentType(entry.Type), Name: entry.Name,
		})
		if op.BytesRead += written; written == 0 {
			break
		}
	}
	return err
}

func (s *server) ReleaseDirHandle(_ context.Context, op *fuseops.ReleaseDirHandleOp) error {
	return unix.Close(int(op.Handle))
}
