package readguard

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// A run starts afresh once it has maxFolders inotify watches, or the kernel has no more and the run has
// leastToDrop of them. With fewer, files in further folders are judged at each open.
const (
	maxFolders  = 65536
	leastToDrop = 1024
)

// pairingTime is how long the first event of a rename may wait for the second. The first alone wakes the reader.
const pairingTime = 2 * time.Millisecond

// renames clears the ignore marks when they may have become wrong. A mark belongs to the inode, and the kernel
// clears it when the file is written, but not when the file gets another name. The gate refuses renames to a
// denied name; those from outside are seen here.
type renames struct {
	Config
	inotify *os.File // nil if there is no instance
	limit   int
	flushes atomic.Uint64

	mutex    sync.Mutex
	watched  map[string]int32 // the watch descriptors of those folders that are still at their paths
	folders  map[int32]string // by watch descriptor
	dropping bool
	aliased  bool // some folder is watched under two paths, of which its events tell only one

	departed map[uint32]time.Time // by cookie, when each rename whose second event is missing counts as a move to an unwatched folder
}

func newRenames(config Config, inotify int) *renames {
	return &renames{
		Config: config, inotify: os.NewFile(uintptr(inotify), "inotify"), limit: maxFolders,
		watched: map[string]int32{}, folders: map[int32]string{}, departed: map[uint32]time.Time{},
	}
}

func (r *renames) close() { r.inotify.Close() }

// watch reports whether a rename in a folder, or of a folder above it, will be seen from now on.
func (r *renames) watch(folder string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.inotify != nil && !r.dropping && r.add(folder)
}

// add asks the kernel about a known path too. Its folder may have been deleted and made again, which no event tells
// for as long as a file of the old one is open.
func (r *renames) add(folder string) bool {
	if folder == "/" {
		return true
	} else if known := r.watched[folder]; known != 0 {
		if descriptor, _ := r.addWatch(folder); descriptor == known {
			return true
		}
	}
	if !r.add(path.Dir(folder)) {
		return false
	}
	descriptor, err := r.addWatch(folder)
	if err == nil {
		r.aliased = r.aliased || r.watched[r.folders[descriptor]] == descriptor
		r.watched[folder], r.folders[descriptor] = descriptor, folder
	}
	if r.dropping = len(r.folders) >= r.limit || errors.Is(err, unix.ENOSPC) && len(r.folders) >= leastToDrop; r.dropping {
		go r.dropAll() // the monitor clears no mark before the present open is answered
	}
	return err == nil && !r.dropping
}

// addWatch returns the descriptor that the folder has already, if it has one.
func (r *renames) addWatch(folder string) (descriptor int32, err error) {
	err = linux.Control(r.inotify, func(inotify int) error {
		added, err := unix.InotifyAddWatch(inotify, linux.FdPath(r.Twin)+folder, unix.IN_MOVE|unix.IN_MASK_ADD|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
		descriptor = int32(added)
		return err
	})
	return descriptor, err
}

// forgetPaths is for when paths may lead to other folders than before. All marks must be cleared too.
func (r *renames) forgetPaths() { r.watched, r.aliased = map[string]int32{}, false }

// dropAll clears the marks, and then the watches. If the marks stay, so do the watches, and no more of either are set.
func (r *renames) dropAll() {
	if r.flush() != nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	_ = linux.Control(r.inotify, func(inotify int) error { // fails only once closed
		for descriptor := range r.folders {
			_, _ = unix.InotifyRmWatch(inotify, uint32(descriptor)) // its folder may be gone
		}
		return nil
	})
	r.forgetPaths()
	r.folders, r.dropping = map[int32]string{}, false
}

// flush clears all marks.
func (r *renames) flush() error {
	defer r.flushes.Add(1)
	return r.Monitor.ForgetOpens()
}

// follow has all marks cleared whenever one may have become wrong. If it fails, marks can no longer be trusted.
func (r *renames) follow() error {
	if r.inotify == nil {
		return nil
	}
	for buffer := make([]byte, 16<<10); ; {
		harmless, err := r.takeNext(buffer)
		if err == nil && !harmless {
			clear(r.departed)
			err = r.flush()
		}
		if err != nil {
			return fmt.Errorf("follow renames: %w", err)
		}
	}
}

// takeNext waits for events, and reports whether the marks still hold as far as those tell.
func (r *renames) takeNext(buffer []byte) (harmless bool, err error) {
	var deadline time.Time
	if len(r.departed) > 0 {
		deadline = slices.MinFunc(slices.Collect(maps.Values(r.departed)), time.Time.Compare)
	}
	if err := r.inotify.SetReadDeadline(deadline); err != nil {
		return false, err
	}
	size, err := r.inotify.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil && r.areHarmless(linux.InotifyEvents(buffer[:size])), err
}

// areHarmless takes note of moves. It reports whether each gave an allowed name to a file, or to a folder that has
// no marks in it.
func (r *renames) areHarmless(moves iter.Seq[linux.InotifyEvent]) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	harmless := true
	for m := range moves {
		folder, isDir := r.folders[m.Wd], m.Mask&unix.IN_ISDIR != 0
		moved, current := path.Join(folder, m.Name), r.watched[folder] == m.Wd
		switch {
		case m.Mask&unix.IN_IGNORED != 0: // the folder was deleted
			if delete(r.folders, m.Wd); current {
				delete(r.watched, folder)
			}
		case m.Mask&unix.IN_Q_OVERFLOW != 0, isDir && (r.watched[moved] != 0 || r.aliased):
			r.forgetPaths() // watches follow the inode
			harmless = false
		case m.Mask&unix.IN_MOVED_FROM != 0 && current: // or nothing in that folder is marked
			r.departed[m.Cookie] = time.Now().Add(pairingTime)
		case m.Mask&unix.IN_MOVED_TO != 0 && current:
			delete(r.departed, m.Cookie)
			harmless = harmless && r.IsOpen(moved, isDir)
		}
	}
	return harmless
}
