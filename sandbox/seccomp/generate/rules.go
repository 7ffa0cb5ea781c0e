//go:build generate

package main

import (
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// rule gives calls an action when all of its conditions hold. A call with no rule is allowed.
type rule struct {
	calls  []string
	action seccomp.ScmpAction
	when   []seccomp.ScmpCondition
}

func fail(errno unix.Errno) seccomp.ScmpAction { return seccomp.ActErrno.SetReturnCode(int16(errno)) }

func masked(argument uint, mask, value uint64) []seccomp.ScmpCondition {
	return []seccomp.ScmpCondition{{Argument: argument, Op: seccomp.CompareMaskedEqual, Operand1: mask, Operand2: value}}
}

func hasFlag(argument uint, flag uint64) []seccomp.ScmpCondition { return masked(argument, flag, flag) }

// isInt compares 32 bits, as the kernel does: garbage in the upper half must not slip past.
func isInt(argument uint, value uint64) []seccomp.ScmpCondition {
	return masked(argument, 1<<32-1, value)
}

func compare(argument uint, op seccomp.ScmpCompareOp, value uint64) []seccomp.ScmpCondition {
	return []seccomp.ScmpCondition{{Argument: argument, Op: op, Operand1: value}}
}

func rules() []rule {
	all := append(gated(), refused()...)
	for _, flag := range []uint64{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC} {
		all = append(all,
			rule{[]string{"open"}, seccomp.ActNotify, hasFlag(1, flag)},
			rule{[]string{"openat"}, seccomp.ActNotify, hasFlag(2, flag)})
	}
	for _, request := range ungatedChanges() {
		all = append(all, rule{[]string{"ioctl"}, fail(unix.EPERM), isInt(1, request)})
	}
	// Other families reach past the network namespace (vsock) or only add kernel surface.
	for family := range uint64(unix.AF_NETLINK) {
		if family != unix.AF_UNIX && family != unix.AF_INET && family != unix.AF_INET6 {
			all = append(all, rule{[]string{"socket"}, fail(unix.EAFNOSUPPORT), compare(0, seccomp.CompareEqual, family)})
		}
	}
	return append(all, rule{[]string{"socket"}, fail(unix.EAFNOSUPPORT), compare(0, seccomp.CompareGreater, unix.AF_NETLINK)})
}

// gated lists the calls that supervisor/gate answers, open and openat aside. Fork, close and reads must never
// be here: a signal can fail a gated call with EINTR, which their callers do not expect.
func gated() []rule {
	return []rule{
		{calls: []string{
			"execve", "execveat", "chroot",
			"openat2", "creat", "truncate", "unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2",
			"link", "linkat", "symlink", "symlinkat", "mkdir", "mkdirat", "mknod", "mknodat",
			"chmod", "fchmod", "fchmodat", "chown", "lchown", "fchown", "fchownat",
			"setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr",
			"utime", "utimes",
		}, action: seccomp.ActNotify},
		// With no path these set the times of a file that is already open, which every copy does.
		{[]string{"utimensat", "futimesat"}, seccomp.ActNotify, compare(1, seccomp.CompareNotEqual, 0)},
		// This makes a socket file, of which undo must know. The address is behind a pointer, so every family comes.
		{calls: []string{"bind"}, action: seccomp.ActNotify},
		// A write through memory causes no event, so undo must know which files can have had one.
		{[]string{"mmap"}, seccomp.ActNotify, append(hasFlag(2, unix.PROT_WRITE), masked(3, unix.MAP_SHARED|unix.MAP_ANONYMOUS, unix.MAP_SHARED)...)},

		// From these the gate learns which processes expect signals; see supervisor/gate/restart. Runtimes
		// set every signal's action in each child, so for timers it is the arming that counts, which is rare.
		{[]string{"rt_sigaction"}, seccomp.ActNotify, append(isInt(0, uint64(unix.SIGCHLD)), compare(1, seccomp.CompareNotEqual, 0)...)},
		{[]string{"alarm"}, seccomp.ActNotify, compare(0, seccomp.CompareNotEqual, 0)},
		{calls: []string{"setitimer", "timer_create"}, action: seccomp.ActNotify},
		{[]string{"ptrace"}, seccomp.ActNotify, isInt(0, unix.PTRACE_TRACEME)},
		{[]string{"ptrace"}, seccomp.ActNotify, isInt(0, unix.PTRACE_ATTACH)},
		{[]string{"ptrace"}, seccomp.ActNotify, isInt(0, unix.PTRACE_SEIZE)},
	}
}

// ungatedChanges are the ioctls that make, delete or freeze files through a read-only descriptor.
func ungatedChanges() []uint64 {
	return []uint64{
		0x50009401, 0x50009417, // BTRFS_IOC_SNAP_CREATE and _V2
		0x5000940e, 0x50009418, // BTRFS_IOC_SUBVOL_CREATE and _V2
		0x5000940f, 0x5000943f, // BTRFS_IOC_SNAP_DESTROY and _V2
		0x4008941a, // BTRFS_IOC_SUBVOL_SETFLAGS
		unix.FS_IOC_ENABLE_VERITY,
	}
}

func refused() []rule {
	return []rule{
		// ENOSYS makes libraries fall back to calls that the filter can read. For clone3, see NoClone3.
		{calls: []string{"io_uring_setup", "io_uring_enter", "io_uring_register"}, action: fail(unix.ENOSYS)},
		// The gate would open files past an inner Landlock domain, so its owner must know that it has none.
		{calls: []string{"landlock_create_ruleset"}, action: fail(unix.ENOSYS)},
		// Keyrings are per user, not per namespace: the host's tickets and keys are in them.
		{calls: []string{"keyctl", "add_key", "request_key"}, action: fail(unix.ENOSYS)},

		// A new mount namespace has none of the fanotify marks. User namespaces stay: Chromium's sandbox needs
		// them.
		{[]string{"clone", "unshare"}, fail(unix.EPERM), hasFlag(0, unix.CLONE_NEWNS)},
		{calls: []string{
			"setns", "mount", "umount2", "pivot_root", "open_tree", "move_mount", "mount_setattr",
			"fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at", "fanotify_init",
			"pidfd_getfd", // would take the harness's sockets
			"bpf", "perf_event_open", "userfaultfd", "syslog", "acct", "quotactl", "quotactl_fd", "uselib",
			"reboot", "kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module",
			"swapon", "swapoff", "iopl", "ioperm", "vhangup",
		}, action: fail(unix.EPERM)},

		{[]string{"ioctl"}, fail(unix.EPERM), isInt(1, unix.TIOCSTI)},
		{[]string{"ioctl"}, fail(unix.EPERM), isInt(1, unix.TIOCLINUX)},
		{[]string{"ioctl"}, fail(unix.EPERM), masked(1, 0xff00, 0xbc00)}, // all of bcachefs's own, for the sake of its subvolumes
	}
}
