package held

import (
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// parent is the folder of a held file. It is kept open, to find the file even if the user moves the folder.
type parent struct {
	*os.File
	id     folderID
	device uint64
}

// maxParents leaves most of the supervisor's descriptors to others. A file that is also masked takes two more.
func maxParents() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail with a valid resource
	return limit.Cur / 4
}

// checkInPlace fails if the host's file at path is not the one that the run would change, and so cannot be judged.
func (tr *Tracker) checkInPlace(path string) error {
	if tr.config.Moved == nil {
		return nil
	}
	return tr.config.Moved(path)
}

// keepParent leaves a parent that is open already, since by now its path may lead nowhere, or to another folder.
func (tr *Tracker) keepParent(t *tracked) {
	if _, found := currentPath(tr.parents[t].File); found {
		return
	}
	tr.dropParent(t)
	dir := filepath.Dir(t.Path)
	if fd, err := linux.Open(dir, unix.O_PATH|unix.O_DIRECTORY); err == nil {
		id, device := identifyOpen(fd)
		tr.parents[t] = parent{os.NewFile(uintptr(fd), dir), id, device}
	}
}

func (tr *Tracker) dropParent(t *tracked) {
	tr.parents[t].Close() // a nil file only returns an error
	delete(tr.parents, t)
}

// followMoves gives each held file the path that it has now.
func (tr *Tracker) followMoves() error {
	moved, newPaths := map[string]*tracked{}, map[*Item]string{}
	for t, parent := range tr.parents {
		if dir, found := currentPath(parent.File); found && dir != filepath.Dir(t.Path) && tr.tracked[t.Path] == t {
			delete(tr.tracked, t.Path)
			path := filepath.Join(dir, filepath.Base(t.Path))
			moved[path], newPaths[&t.Item] = t, path
		}
	}
	maps.Copy(tr.tracked, moved) // afterwards, since one may have taken the path of another
	return tr.store.move(newPaths)
}

// trackAfterMoves is track for a path that the run names. A held file that the user has moved there must not pass for theirs.
func (tr *Tracker) trackAfterMoves(path string, kind kind) (*tracked, error) {
	if tr.hasMovedToOrFrom(path) {
		if err := tr.followMoves(); err != nil {
			return nil, err
		}
	}
	return tr.track(path, kind)
}

// hasMovedToOrFrom takes three system calls, where followMoves takes as many for each held file.
func (tr *Tracker) hasMovedToOrFrom(path string) bool {
	folder, device := identify(filepath.Dir(path))
	name := filepath.Base(path)
	for t, parent := range tr.parents {
		if isThere := parent.id == folder && parent.device == device && filepath.Base(t.Path) == name; isThere != (t.Path == path) {
			return true
		}
	}
	return false
}

// currentPath finds nothing for a folder that was deleted or unmounted.
func currentPath(dir *os.File) (path string, found bool) {
	open, err := dir.Stat()
	if err != nil {
		return "", false
	}
	path, _ = os.Readlink(linux.FdPath(int(dir.Fd())))
	named, _ := os.Lstat(path)
	return path, os.SameFile(open, named)
}
