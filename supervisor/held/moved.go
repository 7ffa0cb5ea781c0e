package held

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// maxParents bounds the descriptors that keepParent takes from the gate. Further files are found by path alone.
const maxParents = 128

// checkInPlace fails if the host's file at path is not the one that the run would change, and so cannot be judged.
func (tr *Tracker) checkInPlace(path string) error {
	if tr.config.Moved == nil {
		return nil
	}
	return tr.config.Moved(path)
}

// keepParent opens the folder of a held file, to find the file even if the user moves the folder. One that is open
// already stays, since by now its path may lead nowhere, or to another folder.
func (tr *Tracker) keepParent(t *tracked) {
	if _, found := currentPath(tr.parents[t]); found {
		return
	}
	if tr.dropParent(t); len(tr.parents) >= maxParents {
		return
	}
	dir := filepath.Dir(t.Path)
	if fd, err := linux.Open(dir, unix.O_PATH|unix.O_DIRECTORY); err == nil {
		tr.parents[t] = os.NewFile(uintptr(fd), dir)
	}
}

func (tr *Tracker) dropParent(t *tracked) {
	tr.parents[t].Close() // a nil file only returns an error
	delete(tr.parents, t)
}

// followMoves gives each held file the path that it has now.
func (tr *Tracker) followMoves() (err error) {
	oldPaths := map[*tracked]string{}
	for t, parent := range tr.parents {
		if dir, found := currentPath(parent); found && dir != filepath.Dir(t.Path) && tr.tracked[t.Path] == t {
			delete(tr.tracked, t.Path)
			oldPaths[t], t.Path = t.Path, filepath.Join(dir, filepath.Base(t.Path))
		}
	}
	for t := range oldPaths { // afterwards, since one may have taken the path of another
		tr.tracked[t.Path] = t
		err = errors.Join(err, tr.store.save(&t.Item))
	}
	for _, path := range oldPaths {
		if tr.tracked[path] == nil {
			err = errors.Join(err, tr.store.remove(path))
		}
	}
	return err
}

// trackAfterMoves is track for a path that the run names. A held file that the user has moved there must not pass for theirs.
func (tr *Tracker) trackAfterMoves(path string, kind kind) (*tracked, error) {
	if err := tr.followMoves(); err != nil {
		return nil, err
	}
	return tr.track(path, kind)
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
