// Package files is the FUSE server through which the container engine sees the run's files, its own programs included.
//
// It is an ordinary process of the run, and makes ordinary file calls. So the gate, Landlock and the read guard judge
// all that a container does, and no rule is written a second time. It has no right that the run's commands lack.
package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"ack-run/sandbox/linux"
	"ack-run/supervisor/containers/mappings"

	"github.com/jacobsa/fuse"
	"github.com/jacobsa/fuse/fuseops"
	"github.com/jacobsa/fuse/fuseutil"
	"golang.org/x/sys/unix"
)

// readOnlyCache is how long the kernel may remember what is on a read-only mount. It remembers nothing else, so an
// edit from outside shows at once. Every open comes here either way.
const readOnlyCache = 5 * time.Second

type server struct {
	fuseutil.NotImplementedFileSystem
	device   int
	nodes    *nodes
	mappings *mappings.List
	owner    uint32 // the run's user

	renaming  sync.RWMutex // read-held while a path is in use
	appending sync.RWMutex // read-held while a write relies on its descriptor's O_APPEND
	underWay  sync.Map     // see mayStall
}

// Serve answers the kernel on an open FUSE device until the file system is unmounted. list is from mappings.File.Create.
func Serve(device, list int) error {
	unix.Umask(0) // the kernel has applied the container's
	s := &server{device: device, nodes: newNodes("/"), mappings: mappings.NewList(list), owner: uint32(os.Getuid())}
	s.catchSignals()
	mounted, err := mount(device, fuseutil.NewFileSystemServer(s), &fuse.MountConfig{
		DisableWritebackCaching: true, // a write that has returned is in the file
		EnableAtomicTrunc:       true, EnableParallelDirOps: true, MaxPages: 32,
	})
	if err != nil {
		return err
	}
	return mounted.Join(context.Background())
}

// actFor makes a call that the supervisor will judge. The thread takes the id of the container's thread as its name, from which
// the tracer learns whose step the call belongs to.
func actFor(caller fuseops.OpContext, call func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	name := append(strconv.AppendUint(nil, uint64(caller.Pid), 10), 0)
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0); errno != 0 {
		return errno
	}
	return call()
}

// at calls work with the path of a node, or with a name of its child.
func (s *server) at(caller fuseops.OpContext, id fuseops.InodeID, name string, work func(path string) error) error {
	defer s.mayStall(caller)()
	s.renaming.RLock()
	defer s.renaming.RUnlock()
	path, err := s.nodes.path(id, name)
	if err != nil {
		return err
	}
	return work(path)
}

// actAt is at for work that the supervisor will judge.
func (s *server) actAt(caller fuseops.OpContext, id fuseops.InodeID, name string, work func(path string) error) error {
	return s.at(caller, id, name, func(path string) error { return actFor(caller, func() error { return work(path) }) })
}

// EngineDir is a folder that only the engine sees, on which it mounts its own files. It is not below /run or /var,
// which podman covers while it sets up a network.
const EngineDir = "/.engine"

// mappingsProbe never exists. Its lookup fails with EBUSY while a file is open for both reading and writing.
const mappingsProbe = "/.engine-mappings"

// MayHaveMappings asks the server, from a process whose root it serves, whether a shared mapping may still have
// something to write. The kernel releases a file only when its last mapping is gone and written back.
func MayHaveMappings() bool {
	return errors.Is(unix.Lstat(mappingsProbe, &unix.Stat_t{}), unix.EBUSY)
}

// isKernelFolder reports whether the engine has a file system of its own in a folder's place.
func isKernelFolder(path string) bool {
	return slices.Contains([]string{"/dev", "/proc", "/sys"}, path)
}

// attributes shows the user's files as belonging to whoever asks, so that a container can use them under any id.
func (s *server) attributes(caller fuseops.OpContext, stat *unix.Stat_t) fuseops.InodeAttributes {
	shown := fuseops.InodeAttributes{
		Size: uint64(stat.Size), Nlink: uint32(stat.Nlink), Mode: fuse.ConvertFileMode(stat.Mode),
		Atime: time.Unix(stat.Atim.Unix()), Mtime: time.Unix(stat.Mtim.Unix()), Ctime: time.Unix(stat.Ctim.Unix()),
	}
	if stat.Uid == s.owner {
		shown.Uid, shown.Gid = caller.Uid, caller.Uid
	}
	return shown
}

