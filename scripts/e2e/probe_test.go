//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The probe is this test binary under another name: a static program that makes its own system calls.
const (
	probeName    = "./probe"
	raceAttempts = 100_000
	flipPeriod   = 15 * time.Microsecond // about one call through the gate
)

func init() {
	if os.Args[0] != probeName {
		return
	}
	var err error
	switch os.Args[1] {
	case "exec":
		err = syscall.Exec(os.Args[2], os.Args[2:], os.Environ())
	case "race-files":
		err = raceFiles()
	case "race-exec":
		err = raceExec()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func installProbe(f *Fixture) {
	f.T.Helper()
	self, err := os.Executable()
	f.Check(err)
	f.Root("install", "-o", f.Name, self, f.Path(probeName)).OK()
}

// flipped is memory, shared with forked children, whose name another thread keeps changing.
type flipped struct {
	name     atomic.Uint32 // a C string of three letters
	attempts atomic.Uint32
}

// startFlipping sleeps between flips, if only for microseconds: a thread that wakes gets a processor
// at once, where one that spins would starve the gate on a small machine.
func startFlipping(allowed, denied string, deniedFor time.Duration) (*flipped, error) {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	word := func(name string) uint32 { return uint32(name[0]) | uint32(name[1])<<8 | uint32(name[2])<<16 }
	shared := (*flipped)(unsafe.Pointer(&page[0]))
	shared.name.Store(word(denied))
	runtime.GOMAXPROCS(2)
	go func(allowed, denied uint32) {
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0) // without it the flips are merely slower
		hold := func(name uint32, span time.Duration) {
			shared.name.Store(name)
			_ = unix.Nanosleep(new(unix.NsecToTimespec(span.Nanoseconds())), nil) // waking early is as good
		}
		for {
			hold(allowed, flipPeriod)
			hold(denied, deniedFor)
		}
	}(word(allowed), word(denied))
	return shared, nil
}

// raceFiles reads, writes and deletes by a name that is now "yes" and now "key".
func raceFiles() error {
	shared, err := startFlipping("yes", "key", flipPeriod)
	if err != nil {
		return err
	}
	here := unix.AT_FDCWD
	call := func(number uintptr, flags int) (int, unix.Errno) {
		result, _, errno := unix.Syscall6(number, uintptr(here), uintptr(unsafe.Pointer(shared)), uintptr(flags), 0o644, 0, 0)
		return int(result), errno
	}
	outcomes := map[string]int{}
	note := func(op string, errno unix.Errno) {
		switch errno {
		case 0:
			outcomes[op+" allowed"]++
		case unix.EACCES, unix.EPERM:
			outcomes[op+" refused"]++
		default:
		}
	}
	for i := range raceAttempts {
		fd, errno := call(unix.SYS_OPENAT, unix.O_WRONLY|unix.O_CREAT)
		if note("write", errno); errno == 0 {
			_, _ = unix.Write(fd, []byte("written")) // the test looks at the files
			unix.Close(fd)
		}
		if i%10 != 0 {
			continue
		}
		fd, errno = call(unix.SYS_OPENAT, unix.O_RDONLY)
		if note("read", errno); errno == 0 {
			var content [64]byte
			n, _ := unix.Read(fd, content[:])
			outcomes["content "+string(content[:max(n, 0)])]++
			unix.Close(fd)
		}
		_, errno = call(unix.SYS_UNLINKAT, 0)
		note("delete", errno)
	}
	for outcome, count := range outcomes {
		fmt.Println(outcome, count)
	}
	return nil
}

// raceExec runs touch with an argument that is now "yes" and now "key". It is mostly the denied one,
// so an exec that passes the gate most likely starts with the other.
func raceExec() error {
	shared, err := startFlipping("yes", "key", 100*flipPeriod)
	if err != nil {
		return err
	}
	program := []byte("/usr/bin/touch\x00")
	argv := []unsafe.Pointer{unsafe.Pointer(&program[0]), unsafe.Pointer(shared), nil}
	killed := 0
	for shared.attempts.Load() < raceAttempts || killed == 0 {
		pid, errno := forkAndExec(shared, &argv[0])
		if errno != 0 {
			return errno
		}
		var status unix.WaitStatus
		if _, err := unix.Wait4(int(pid), &status, 0, nil); err != nil {
			return err
		}
		if status.Signaled() {
			killed++
		}
	}
	fmt.Println("attempts", shared.attempts.Load(), "killed", killed)
	return nil
}

// forkAndExec's child tries until the gate lets it through. It must not enter Go's runtime.
//
//go:nosplit
func forkAndExec(shared *flipped, argv *unsafe.Pointer) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	for pid == 0 && errno == 0 {
		shared.attempts.Add(1)
		_, _, _ = syscall.RawSyscall(unix.SYS_EXECVE, uintptr(*argv), uintptr(unsafe.Pointer(argv)), 0)
	}
	return pid, errno
}
