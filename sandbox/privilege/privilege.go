// Package privilege keeps root's rights out of ordinary code.
//
// After Lower the whole process is the caller, and only the saved uid remembers root. Work that needs
// more runs inside Root or Inspect, on a thread that ends with it. A program started from anywhere
// else is wholly the caller's, since exec overwrites the saved uid.
package privilege

import (
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// Go cannot discard the main thread, so it must never be one that Root raises.
func init() { runtime.LockOSThread() } //nolint:gochecknoinits // only init is sure to run on the main thread

// Held reports whether the process can use Root.
func Held() bool {
	_, _, saved := unix.Getresuid()
	return saved == 0
}

// Lower makes every thread the caller, with no effective capability.
func Lower(caller Caller) error {
	if !Held() {
		return nil
	}
	if err := become(caller, 0); err != nil || caller.UID != 0 {
		return err
	}
	// The kernel clears the effective set only when the uid leaves 0.
	return capsetAllThreads(capabilities{permitted: currentCapabilities().permitted})
}

// Drop makes the process the caller for good. Plain root stays root.
func Drop(caller Caller) error {
	if !Held() {
		return nil
	}
	return become(caller, caller.UID)
}

// Renounce gives up root after Lower, capabilities included, even when the caller is root.
func Renounce(caller Caller) error {
	if caller.UID == 0 {
		return capsetAllThreads(capabilities{})
	}
	return syscall.Setresuid(caller.UID, caller.UID, caller.UID)
}

func become(caller Caller, savedUID int) error {
	if err := syscall.Setgroups(caller.Groups); err != nil {
		return fmt.Errorf("take the caller's groups: %w", err)
	}
	if err := syscall.Setresgid(caller.GID, caller.GID, caller.GID); err != nil {
		return fmt.Errorf("become group %d: %w", caller.GID, err)
	}
	if err := syscall.Setresuid(caller.UID, caller.UID, savedUID); err != nil {
		return fmt.Errorf("become user %d: %w", caller.UID, err)
	}
	syscall.Umask(caller.Umask)
	return nil
}

// Root runs work as root and waits for it. Goroutines that work starts are not root.
func Root(work func() error) error {
	return OnOwnThread(func() error {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0); errno != 0 {
			return fmt.Errorf("regain root: %w", errno)
		}
		if err := Raise(AllCapabilities); err != nil {
			return err
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, 0, 0, 0); errno != 0 {
			return fmt.Errorf("regain root's group: %w", errno)
		}
		// The thread lives a moment longer. If it had less, Renounce would fail on it alone, which is fatal.
		defer Raise(AllCapabilities) //nolint:errcheck // it has just worked
		return work()
	})
}

// Inspect runs work as the caller plus CAP_SYS_PTRACE, which reads the memory and descriptors of
// the run's processes. The thread has a umask of its own.
func Inspect(work func() error) error {
	return OnOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return fmt.Errorf("unshare the umask: %w", err)
		}
		if err := Raise(Ptrace); err != nil {
			return err
		}
		return work()
	})
}

// OnOwnThread runs work on a thread that is discarded afterwards, with whatever work changed in it.
func OnOwnThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// Capability is a set of capabilities.
type Capability uint64

// The sets that a thread may Raise.
const (
	Ptrace          Capability = 1 << unix.CAP_SYS_PTRACE
	ReadAnything    Capability = 1 << unix.CAP_DAC_READ_SEARCH
	Admin           Capability = 1 << unix.CAP_SYS_ADMIN
	AllCapabilities Capability = 1<<64 - 1
)

// Raise makes exactly the given capabilities effective on this thread, which must be one of its own.
func Raise(effective Capability) error {
	permitted := currentCapabilities().permitted
	header, data := capabilities{effective: effective & permitted, permitted: permitted}.encode()
	if err := unix.Capset(header, &data[0]); err != nil {
		return fmt.Errorf("set capabilities: %w", err)
	}
	return nil
}

type capabilities struct{ effective, permitted Capability }

func (c capabilities) encode() (*unix.CapUserHeader, *[2]unix.CapUserData) {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{
		{Effective: uint32(c.effective), Permitted: uint32(c.permitted)},
		{Effective: uint32(c.effective >> 32), Permitted: uint32(c.permitted >> 32)},
	}
}

func currentCapabilities() capabilities {
	header, data := capabilities{}.encode()
	_ = unix.Capget(header, &data[0]) // fails only for a bad version or pointer
	return capabilities{permitted: Capability(data[0].Permitted) | Capability(data[1].Permitted)<<32}
}

func capsetAllThreads(c capabilities) error {
	header, data := c.encode()
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(data)), 0); errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	return nil
}
