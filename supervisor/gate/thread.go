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

	"ack-run/sandbox/privilege"
)

const (
	pageSize = 4096 // the smallest that any kernel uses
	// What the kernel accepts for one argument of an exec, and at most for all of them.
	maxArgument  = 32 * 64 << 10
	maxArguments = 6 << 20
)

// thread reads the state of the thread whose call a worker is serving.
type thread struct {
	tid int

	page     [pageSize]byte
	pageAt   uint64
	havePage bool

	// /proc/TID/status stays open, as one thread tends to make many calls in a row.
	statusOf int
	statusFd int
	buffer   [unix.PathMax]byte
}

func (t *thread) switchTo(tid int) { t.tid, t.havePage = tid, false }

// memory returns the thread's memory from address to the end of its page.
func (t *thread) memory(address uint64) ([]byte, error) {
	address &= addressMask
	start := address &^ (pageSize - 1)
	if !t.havePage || t.pageAt != start {
		local := []unix.Iovec{{Base: &t.page[0], Len: pageSize}}
		_, err := unix.ProcessVMReadv(t.tid, local, []unix.RemoteIovec{{Base: uintptr(start), Len: pageSize}}, 0)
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
		return "/proc/" + strconv.Itoa(t.tid) + "/cwd"
	}
	return "/proc/" + strconv.Itoa(t.tid) + "/fd/" + strconv.Itoa(fd)
}

// pathOf returns the path of a descriptor, as the run sees it.
func (t *thread) pathOf(fd int) (path string, err error) {
	err = inProc(func() (err error) {
		path, err = t.readlink(unix.AT_FDCWD, t.procPath(fd))
		return err
	})
	return path, err
}

// hold opens what a descriptor of the thread refers to, with O_PATH.
func (t *thread) hold(fd int) (held int, err error) {
	err = inProc(func() (err error) {
		held, err = unix.Open(t.procPath(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	return held, err
}

// inProc looks a descriptor up in /proc, where those of a non-dumpable process belong to root.
func inProc(lookUp func() error) error {
	err := lookUp()
	if errors.Is(err, unix.EACCES) && privilege.Raise(privilege.Ptrace|privilege.ReadAnything) == nil {
		err = lookUp()
		if err := privilege.Raise(privilege.Ptrace); err != nil {
			panic(err) // the thread must not go on to open files
		}
	}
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

// umask reads the second line of /proc/TID/status.
func (t *thread) umask() (int, error) {
	size, err := 0, error(unix.ESRCH)
	if t.statusOf == t.tid {
		size, err = unix.Pread(t.statusFd, t.buffer[:], 0)
	}
	if err != nil { // another thread, or a new one with the same id
		if t.statusOf != 0 {
			unix.Close(t.statusFd)
		}
		t.statusOf = 0
		if t.statusFd, err = unix.Open(t.statusPath(), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return 0, err
		}
		t.statusOf = t.tid
		if size, err = unix.Pread(t.statusFd, t.buffer[:], 0); err != nil {
			return 0, err
		}
	}
	mask, err := strconv.ParseUint(string(statusField(t.buffer[:size], "Umask")), 8, 9)
	return int(mask), err
}

// selfInside returns the targets that /proc/self and /proc/thread-self have for the thread.
func (t *thread) selfInside() (self, threadSelf string, err error) {
	status, err := os.ReadFile(t.statusPath())
	if err != nil {
		return "", "", err
	}
	// Each list starts in our pid namespace; the run's is the next.
	process, thread := bytes.Fields(statusField(status, "NStgid")), bytes.Fields(statusField(status, "NSpid"))
	if len(process) < 2 || len(thread) < 2 {
		return "", "", unix.ESRCH
	}
	return string(process[1]), string(process[1]) + "/task/" + string(thread[1]), nil
}

func (t *thread) statusPath() string { return "/proc/" + strconv.Itoa(t.tid) + "/status" }

func statusField(status []byte, name string) []byte {
	_, value, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
	value, _, _ = bytes.Cut(value, []byte("\n"))
	return value
}

// outerID turns a user or group id of the thread's user namespace into ours. Without privilege, a
// namespace maps one id, to the caller's own.
func (t *thread) outerID(table string, id, own int) int {
	if id == -1 || id == own {
		return id
	}
	mapping, _ := os.ReadFile("/proc/" + strconv.Itoa(t.tid) + "/" + table)
	if slices.Equal(strings.Fields(string(mapping)), []string{strconv.Itoa(id), strconv.Itoa(own), "1"}) {
		return own
	}
	return id
}

// borrow duplicates a descriptor of the thread's process.
func (t *thread) borrow(fd int) (int, error) {
	status, _ := os.ReadFile(t.statusPath())
	pid, _ := strconv.Atoi(string(statusField(status, "Tgid")))
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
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
