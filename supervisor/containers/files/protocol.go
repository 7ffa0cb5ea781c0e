package files

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"unsafe"

	"github.com/jacobsa/fuse"
	"github.com/jacobsa/fuse/fuseops"
	"golang.org/x/sys/unix"
)

// This file has the few parts of the FUSE protocol that the library leaves out.

// outHeader is the kernel's struct fuse_out_header.
type outHeader struct {
	Length  uint32
	Code    int32  // a negated errno, or the kind of a notification
	Request uint64 // 0 for a notification
}

const outHeaderSize = 16

// mount is fuse.Mount on an open device, with FUSE_AUTO_INVAL_DATA. The kernel then asks for a file's attributes before a
// read, and drops its cached content if the time of modification has changed.
//
// The library has no such option. So it holds its handshake over a socket, which the device replaces before it serves.
// Its Notifier would not do: the kernel keeps a notifying thread, unkillable, until its own server has answered.
func mount(device int, server fuse.Server, config *fuse.MountConfig) (*fuse.MountedFileSystem, error) {
	const flagsOffset, autoInvalData = outHeaderSize + 12, 1 << 12 // in struct fuse_init_out
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := pair[0], pair[1]
	defer unix.Close(ours)
	message := make([]byte, 1<<20) // the kernel wants room for its largest request
	pass := func(from, to int, edit func()) error {
		size, err := unix.Read(from, message)
		if err == nil {
			edit()
			_, err = unix.Write(to, message[:size])
		}
		return os.NewSyscallError("pass on the FUSE handshake", err)
	}
	if err := pass(device, ours, func() {}); err != nil {
		return nil, err
	}
	held := heldServer{server, make(chan struct{})}
	mounted, err := fuse.Mount("/dev/fd/"+strconv.Itoa(theirs), held, config)
	if err != nil {
		return nil, err
	}
	err = errors.Join(unix.Dup3(device, theirs, unix.O_CLOEXEC), pass(ours, device, func() {
		flags := message[flagsOffset:]
		binary.NativeEndian.PutUint32(flags, binary.NativeEndian.Uint32(flags)|autoInvalData)
	}))
	if err == nil {
		close(held.start)
	}
	return mounted, err
}

type heldServer struct {
	fuse.Server
	start chan struct{}
}

func (h heldServer) ServeOps(c *fuse.Connection) {
	<-h.start
	h.Server.ServeOps(c)
}

// raiseSize makes a file at least that long for the kernel. No notification does only that, so this one offers the last
// byte at address 0. The kernel sets the size and then fails to copy the byte, which leaves a mapping's own as it is.
//
// It must stay rare. The call waits, unkillable, for any read or write of that page, which a killed server never answers.
func (s *server) raiseSize(id fuseops.InodeID, size int64) {
	const notifyStore = 4
	send(s.device, struct {
		outHeader
		Node, Offset uint64 // struct fuse_notify_store_out
		Size, _      uint32
	}{outHeader: outHeader{Length: outHeaderSize + 25, Code: notifyStore}, Node: uint64(id), Offset: uint64(size - 1), Size: 1}, unix.Iovec{Len: 1})
}

// failRequest answers a request that the library has handed out. Its own answer is then refused.
func (s *server) failRequest(id uint64) {
	send(s.device, outHeader{Length: outHeaderSize, Code: -int32(unix.EIO), Request: id}, unix.Iovec{})
}

// send ignores failure: the kernel may have forgotten the file or request.
func send[T any](device int, message T, payload unix.Iovec) {
	data, _ := binary.Append(nil, binary.NativeEndian, message) // of a fixed size, so it cannot fail
	parts := [...]unix.Iovec{{Base: &data[0], Len: uint64(len(data))}, payload}
	_, _, _ = unix.Syscall(unix.SYS_WRITEV, uintptr(device), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
}

// writeRequest is the kernel's struct fuse_write_in.
type writeRequest struct {
	handle   fuseops.HandleID
	offset   int64
	_        uint32
	kind     uint32
	_        uint64
	flags, _ uint32 // of the writer's open file, or 0 for a mapping
}

func (w writeRequest) isOfMapping() bool {
	const writeCache = 1
	return w.kind&writeCache != 0
}

// requestOf reads what the library does not pass on. The data follows it in the buffer of the kernel's message.
func requestOf(op *fuseops.WriteFileOp) writeRequest {
	return *(*writeRequest)(unsafe.Add(unsafe.Pointer(&op.Data[0]), -int(unsafe.Sizeof(writeRequest{}))))
}
