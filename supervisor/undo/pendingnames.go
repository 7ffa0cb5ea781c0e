package undo

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// followRename updates the paths of the pending files.
func (j *Journal) followRename(r *record) {
	if r.kind == kindRemove {
		return
	}
	move := func(file *pendingFile) {
		if file == nil {
			return
		}
		for _, name := range [...]*string{&file.path, &file.other} {
			if rest, ok := policy.Below(*name, r.path); ok {
				*name = path.Join(r.newPath, rest)
			} else if rest, ok := policy.Below(*name, r.newPath); ok && r.kind == kindSwap {
				*name = path.Join(r.path, rest)
			}
		}
	}
	if !r.at.isDir() && !r.over.isDir() {
		if file := j.pending[r.at.inode]; file != nil {
			file.replaces = r.over.exists()
		}
		move(j.pending[r.at.inode])
		move(j.pending[r.over.inode])
		return
	}
	for _, file := range j.pending {
		move(file)
	}
}

// holdIfShared is for a file that is about to lose a name while the run has it open. If it has another
// name, which may be unknown, the run's later writes show there, and only a descriptor can follow them.
func (j *Journal) holdIfShared(r *record, at place) {
	victim := r.victim()
	file := j.pending[victim.inode]
	if r.keepsName() || !victim.isShared() || file.isClosed() || !file.regular || file.held != nil {
		return
	}
	if j.readEvents(); !file.isClosed() { // git has closed each object before it gives it its name by a link
		if fd, err := unix.Openat(at.dir, at.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			file.held = os.NewFile(uintptr(fd), at.path)
		}
	}
}

// loseName follows a pending file that a change has unlinked to another of its names, if it has one.
func (j *Journal) loseName(file *pendingFile, r *record) {
	gone, name := r.victim(), r.victimPath()
	if file.closes != nil || file.handle != "" && !file.interval.written {
		j.readEvents()
	}
	if file.other == name {
		file.other = ""
	}
	if file.path == name {
		file.path, file.other = file.other, ""
	}
	if !gone.isShared() || file.path == "" && file.held == nil {
		if file.handle != "" && r.has(flagLinked) {
			j.watcher.remove(j.storage.store.dir, saved{stamp: r.stamp}.name())
		}
		file.path = name
		j.removePending(gone.inode, gone, unknownWriters)
		return
	}
	if !file.stale {
		// A reader takes the loss of a name for a result, but the run may go on changing the file.
		gone.attrs = ""
		file.interval.markWritten()
		j.storage.noteInTime(record{kind: kindAlter, step: file.interval.step, path: file.path, at: gone})
	}
}
