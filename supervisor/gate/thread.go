package gate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/seccomp"
)

const (
	pageSize = 4096 // the smallest that any kernel uses
	// What the kernel accepts for one argument of an exec, and at most for all of them.
	maxArgument  = 32 * 64 << 10
	maxArguments = 6 << 20
)

// Inspector opens what only a tracer may of a thread that is not dumpable, such as an adapted harness's.
// A *sandbox.Sandbox has the monitor do it.
type Inspector interface {
	Inspect(monitor.Inspection) (fd int, err error)
}

// thread reads the state of the thread whose call a worker is serving.
type thread struct {
	gate *Gate
	tid  int
	call uint64

	page     [pageSize]byte
	pageAt   uint64
	havePage bool

	// /proc/TID/status stays open, as one thread tends to make many calls in a row.
	statusOf int
	statusFd int
	memoryFd int // for this call, if the Inspector had to open the memory; otherwise 0

	buffer  [unix.PathMax]byte
	request request // here, so that no call allocates one
}

func (t *thread) switchTo(call *seccomp.Notification) {
	t.closeMemory()
	t.tid, t.call, t.havePage = int(call.Tid), call.ID, false
}

// close releases the descriptors that stay open between calls.
func (t *thread) close() {
	t.closeMemory()
	if t.statusOf != 0 {
		unix.Close(t.statusFd)
		t.statusOf = 0
	}
}

func (t *thread) closeMemory() {
	if t.memoryFd != 0 {
		unix.Close(t.memoryFd)
		t.memoryFd = 0
	}
}

// waiting reports whether the thread still waits for its answer, and so whether its id has meant it all along.
func (t *thread) waiting() bool { return t.gate.listener.Waiting(t.call) }

// inspect asks the Inspector, which knows threads by their ids inside the run.
func (t *thread) inspect(part monitor.Part, fd int) (int, error) {
	ids := t.status().Ints("NSpid")
	if len(ids) < 2 {
		return -1, unix.ESRCH
	}
	return t.gate.inspector.Inspect(monitor.Inspection{Tid: ids[1], Part: part, Fd: fd})
}

// memory returns the thread's memory from address to the end of its page.
func (t *thread) memory(address uint64) ([]byte, error) {
	address &= addressMask
	start := address &^ (pageSize - 1)
	if !t.havePage || t.pageAt != start {
		local := []unix.Iovec{{Base: &t.page[0], Len: pageSize}}
		_, err := unix.ProcessVMReadv(t.tid, local, []unix.RemoteIovec{{Base: uintptr(start), Len: pageSize}}, 0)
		if errors.Is(err, unix.EPERM) {
			err = t.readClosedPage(start)
		}
		if t.pageAt, t.havePage = start, err == nil; err != nil {
			return nil, err
		}
	}
	return t.page[address-start:], nil
}

func (t *thread) bytes(address uint64, size int) ([]byte, error) {
	data := make([]byte, 0, size)
	for len(data) < size {
		chunk, err := t.memory(address + uint64(len(data)))
		if err != nil {
			return nil, err
		}
		data = append(data, chunk[:min(len(chunk), size-len(data))]...)
	}
	return data, nil
}

// text reads a C string of fewer than limit bytes.
func (t *thread) text(address uint64, limit int, tooLong unix.Errno) (string, error) {
	var text strings.Builder
	for {
		chunk, err := t.memory(address + uint64(text.Len()))
		if err != nil {
			return "", err
		}
		chunk, _, ended := bytes.Cut(chunk, []byte{0})
		text.Grow(len(chunk)) // which doubles the room, where Write would add a quarter
		if text.Write(chunk); text.Len() >= limit {
			return "", tooLong
		} else if ended {
			return text.String(), nil
		}
	}
}

func (t *thread) path(address uint64) (string, error) {
	return t.text(address, unix.PathMax, unix.ENAMETOOLONG)
}

// argv reads the pointers first and the strings after, so that each page is fetched about once.
func (t *thread) argv(address uint64) ([]string, error) {
	var pointers []uint64
	for ; address != 0; address += 8 {
		word, err := t.bytes(address, 8)
		if err != nil {
			return nil, err
		}
		pointer := binary.NativeEndian.Uint64(word)
		if pointer == 0 {
			break
		}
		if pointers = append(pointers, pointer); len(pointers) > maxArguments/8 {
			return nil, unix.E2BIG
		}
	}
	argv, room := make([]string, len(pointers)), maxArguments
	for i, pointer := range pointers {
		var err error
		if argv[i], err = t.text(pointer, min(room, maxArgument), unix.E2BIG); err != nil {
			return nil, err
		}
		room -= len(argv[i])
	}
	return argv, nil
}

// procPath names the link in /proc to one of the thread's descriptors, or to its working folder.
func (t *thread) procPath(fd int) string {
	if fd == unix.AT_FDCWD {
		return linux.ProcPath(t.tid, "cwd")
	}
	return linux.ProcPath(t.tid, "fd/"+strconv.Itoa(fd))
}

