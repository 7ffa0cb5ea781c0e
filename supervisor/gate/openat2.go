package gate

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/seccomp"
	"ack-run/supervisor/gate/inject"
)

// maxOpenAttempts bounds how often an open is made again because its file was replaced meanwhile.
const maxOpenAttempts = 16

// errReplaced means that a path has come to lead to another file than the one that was looked up.
var errReplaced = errors.New("the file was replaced")

// landlockSeesTruncation is false before Linux 6.2. There the gate must never leave openat2 to the kernel, since
// a second thread could add O_TRUNC to the flags in memory after the gate has read them.
func landlockSeesTruncation() bool {
	abi, err := monitor.LandlockABI()
	return err == nil && abi >= monitor.TruncateLandlock
}

// replaceOpenat2 has the caller make openat, whose flags the filter can see, in the place of openat2. The gate
// cannot open the file itself: it could not pass in an O_PATH descriptor, and the read guard would not see the
// open. A caller that cannot be traced gets ENOSYS.
func (g *Gate) replaceOpenat2(call seccomp.Notification) {
	t := &thread{gate: g}
	defer t.close()
	t.switchTo(&call)
	var wasTraced, answered bool
	_ = linux.OnThread(func() (err error) { // after an answer, the only cause of an error is that the caller was killed
		wasTraced = g.restarts.Yield(t.tid, func() { err = inject.Attach(t.tid) })
		if err != nil || !t.waiting() {
			return err
		}
		g.answer(call.ID, unix.ENOSYS)
		answered = true
		caller, err := inject.Hold(t.tid, inject.Call{Number: unix.SYS_OPENAT2, Args: call.Args}, call.Next)
		if err != nil {
			return err
		}
		fd, err := g.openThrough(caller, &decoder{thread: t, args: call.Args})
		if errors.Is(err, inject.ErrInterrupted) {
			return caller.Repeat()
		}
		return caller.Return(fd, errnoOf(err))
	})
	if !answered {
		g.answer(call.ID, unix.ENOSYS)
	}
	if wasTraced {
		g.restarts.Trace(t.tid)
	}
}

// openThrough serves an openat2 through a caller that is held.
func (g *Gate) openThrough(caller *inject.Thread, d *decoder) (fd uint64, err error) {
	var how unix.OpenHow
	readExtensible(d, 2, &how)
	d.fail(kernelsVerdict(how))
	at := d.open(d.nameAt(0), int(int32(how.Flags)), uint32(how.Mode)).at
	if at.resolve = how.Resolve &^ resolveCached; d.err != nil && !errors.Is(d.err, errLeftToKernel) {
		return 0, d.err
	}
	open := inject.Call{Number: unix.SYS_OPENAT, Args: [6]uint64{d.args[0], d.args[1], how.Flags, how.Mode}}
	for range maxOpenAttempts {
		covers := g.covers.Load()
		fd, err = g.openRestricted(caller, d.thread, at, open)
		// The monitor cannot restart the first open of a masked file while the gate traces the caller.
		if !errors.Is(err, errReplaced) && (!errors.Is(err, unix.EPERM) || covers == g.covers.Load()) {
			return fd, err
		}
	}
	return 0, unix.EAGAIN
}

// openRestricted applies the RESOLVE_* flags, which openat lacks. It looks the path up under them, and
// keeps the descriptor only if the open has found that same file.
func (g *Gate) openRestricted(caller *inject.Thread, t *thread, at operand, open inject.Call) (uint64, error) {
	if at.resolve == 0 {
		return caller.DoInterruptibly(open)
	}
	entry, err := g.lookUp(t, at)
	if _, ok := errors.AsType[*pathless](err); ok { // behind a magic link, which the flags allow
		return caller.DoInterruptibly(open)
	} else if err != nil {
		return 0, err
	}
	var fd uint64
	if at.resolve&unix.RESOLVE_IN_ROOT == 0 {
		fd, err = caller.DoInterruptibly(open)
	} else {
		fd, err = openBelow(caller, t, at.dir, &entry, open)
	}
	if err != nil {
		return 0, err
	}
	if opened, _ := t.pathOf(int(fd)); opened == entry.Path || opened == entry.Path+deletedMark {
		return fd, nil
	}
	_, err = caller.Do(inject.Call{Number: unix.SYS_CLOSE, Args: [6]uint64{fd}})
	return 0, errors.Join(errReplaced, err)
}

// openBelow opens an entry by its path from dir, as the caller's own path means another file without
// RESOLVE_IN_ROOT. The new path goes in a page that is mapped for the purpose, since a stack may have no room.
func openBelow(caller *inject.Thread, t *thread, dir int, entry *Entry, open inject.Call) (uint64, error) {
	top, err := t.pathOf(dir)
	if err != nil {
		return 0, err
	}
	name := path.Join(".", strings.TrimPrefix(entry.Path, top))
	if entry.slash {
		name += "/"
	}
	const size = 2 * unix.PathMax
	page, err := caller.Do(inject.Call{Number: unix.SYS_MMAP, Args: [6]uint64{0, size, unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS}})
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = caller.Do(inject.Call{Number: unix.SYS_MUNMAP, Args: [6]uint64{page, size}}) }() // fails only if it was killed
	if _, err := unix.PtracePokeData(t.tid, uintptr(page), []byte(name)); err != nil {
		return 0, err
	}
	open.Args[1] = page
	return caller.DoInterruptibly(open)
}
