//go:build e2e

package e2e

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/scripts/testhost"
)

// The main thread stays root, so the test process as a whole is never a user's.
func init() { runtime.LockOSThread() }

// become gives the calling goroutine a thread of its own with the user's ids and root's
// capabilities. The thread may do anything, but the files, pipes and sockets that it makes
// belong to the user, and the programs that it starts have only the user's rights.
func become(u testhost.User) error {
	runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&header, &capabilities[0]); err != nil {
		return err
	}
	// Raw calls, because the library's change every thread. The saved uid 0 keeps the
	// permitted capabilities until exec drops it.
	groups := []uint32{uint32(u.UID), uint32(u.Team)}
	id := uintptr(u.UID)
	_, _, groupsErr := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(&groups[0])), 0)
	_, _, gidErr := unix.RawSyscall(unix.SYS_SETRESGID, id, id, id)
	_, _, uidErr := unix.RawSyscall(unix.SYS_SETRESUID, id, id, 0)
	if errno := max(groupsErr, gidErr, uidErr); errno != 0 {
		return os.NewSyscallError("become "+u.Name, errno)
	}
	return unix.Capset(&header, &capabilities[0])
}

func as(u testhost.User, do func() error) error {
	done := make(chan error)
	go func() {
		err := become(u)
		if err == nil {
			err = do()
		}
		done <- err
	}()
	return <-done
}

// AsUser calls do on a thread where all that it creates belongs to the user.
func (f *Fixture) AsUser(do func() error) {
	f.T.Helper()
	f.Check(as(f.User, do))
}

// writeFile holds off forks meanwhile: a child that inherited the open file would make running it fail with ETXTBSY.
func writeFile(path, content string, mode fs.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode))
}
