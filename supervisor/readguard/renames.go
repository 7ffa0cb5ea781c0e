package readguard

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// A run starts afresh once it has maxFolders inotify watches, or the kernel has no more and the run has
// leastToDrop of them. With fewer, files in further folders are judged at each open.
const (
	maxFolders  = 65536
	leastToDrop = 1024
)

// renames clears the ignore marks when they may have become wrong. A mark belongs to the inode, and the kernel
// clears it when the file is written, but not when the file gets another name. The gate refuses renames to a
// denied name; those from outside are seen here.
type renames struct {
	Config
	inotify *os.File // nil if there is no instance
	limit   int
	flushes atomic.Uint64

	mutex    sync.Mutex
	watched  map[string]bool
	folders  map[int32]string // by watch descriptor
	dropping bool
}

func newRenames(config Config, inotify int) *renames {
	return &renames{Config: config, inotify: os.NewFile(uintptr(inotify), "inotify"), limit: maxFolders, watched: map[string]bool{}, folders: map[int32]string{}}
}

func (r *renames) close() { r.inotify.Close() }

// watch reports whether a rename in a folder, or of a folder above it, will be seen from now on.
func (r *renames) watch(folder string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.inotify != nil && !r.dropping && r.add(folder)
}

func (r *renames) add(folder string) bool {
	if folder == "/" || r.watched[folder] {
		return true
	}
	if !r.add(path.Dir(folder)) {
		return false
	}
	err := linux.Control(r.inotify, func(inotify int) error {
		descriptor, err := unix.InotifyAddWatch(inotify, linux.FdPath(r.Twin)+folder, unix.IN_MOVE|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
		if err == nil {
			r.watched[folder], r.folders[int32(descriptor)] = true, folder
		}
		return err
	})
	if r.dropping = len(r.folders) >= r.limit || errors.Is(err, unix.ENOSPC) && len(r.folders) >= leastToDrop; r.dropping {
		go r.dropAll() // the monitor clears no mark before the present open is answered
	}
	return err == nil && !r.dropping
}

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
	r.watched, r.folders, r.dropping = map[string]bool{}, map[int32]string{}, false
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
		size, err := r.inotify.Read(buffer)
		if err != nil {
			return fmt.Errorf("follow renames: %w", err)
		}
		if !r.areHarmless(parseMoves(buffer[:size])) {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}
}

// areHarmless takes note of moves, and reports whether each was that of a file to an allowed name.
func (r *renames) areHarmless(moves []move) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	pending, harmless := map[uint32]bool{}, true
	for _, m := range moves {
		switch {
		case m.mask&unix.IN_IGNORED != 0: // the folder was deleted
			delete(r.watched, r.folders[m.watch])
			delete(r.folders, m.watch)
		case m.mask&(unix.IN_ISDIR|unix.IN_Q_OVERFLOW) != 0:
			clear(r.watched) // watches follow the inode, so their paths are stale
			harmless = false
		case m.mask&unix.IN_MOVED_FROM != 0:
			pending[m.cookie] = true
		case m.mask&unix.IN_MOVED_TO != 0:
			delete(pending, m.cookie)
			folder, known := r.folders[m.watch]
			harmless = harmless && known && r.IsOpen(path.Join(folder, m.name), false)
		}
	}
	return harmless && len(pending) == 0 // pending: moved to a folder that is not watched
}

// move is one inotify event.
type move struct {
	watch  int32
	mask   uint32
	cookie uint32
	name   string
}

func parseMoves(data []byte) (moves []move) {
	for len(data) >= unix.SizeofInotifyEvent {
		event := (*unix.InotifyEvent)(unsafe.Pointer(&data[0]))
		end := unix.SizeofInotifyEvent + int(event.Len)
		moves = append(moves, move{event.Wd, event.Mask, event.Cookie, unix.ByteSliceToString(data[unix.SizeofInotifyEvent:end])})
		data = data[end:]
	}
	return moves
}
