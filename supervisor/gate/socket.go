package gate

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/seccomp"
)

// connect judges a connection to a socket file. It is gated only on kernels whose Landlock cannot
// refuse one, and as the caller makes the call itself, a second thread can still swap the address.
func (g *Gate) connect(t *thread, call *seccomp.Notification) error {
	path := socketPath(t, call)
	if path == "" {
		return errLeftToKernel
	}
	entry, err := g.lookUp(t, operand{dir: unix.AT_FDCWD, path: path, follow: true})
	if err != nil || entry.kind() != unix.S_IFSOCK || g.admitSocket(t.tid, entry) {
		return errLeftToKernel
	}
	return unix.EACCES
}

// noteBind reports the socket file that a bind is about to make. The gate cannot make it: the socket would
// have the gate's path for its address.
func (g *Gate) noteBind(t *thread, call *seccomp.Notification) {
	path := socketPath(t, call)
	if path == "" {
		return
	}
	g.tree.RLock()
	defer g.tree.RUnlock()
	resolver := g.resolverFor(t)
	resolver.lockPath = true
	at, err := resolver.locate(operand{dir: unix.AT_FDCWD, path: path})
	if file, ok := errors.AsType[*pathless](err); ok {
		unix.Close(file.fd)
	}
	if err != nil {
		return
	}
	defer resolver.release(&at)
	if screenNewName(&at) == nil && t.waiting() {
		g.binding(&Change{Op: policy.OpMknod, Tid: t.tid, At: at, Mode: unix.S_IFSOCK, Opened: -1})
	}
}

// socketPath returns the file that the address of a bind or a connect names, or "".
func socketPath(t *thread, call *seccomp.Notification) string {
	const familySize = 2
	size := int(int32(call.Args[2]))
	if size <= familySize || size > unix.SizeofSockaddrUnix {
		return ""
	}
	address, err := t.bytes(call.Args[1], size)
	if err != nil || binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return ""
	}
	return unix.ByteSliceToString(address[familySize:])
}

// lookUp describes what a path leads to, and holds nothing open.
func (g *Gate) lookUp(t *thread, o operand) (Entry, error) {
	resolver := g.resolverFor(t)
	entry, err := resolver.locate(o)
	if file, ok := errors.AsType[*pathless](err); ok {
		unix.Close(file.fd)
	} else if err == nil {
		resolver.release(&entry)
	}
	return entry, err
}