// pathOf returns the path of a descriptor, as the run sees it.
func (t *thread) pathOf(fd int) (string, error) {
	path, err := t.follow(t.procPath(fd), monitor.Descriptor, fd)
	return path, badDescriptor(err)
}

// root returns the path of the thread's root, as the rest of the run sees it.
func (t *thread) root() (string, error) {
	return t.follow(linux.ProcPath(t.tid, "root"), monitor.RootDir, 0)
}

// follow reads one of the thread's links in /proc, which are root's if it is not dumpable.
func (t *thread) follow(link string, part monitor.Part, fd int) (string, error) {
	path, err := t.readlink(unix.AT_FDCWD, link)
	if !errors.Is(err, unix.EACCES) {
		return path, err
	}
	held, err := t.inspect(part, fd)
	if err != nil {
		return "", err
	}
	defer unix.Close(held)
	return t.readlink(unix.AT_FDCWD, linux.FdPath(held))
}

// hold opens what a descriptor of the thread refers to, with O_PATH.
func (t *thread) hold(fd int) (int, error) {
	held, err := unix.Open(t.procPath(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) {
		held, err = t.inspect(monitor.Descriptor, fd)
	}
	return held, badDescriptor(err)
}

// badDescriptor turns a missing link in /proc into the error that the caller's own call would get.
func badDescriptor(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return unix.EBADF
	}
	return err
}

func (t *thread) readlink(dir int, name string) (string, error) {
	size, err := unix.Readlinkat(dir, name, t.buffer[:])
	if err != nil {
		return "", err
	}
	return string(t.buffer[:size]), nil
}

// status returns /proc/TID/status, which is valid until the next use of t.buffer. It is empty if the thread has ended.
func (t *thread) status() linux.Status {
	if t.statusOf == t.tid {
		if size, err := unix.Pread(t.statusFd, t.buffer[:], 0); err == nil {
			return t.whole(size)
		}
	}
	t.close() // another thread, or a new one with the same id
	fd, err := unix.Open(linux.ProcPath(t.tid, "status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	t.statusOf, t.statusFd = t.tid, fd
	size, _ := unix.Pread(fd, t.buffer[:], 0)
	return t.whole(max(size, 0))
}

// whole allows for a user in hundreds of groups, whose status does not fit the buffer.
func (t *thread) whole(size int) linux.Status {
	if size == len(t.buffer) {
		return linux.ReadStatus(t.tid)
	}
	return t.buffer[:size]
}

func (t *thread) umask() (int, error) { return t.status().Umask() }

// selfInside returns the targets that /proc/self and /proc/thread-self have for the thread.
func (t *thread) selfInside() (self, threadSelf string, err error) {
	// Each list starts in our pid namespace; the run's is the next.
	status := t.status()
	process, thread := status.Ints("NStgid"), status.Ints("NSpid")
	if len(process) < 2 || len(thread) < 2 {
		return "", "", unix.ESRCH
	}
	self = strconv.Itoa(process[1])
	return self, self + "/task/" + strconv.Itoa(thread[1]), nil
}

// outerID turns a user or group id of the thread's user namespace into ours. Without privilege, a
// namespace maps one id, to the caller's own.
func (t *thread) outerID(table string, id, own int) int {
	if id == -1 || id == own {
		return id
	}
	mapping, _ := os.ReadFile(linux.ProcPath(t.tid, table))
	if slices.Equal(strings.Fields(string(mapping)), []string{strconv.Itoa(id), strconv.Itoa(own), "1"}) {
		return own
	}
	return id
}

// borrow duplicates a descriptor of the thread's process. The pidfd comes before the check that the thread
// still waits, so it cannot be that of another process which has taken the pid.
func (t *thread) borrow(fd int) (int, error) {
	process, err := unix.PidfdOpen(t.status().Int("Tgid"), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	borrowed, err := unix.PidfdGetfd(process, fd, 0)
	if errors.Is(err, unix.EPERM) {
		borrowed, err = t.inspect(monitor.Duplicate, fd)
	}
	if err == nil && !t.waiting() {
		unix.Close(borrowed)
		return -1, unix.ESRCH
	}
	return borrowed, err
}

// writesTo reports whether a descriptor of the thread is open for writing to a file.
func (t *thread) writesTo(fd int, file *unix.Stat_t) bool {
	borrowed, err := t.borrow(fd)
	if err != nil {
		return false
	}
	defer unix.Close(borrowed)
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(borrowed), unix.F_GETFL, 0)
	writes := err == nil && (flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR)
	return writes && unix.Fstat(borrowed, &stat) == nil && stat.Dev == file.Dev && stat.Ino == file.Ino
}

// tell writes a line to the thread's stderr, if that can take it without blocking.
func (t *thread) tell(line string) {
	stderr, err := t.borrow(unix.Stderr)
	if err != nil {
		return
	}
	defer unix.Close(stderr)
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(stderr), Events: unix.POLLOUT}}, 0); ready == 1 {
		_, _ = unix.Write(stderr, []byte(line[:min(len(line), pageSize-1)]+"\n"))
	}
}
