package monitor

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// child is a process to be forked, as the list of system calls that it makes.
//
// syscall.ForkExec cannot serve. Its child shares root's memory until the exec, keeps root's descriptors
// as long, and has no place to install a filter.
type child struct {
	steps  []step
	pinner runtime.Pinner // holds what the steps point to
	pid    int32          // the kernel writes it into the child's copy
}

type step struct {
	name string
	trap uintptr
	args [4]uintptr
}

func (c *child) add(name string, trap uintptr, args ...uintptr) {
	s := step{name: name, trap: trap}
	copy(s.args[:], args)
	c.steps = append(c.steps, s)
}

// pin returns a value's address for a step.
func pin[T any](c *child, value *T) uintptr {
	c.pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// text returns a C string. Messages hold no NUL.
func (c *child) text(text string) uintptr { return pin(c, &append([]byte(text), 0)[0]) }

// texts returns a list of C strings that ends with a null pointer.
func (c *child) texts(texts []string) uintptr {
	list := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		list[i] = c.text(text)
	}
	return pin(c, &list[0])
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, _, childTid, _, exitSignal uint64
	_                                 [5]uint64 // stack, TLS and chosen ids
	cgroup                            uint64
}

// failure is what a child writes when a step fails.
type failure struct{ step, errno uintptr }

// fork starts the child, with flags and a cgroup from args. It writes any failure to the given descriptor.
func (c *child) fork(args cloneArgs, failures int) (int, error) {
	args.flags |= unix.CLONE_CHILD_SETTID | unix.CLONE_CLEAR_SIGHAND // the Go runtime's handlers could not run there
	args.childTid, args.exitSignal = uint64(pin(c, &c.pid)), uint64(unix.SIGCHLD)
	restoreSlack()
	pid, errno := forkAndRun(&args, c.steps, uintptr(failures))
	if errno != 0 {
		return 0, fmt.Errorf("fork: %w", errno)
	}
	return int(pid), nil
}

// forkAndRun returns only in the parent. The child has no Go runtime, so it must not allocate or grow its stack.
//
//go:nosplit
//go:norace
func forkAndRun(args *cloneArgs, steps []step, failures uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	var failed failure
	for i := 0; i < len(steps) && errno == 0; i++ {
		s := &steps[i]
		_, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0)
		failed = failure{uintptr(i), uintptr(errno)}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, failures, uintptr(unsafe.Pointer(&failed)), unsafe.Sizeof(failed), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}

// stepError is a step that failed in the child.
type stepError struct {
	name   string
	errno  unix.Errno
	isExec bool
}

func (e *stepError) Error() string { return e.name + ": " + e.errno.Error() }

// outcome waits until the child has made its exec, or has ended. It is nil unless a step failed. By then the child
// has the caller's ids, so what it writes is untrusted.
func (c *child) outcome(failures int) *stepError {
	var failed failure
	for {
		size, err := unix.Read(failures, unsafe.Slice((*byte)(unsafe.Pointer(&failed)), unsafe.Sizeof(failed)))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if size <= 0 || failed.step >= uintptr(len(c.steps)) {
			return nil
		}
		return &stepError{c.steps[failed.step].name, unix.Errno(failed.errno), c.steps[failed.step].trap == unix.SYS_EXECVE}
	}
}
