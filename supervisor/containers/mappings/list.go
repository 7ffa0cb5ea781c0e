// Package mappings keeps, on disk, the names of the files that containers may have mapped shared and writable.
//
// What a container writes to such a mapping stays in the kernel's cache until the file server has taken it. If the
// server is killed first, nothing can save it, and the list is what tells the user. FUSE does not report an mmap, so
// the list has every file that is open for both reading and writing.
//
// The file is a row of slots. The first has the version. Each other has a state, a path and a NUL.
package mappings

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

const (
	version  = "version 1\n"
	slotSize = 1 + unix.PathMax
	maxSlots = 1 << 16
)

type state byte

const (
	free   state = 0
	open   state = 'o'
	failed state = 'f' // a page could not be written; the slot stays
)

type slot struct {
	state  state
	path   string
	handle int
}

// List is the file server's side. It is safe for concurrent use.
type List struct {
	file  int
	mu    sync.Mutex
	slots []slot
}

// NewList writes to a descriptor from Create.
func NewList(file int) *List { return &List{file: file} }

// Add lists a file and then opens it, so that a full list leaves the file as it was.
func (l *List) Add(path string, openFile func() (int, error)) (handle int, err error) {
	i, err := l.reserve(path)
	if err != nil {
		return -1, err
	}
	handle, err = openFile()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slots[i].handle = handle; err != nil {
		l.setState(i, free)
	}
	return handle, err
}

func (l *List) reserve(path string) (i int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i = slices.IndexFunc(l.slots, func(s slot) bool { return s.state == free })
	if i < 0 {
		if i = len(l.slots); i == maxSlots {
			return 0, unix.ENFILE
		}
		l.slots = append(l.slots, slot{})
	}
	return i, l.set(i, slot{open, path, -1})
}

// Remove is for a handle that the kernel has released, which it does once its mappings are gone and written back.
func (l *List) Remove(handle int) { l.change(handle, free) }

// Fail keeps a handle's file on the list for good.
func (l *List) Fail(handle int) { l.change(handle, failed) }

func (l *List) change(handle int, to state) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.slots, func(s slot) bool { return s.state == open && s.handle == handle }); i >= 0 {
		l.setState(i, to)
	}
}

func (l *List) setState(i int, to state) {
	l.slots[i].state = to
	_, _ = unix.Pwrite(l.file, []byte{byte(to)}, offsetOf(i)) // at worst the file stays listed as open
}

// Rename follows a file or a folder.
func (l *List) Rename(from, to string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, s := range l.slots {
		if s.state != free && policy.Within(s.path, from) {
			s.path = to + s.path[len(from):]
			_ = l.set(i, s) // or the old name stays
		}
	}
}

// AnyOpen reports whether a mapping may still have something to write.
func (l *List) AnyOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.slots, func(s slot) bool { return s.state == open })
}

func (l *List) set(i int, s slot) error {
	data := append(append([]byte{byte(s.state)}, s.path[:min(len(s.path), unix.PathMax-1)]...), 0)
	if size, err := unix.Pwrite(l.file, data, offsetOf(i)); err != nil {
		return err
	} else if size < len(data) {
		return unix.ENOSPC
	}
	l.slots[i] = s
	return nil
}

func offsetOf(i int) int64 { return int64(i+1) * slotSize }
