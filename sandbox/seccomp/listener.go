package seccomp

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Notification is the kernel's struct seccomp_notif.
type Notification struct {
	ID     uint64
	Tid    uint32
	_      uint32
	Number int32
	_      uint32 // the architecture, which the filter has checked
	Next   uint64 // the address after the call's instruction
	Args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32 // negated
	flags uint32
}

// addition is struct seccomp_notif_addfd.
type addition struct {
	id       uint64
	flags    uint32
	source   uint32
	_        uint32
	newFlags uint32
}

// Listener is the descriptor on which a filter hands over calls.
type Listener int

// PreferSameCPU has the kernel switch straight between a caller and the thread that receives. Before Linux 6.6 it
// fails, which costs only time.
func (l Listener) PreferSameCPU() {
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
}

// Receive waits for a call. It reports false on an error, and once no thread uses the filter.
func (l Listener) Receive(n *Notification) (bool, error) {
	for {
		*n = Notification{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n)))
		switch {
		case errno == 0:
			return true, nil
		case errno != unix.EINTR && errno != unix.ENOENT: // ENOENT: a signal took the call back
			return false, fmt.Errorf("receive a system call: %w", errno)
		case l.hungUp():
			return false, nil
		}
	}
}

func (l Listener) hungUp() bool {
	watched := []unix.PollFd{{Fd: int32(l)}}
	_, err := unix.Poll(watched, 0)
	return err == nil && watched[0].Revents&unix.POLLHUP != 0
}

// Waiting reports whether the caller still waits. Until it does, what was read under its thread id
// may have come from another process that has taken the id.
func (l Listener) Waiting(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// Return ends a call with a value, or with errno unless that is 0.
func (l Listener) Return(id uint64, value int, errno unix.Errno) {
	l.send(response{id: id, value: int64(value), errno: -int32(errno)})
}

// Continue leaves a call to the kernel.
func (l Listener) Continue(id uint64) {
	l.send(response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// BlockSignals must precede ReturnDescriptor on each thread. If a signal interrupts that request, the
// kernel ends the call with descriptor 0.
func BlockSignals() {
	var all unix.Sigset_t
	all.Val[0] = ^uint64(1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGFPE-1))
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil) // fails only for a bad argument
}

// ReturnDescriptor ends a call with a copy of fd, in one step. Of the flags, only O_CLOEXEC counts.
func (l Listener) ReturnDescriptor(id uint64, fd, openFlags int) error {
	_, err := l.add(id, fd, openFlags, unix.SECCOMP_ADDFD_FLAG_SEND)
	return err
}

// AddDescriptor gives the caller a copy of fd, and leaves it waiting.
func (l Listener) AddDescriptor(id uint64, fd, openFlags int) (number int, err error) {
	return l.add(id, fd, openFlags, 0)
}

func (l Listener) add(id uint64, fd, openFlags int, flags uint32) (number int, err error) {
	a := addition{id: id, flags: flags, source: uint32(fd), newFlags: uint32(openFlags & unix.O_CLOEXEC)}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&a))
}

func (l Listener) send(r response) {
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // fails only if the caller was killed
}

func (l Listener) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		switch result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument)); errno {
		case 0:
			return int(result), nil
		case unix.EINTR:
		default:
			return -1, errno
		}
	}
}
