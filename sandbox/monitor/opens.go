package monitor

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

// openWatcher asks the supervisor about each open on the watched mounts.
//
// The fanotify group stays here, although using it needs no privilege. Its holder can mark any directory
// that it may list, such as /etc, and is then handed a descriptor of each file that anyone opens in it.
// Closing the group allows every open, so it lives until the run's processes are dead.
type openWatcher struct {
	group   int
	inotify int // the supervisor's, to learn of renames; -1 if there are no instances left
	ownFds  int // /proc/self/fd
	restart func(tid int)

	// asking is held from asking the supervisor about an open until its marks are set, so that OpForgetOpens
	// clears those too.
	asking sync.Mutex
	path   [unix.PathMax]byte
}

// watchOpens answers with an inotify instance, if there is one. Then it sends an Open and reads its Verdicts, again and again.
func (m *monitor) watchOpens(c *call, points *MountPoints) (err error) {
	w := &openWatcher{inotify: newInotify(), restart: m.restartAfterFailure}
	w.group, err = unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_REPORT_TID|unix.FAN_UNLIMITED_QUEUE|unix.FAN_UNLIMITED_MARKS,
		unix.O_RDONLY|unix.O_LARGEFILE|unix.O_NONBLOCK|unix.O_CLOEXEC)
	if err != nil {
		return fmt.Errorf("open fanotify, which path rules need: %w", err)
	}
	if w.ownFds, err = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err := w.watchMounts(m.tree.Root(), points.Paths); err != nil {
		return err
	}
	m.opens = w
	var fds []int
	if w.inotify >= 0 {
		fds = append(fds, w.inotify)
	}
	if err = c.reply(&wire.None{}, fds...); err == nil {
		err = w.serve(func(file, pid int, allow func()) error { return w.ask(c.Channel, file, pid, allow) })
	}
	m.processes.end() // nothing can be opened any more
	// An open that waited would keep its container from dying, and so from writing its mappings back.
	go w.serve(func(int, int, func()) error { return nil }) //nolint:errcheck // the run is ending
	return fmt.Errorf("answer fanotify: %w", err)
}

// newInotify makes an instance whose watches count against the limit of the user "nobody". The caller's editors
// need theirs, and root's is not for the supervisor to use up.
func newInotify() (instance int) {
	instance = -1
	_ = linux.OnThread(func() (err error) { // without one, the supervisor is asked about every open
		const keep = ^uintptr(0)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, keep, rootfs.Nobody, keep); errno == 0 {
			instance, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		}
		return err
	})
	return instance
}

// watchMounts watches the mounts at the given points below root.
func (w *openWatcher) watchMounts(root int, points []string) error {
	for _, point := range points {
		mount, err := linux.OpenIn(root, point, unix.O_PATH|unix.O_NOFOLLOW, 0)
		if err == nil {
			err = w.watchMount(mount)
			unix.Close(mount)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) { // ENOENT: another mount covers it
			return fmt.Errorf("watch %q with fanotify: %w", point, err)
		}
	}
	return nil
}

func (w *openWatcher) watchMount(mount int) error {
	return unix.FanotifyMark(w.group, unix.FAN_MARK_ADD|unix.FAN_MARK_MOUNT, unix.FAN_OPEN_PERM|unix.FAN_ONDIR, w.ownFds, strconv.Itoa(mount))
}

// judge decides on an open of a file by a thread.
type judge func(file, pid int, allow func()) error

func (w *openWatcher) serve(ask judge) error {
	var events [64]unix.FanotifyEventMetadata
	const eventSize = int(unsafe.Sizeof(events[0]))
	for {
		size, err := unix.Read(w.group, unsafe.Slice((*byte)(unsafe.Pointer(&events)), len(events)*eventSize))
		if errors.Is(err, unix.EBADF) || errors.Is(err, unix.EINVAL) {
			return err
		} else if err != nil {
			continue // the kernel could not open one event's file for us, and has denied that open
		}
		for _, event := range events[:size/eventSize] {
			err = cmp.Or(err, w.answer(ask, event))
		}
		if err != nil {
			return err
		}
	}
}

