package linux

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// WriteAtomic replaces the file at path, which is relative to dir, so that a reader sees the old content
// or the new and never a part. The mode is exact, whatever the umask. A symlink at path is replaced, not followed.
func WriteAtomic(dir int, path string, data []byte, mode fs.FileMode) error {
	draft := filepath.Join(filepath.Dir(path), TempPrefix+rand.Text())
	fd, err := unix.Openat(dir, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = unix.Renameat(dir, draft, dir, path)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, draft, 0) // the first error says more
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// InParent calls use with the directory of path below root, which it makes if need be. It follows no symlink.
func InParent(root int, path string, use func(dir int, name string) error) error {
	parent := filepath.Dir(path)
	dir, err := OpenIn(root, parent, unix.O_PATH|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOENT) {
		_ = InParent(root, parent, func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o755) }) // the open below reports any failure
		dir, err = OpenIn(root, parent, unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(dir, filepath.Base(path))
}
