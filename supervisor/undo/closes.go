package undo

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// closeCounter is for the files that fanotify cannot watch, as on FUSE or a btrfs subvolume before Linux 6.8. It
// uses inotify, which works on any file system and names no process. But the gate knows how often the run has
// opened a file for writing, so one close more than that is someone else's.
type closeCounter struct {
	fd      int
	files   map[int]*closeCount // by watch descriptor
	folders map[int]int         // how many of the files need each watch
	buffer  []byte
}

// closeCount is about the descriptors that can write to one file.
type closeCount struct {
	file, folder int // watch descriptors
	runOpens     int
	closes       int
	overflowed   bool
}

// showsOutsider reports whether a process outside the run has had the file open for writing.
func (c *closeCount) showsOutsider(open writers) bool {
	return c.overflowed || c.closes > c.runOpens || c.closes == c.runOpens && open == someWriters
}

// add also watches the file's folder. The kernel merges an event with an equal one just before it, and the
// folder's event for each close keeps the file's apart.
func (c *closeCounter) add(at place) (count *closeCount, err error) {
	if c.files == nil {
		if c.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
			return nil, err
		}
		c.files, c.folders, c.buffer = map[int]*closeCount{}, map[int]int{}, make([]byte, 16<<10)
	}
	count = &closeCount{}
	if err := at.withRights(unix.S_IRUSR, func(file string) (err error) {
		count.file, err = unix.InotifyAddWatch(c.fd, file, unix.IN_CLOSE_WRITE)
		return err
	}); err != nil {
		return nil, err
	}
	c.files[count.file] = count
	count.folder, err = unix.InotifyAddWatch(c.fd, linux.FdPath(at.dir), unix.IN_CLOSE_WRITE)
	if c.folders[count.folder]++; err != nil && !errors.Is(err, unix.EACCES) {
		c.remove(count)
		return nil, err
	}
	return count, nil
}

// remove ignores failure: the kernel has dropped the watch of a deleted file already.
func (c *closeCounter) remove(count *closeCount) {
	if count == nil {
		return
	}
	delete(c.files, count.file)
	_, _ = unix.InotifyRmWatch(c.fd, uint32(count.file))
	if c.folders[count.folder]--; c.folders[count.folder] == 0 {
		delete(c.folders, count.folder)
		_, _ = unix.InotifyRmWatch(c.fd, uint32(count.folder))
	}
}

// read takes in every event that is waiting.
func (c *closeCounter) read() {
	for len(c.files) > 0 {
		n, err := unix.Read(c.fd, c.buffer)
		if err != nil {
			return
		}
		for event := range linux.InotifyEvents(c.buffer[:n]) {
			if count := c.files[int(event.Wd)]; count != nil && event.Mask&unix.IN_CLOSE_WRITE != 0 {
				count.closes++
			} else if event.Mask&unix.IN_Q_OVERFLOW != 0 {
				for _, count := range c.files {
					count.overflowed = true
				}
			}
		}
	}
}

func (c *closeCounter) stop() {
	if c.files != nil {
		unix.Close(c.fd)
		c.files = nil
	}
}