// answer denies an open unless ask allows it.
func (w *openWatcher) answer(ask judge, event unix.FanotifyEventMetadata) error {
	defer unix.Close(int(event.Fd))
	allowed := false
	err := ask(int(event.Fd), int(event.Pid), func() {
		allowed = true
		w.respond(event.Fd, unix.FAN_ALLOW)
	})
	if !allowed {
		w.respond(event.Fd, unix.FAN_DENY)
	}
	return err
}

func (w *openWatcher) respond(file int32, response uint32) {
	reply := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(file)), response)
	_, _ = unix.Write(w.group, reply) // fails only if the opener was killed
}

func (w *openWatcher) ask(supervisor wire.Channel, file, pid int, allow func()) error {
	w.asking.Lock()
	defer w.asking.Unlock()
	var info unix.Stat_t
	open := Open{Path: w.pathOf(file)}
	if unix.Fstat(file, &info) == nil {
		open.IsDir, open.Inode = info.Mode&unix.S_IFMT == unix.S_IFDIR, linux.InodeOf(&info)
	}
	if open.Path == "" {
		return nil
	}
	if err := supervisor.SendWith(&open, wire.Extras{Pid: pid}); errors.Is(err, unix.ESRCH) {
		return nil // the opener was killed
	} else if err != nil {
		return err
	}
	verdict, dir, err := receiveVerdict(supervisor)
	if err != nil {
		return err
	}
	if verdict.Remember && w.pathOf(file) == open.Path { // or it was renamed before the supervisor looked for renames
		w.ignore(file, "")
	}
	if verdict.Allow {
		allow() // before the siblings, whose marks take less time than the opener needs to read them
	} else if verdict.Restart {
		w.restart(pid)
	}
	for w.ignoreAll(dir, verdict.Siblings); verdict.More && err == nil; w.ignoreAll(dir, verdict.Siblings) {
		verdict, dir, err = receiveVerdict(supervisor)
	}
	return err
}

func receiveVerdict(supervisor wire.Channel) (verdict Verdict, dir []int, err error) {
	extras, err := supervisor.Receive(&verdict, MaxSiblings*(maxName+2)+8)
	return verdict, extras.Fds, err
}

// ignoreAll marks files of one directory, and closes that.
func (w *openWatcher) ignoreAll(dir []int, names []string) {
	defer linux.CloseAll(dir)
	for _, name := range names {
		if len(dir) == 1 && !strings.Contains(name, "/") {
			w.ignore(dir[0], name)
		}
	}
}

// pathOf is empty for a path that is too long to read.
func (w *openWatcher) pathOf(file int) string {
	length, _ := unix.Readlinkat(w.ownFds, strconv.Itoa(file), w.path[:])
	return string(w.path[:max(length, 0)])
}

// ignore sets an ignore mark on the named file in a directory or, with no name, on the descriptor's own file. The
// mark is evictable, so that it pins no inode. A failure only costs time.
func (w *openWatcher) ignore(at int, name string) {
	const how = unix.FAN_MARK_ADD | unix.FAN_MARK_IGNORED_MASK | unix.FAN_MARK_EVICTABLE | unix.FAN_MARK_DONT_FOLLOW
	_ = unix.FanotifyMark(w.group, how, unix.FAN_OPEN_PERM, at, name)
}

// forgetOpens clears every ignore mark.
func (m *monitor) forgetOpens(c *call, _ *wire.None) error {
	m.opens.asking.Lock()
	err := unix.FanotifyMark(m.opens.group, unix.FAN_MARK_FLUSH, 0, unix.AT_FDCWD, "/")
	if m.opens.asking.Unlock(); err != nil {
		return fmt.Errorf("clear fanotify's marks: %w", err)
	}
	return c.reply(&wire.None{})
}
