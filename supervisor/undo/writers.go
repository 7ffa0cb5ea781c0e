package undo

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// writers is what the kernel knows of descriptors that can write to a file.
type writers int

const (
	noWriters writers = iota
	someWriters
	unknownWriters // another user's file, or a file system without leases
)

// writersOf asks for a read lease, which the kernel grants only while no process has the file open
// for writing or mapped so. The descriptor must be read-only, and the lease must end at once, by a close or by linux.EndLease.
func writersOf(fd int) writers {
	switch _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return noWriters
	case errors.Is(err, unix.EAGAIN):
		return someWriters
	}
	return unknownWriters
}

// writersAt is writersOf for a path that should lead to a regular file.
func writersAt(hostPath string, file inode) writers {
	fd, _, err := openExactly(hostPath, file)
	if err != nil {
		return unknownWriters
	}
	defer unix.Close(fd)
	return writersOf(fd)
}

// writerIndex lists, by file, the processes that have it open for writing. It covers only the
// processes whose /proc entries the user may read.
type writerIndex map[inode][]int

func indexWriters() writerIndex {
	index := writerIndex{}
	for _, pid := range numberedEntries("/proc") {
		for _, fd := range numberedEntries(linux.ProcPath(pid, "fd")) {
			// The mode of the link tells how the descriptor was opened.
			var link, file unix.Stat_t
			name := linux.ProcPath(pid, "fd/"+strconv.Itoa(fd))
			if unix.Lstat(name, &link) == nil && link.Mode&unix.S_IWUSR != 0 && unix.Stat(name, &file) == nil {
				id := stateOf(&file).inode
				index[id] = append(index[id], pid)
			}
		}
	}
	return index
}

func numberedEntries(folder string) (numbers []int) {
	entries, _ := os.ReadDir(folder) // a process that is gone, or not the user's, has none
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// describe names a process that has a file open for writing, or returns "".
func (index writerIndex) describe(file inode) string {
	if len(index[file]) == 0 {
		return ""
	}
	pid := index[file][0]
	return fmt.Sprintf("%s (pid %d)", linux.ReadStatus(pid).Field("Name"), pid)
}

// mayWriteThroughMemory reports whether a file's writers could change it with no system call. It
// says no only if it finds them, and none of them has a shared, writable mapping of the file.
func (index writerIndex) mayWriteThroughMemory(file inode) bool {
	number := []byte(strconv.FormatUint(file.ino, 10))
	for _, pid := range index[file] {
		maps, _ := os.ReadFile(linux.ProcPath(pid, "maps")) // a process that is gone has none
		for line := range bytes.Lines(maps) {
			// The fields are address, permissions, offset, device and inode. On btrfs the device is not the one of stat.
			if f := bytes.Fields(line); len(f) > 4 && len(f[1]) == 4 && f[1][1] == 'w' && f[1][3] == 's' && bytes.Equal(f[4], number) {
				return true
			}
		}
	}
	return len(index[file]) == 0
}