func cachedUntil(readOnly bool) time.Time {
	if readOnly {
		return time.Now().Add(readOnlyCache)
	}
	return time.Time{}
}

func (s *server) entry(caller fuseops.OpContext, parent fuseops.InodeID, name, path string, stat *unix.Stat_t) fuseops.ChildInodeEntry {
	id, readOnly := s.nodes.found(parent, name, stat, func() mountInfo { return describeMount(path) })
	until := cachedUntil(readOnly)
	return fuseops.ChildInodeEntry{Child: id, Attributes: s.attributes(caller, stat), AttributesExpiration: until, EntryExpiration: until}
}

func describeMount(path string) mountInfo {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return mountInfo{}
	}
	defer unix.Close(fd)
	var disk unix.Statfs_t
	var file unix.Statx_t
	return mountInfo{
		readOnly: unix.Fstatfs(fd, &disk) == nil && disk.Flags&unix.ST_RDONLY != 0,
		singleFile: unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE, &file) == nil &&
			file.Mode&unix.S_IFMT == unix.S_IFREG && file.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}
}

func (s *server) lookUp(caller fuseops.OpContext, parent fuseops.InodeID, name, path string, entry *fuseops.ChildInodeEntry) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return err
	}
	*entry = s.entry(caller, parent, name, path, &stat)
	return nil
}

func (s *server) LookUpInode(_ context.Context, op *fuseops.LookUpInodeOp) error {
	return s.at(op.OpContext, op.Parent, op.Name, func(path string) error {
		if isKernelFolder(filepath.Dir(path)) {
			return unix.ENOENT
		}
		if path == mappingsProbe && s.mappings.AnyOpen() {
			return unix.EBUSY
		}
		return s.lookUp(op.OpContext, op.Parent, op.Name, path, &op.Entry)
	})
}

func (s *server) GetInodeAttributes(_ context.Context, op *fuseops.GetInodeAttributesOp) (err error) {
	var file linux.Inode
	op.Attributes, file, op.AttributesExpiration, err = s.describe(op.OpContext, op.Inode)
	// The library shows op.Inode as the inode number, and each name has a node of its own. But git and tar must find two
	// names of a file the same. Every stat comes here unless it is cached, when the number from the lookup could show.
	if op.Attributes.Mode.IsRegular() && op.AttributesExpiration.IsZero() {
		op.Inode = fuseops.InodeID(file.Number ^ file.Device<<32)
	}
	return err
}

func (s *server) describe(caller fuseops.OpContext, id fuseops.InodeID) (shown fuseops.InodeAttributes, file linux.Inode, until time.Time, err error) {
	var stat unix.Stat_t
	if !s.nodes.statOpen(id, &stat) {
		err = s.at(caller, id, "", func(path string) error { return unix.Lstat(path, &stat) })
	}
	if err != nil {
		return shown, file, until, err
	}
	return s.attributes(caller, &stat), linux.InodeOf(&stat), cachedUntil(s.nodes.described(id, stat.Size)), nil
}

func (s *server) ForgetInode(_ context.Context, op *fuseops.ForgetInodeOp) error {
	s.nodes.forget(op.Inode, op.N)
	return nil
}

func (s *server) BatchForget(_ context.Context, op *fuseops.BatchForgetOp) error {
	for _, entry := range op.Entries {
		s.nodes.forget(entry.Inode, entry.N)
	}
	return nil
}

func (s *server) ReadSymlink(_ context.Context, op *fuseops.ReadSymlinkOp) error {
	return s.at(op.OpContext, op.Inode, "", func(path string) error {
		var target [unix.PathMax]byte
		size, err := unix.Readlink(path, target[:])
		op.Target = string(target[:max(size, 0)])
		return err
	})
}

// StatFS names no file, so it describes the disk of the working folder, which is the project's.
func (s *server) StatFS(_ context.Context, op *fuseops.StatFSOp) error {
	var disk unix.Statfs_t
	err := unix.Statfs(".", &disk)
	*op = fuseops.StatFSOp{
		BlockSize: uint32(disk.Frsize), IoSize: uint32(disk.Bsize), Blocks: disk.Blocks, BlocksFree: disk.Bfree,
		BlocksAvailable: disk.Bavail, Inodes: disk.Files, InodesFree: disk.Ffree,
	}
	return err
}
