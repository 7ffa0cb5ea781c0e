package held

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// maxParents bounds the descriptors that keepParent takes from the gate. Further folders are found by path alone.
const maxParents = 128

// checkInPlace fails if the host's file at path is not the one that the run would change, and so cannot be judged.
func (tr *Tracker) checkInPlace(path string) error {
	if tr.config.Moved == nil {
		return nil
	}
	return tr.config.Moved(path)
}

// keepParent opens the folder of a held file, to find it at exit even if the user has moved it.
func (tr *Tracker) keepParent(path string) {
	dir := filepath.Dir(path)
	if len(tr.parents) >= maxParents && tr.parents[dir] == nil {
		return
	}
	tr.parents[dir].Close() // it may be an earlier folder of that name; a nil file only returns an error
	delete(tr.parents, dir)
	if fd, err := linux.Open(dir, unix.O_PATH|unix.O_DIRECTORY); err == nil {
		tr.parents[dir] = os.NewFile(uintptr(fd), dir)
	}
}

// followMoves gives each held file the path that it has now.
func (tr *Tracker) followMoves() (err error) {
	var moved []*tracked
	for path, t := range tr.tracked {
		if dir, found := currentPath(tr.parents[filepath.Dir(path)]); found && t.stored && dir != filepath.Dir(path) {
			t.Path, moved = filepath.Join(dir, filepath.Base(path)), append(moved, t)
			err = errors.Join(err, tr.store.remove(path))
		}
	}
	for _, t := range moved { // afterwards, since one may have taken the path of another
		err = errors.Join(err, tr.store.save(&t.Item))
	}
	for _, dir := range tr.parents {
		dir.Close()
	}
	return err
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
