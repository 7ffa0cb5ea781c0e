package gate

import (
	"encoding/binary"
	"errors"

	"ack-run/sandbox/seccomp"

	"golang.org/x/sys/unix"
)

// connect judges a connection to a socket file. It is gated only on kernels whose Landlock cannot
// refuse one, and as the caller makes the call itself, a second thread can still swap the address.
func (g *Gate) connect(t *thread, call *seccomp.Notification) error {
	const familySize = 2
	size := int(int32(call.Args[2]))
	if size <= familySize || size > unix.SizeofSockaddrUnix {
		return errLeftToKernel
	}
	address, err := t.bytes(call.Args[1], size)
	if err != nil || binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return errLeftToKernel
	}
	entry, err := g.lookUp(t, operand{dir: unix.AT_FDCWD, path: unix.ByteSliceToString(address[familySize:]), follow: true})
	if err != nil || entry.kind() != unix.S_IFSOCK || g.admitSocket(t.tid, entry) {
		return errLeftToKernel
	}
	return unix.EACCES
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
