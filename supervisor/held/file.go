package held

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	maxSize = 4 << 20 // of a file whose content is kept

	// tempPrefix starts the name of a file on its way into place. A run may not touch such a name.
	tempPrefix = linux.TempPrefix + "new-"
)

var errSpecial = errors.New("neither a file nor a symlink")

// content is a file or symlink at one moment. A nil *content is a missing file.
type content struct {
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
	Link bool        `json:"link,omitzero"` // Data is a symlink's target
	Huge bool        `json:"huge,omitzero"` // larger than maxSize, and Data is not kept
}

func (c *content) data() []byte {
	if c == nil {
		return nil
	}
	return c.Data
}

func (c *content) isExecutable() bool { return c != nil && !c.Link && c.Mode&0o111 != 0 }

// with returns a regular file of the same mode.
func (c *content) with(data []byte) *content { return &content{Data: data, Mode: c.Mode} }

// same ignores the mode.
func same(a, b *content) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Link == b.Link && a.Huge == b.Huge && bytes.Equal(a.Data, b.Data)
}

// inParent calls use with the folder of path, and names path in the error. It refuses every symlink on
// the way, since a run may have made it.
func inParent(op, path string, use func(dir int, name string) error) error {
	dir, err := linux.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(dir)
		err = use(dir, filepath.Base(path))
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// read returns what stands at path.
func read(path string) (found *content, err error) {
	err = inParent("read", path, func(dir int, name string) (err error) {
		found, err = readAt(dir, name)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	return found, err
}

func readAt(dir int, name string) (*content, error) {
	file, err := openAt(dir, name, unix.O_RDONLY)
	if errors.Is(err, unix.ELOOP) {
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(dir, name, target)
		return &content{Data: target[:max(size, 0)], Mode: 0o644, Link: true}, err
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return readOpen(file)
}

func readOpen(file *os.File) (*content, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errSpecial
	case info.Size() > maxSize:
		return &content{Mode: info.Mode().Perm(), Huge: true}, nil
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, info.Size()))
	return &content{Data: data, Mode: info.Mode().Perm()}, err
}

// write puts c at path in one step and on a fresh inode, so that no descriptor or link from before reaches it.
func write(path string, c *content) error {
	return writeBy(path, c, func(dir int, temp, name string) error {
		if c == nil {
			return unix.Unlinkat(dir, name, 0)
		}
		return unix.Renameat(dir, temp, dir, name)
	})
}

// writeOver is write for a file that the user may be saving. It fails with linux.ErrChanged unless that still holds what was read.
func writeOver(path string, was, c *content) error {
	return writeBy(path, c, func(dir int, temp, name string) error {
		isExpected := func() bool {
			now, err := readAt(dir, name)
			return err != nil || same(now, was)
		}
		if c == nil {
			return linux.RemoveIf(dir, temp, name, isExpected)
		}
		return linux.ReplaceIf(dir, temp, name, isExpected)
	})
}

// writeBy makes c under a temporary name, unless it is nil, and has finish put it in place.
func writeBy(path string, c *content, finish func(dir int, temp, name string) error) error {
	return inParent("write", path, func(dir int, name string) error {
		defer unlock(dir)() // a run can write a file in a folder that it has made read-only
		temp := tempPrefix + rand.Text()
		switch {
		case c == nil:
			return finish(dir, temp, name)
		case c.Huge:
			return unix.EFBIG
		}
		err := create(dir, temp, c)
		if err == nil {
			copyAccess(dir, name, temp)
			err = finish(dir, temp, name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, temp, 0)
		}
		return err
	})
}

// copyAccess gives a new file the group and ACL of the one that it is to replace, as far as the user may. Its mode stays.
func copyAccess(dir int, from, to string) {
	old, err := openAt(dir, from, unix.O_RDONLY)
	if err != nil {
		return // it is missing, or a symlink
	}
	defer old.Close()
	file, err := openAt(dir, to, unix.O_RDONLY)
	if err != nil {
		return
	}
	defer file.Close()
	var was, is unix.Stat_t
	if errors.Join(unix.Fstat(int(old.Fd()), &was), unix.Fstat(int(file.Fd()), &is)) != nil {
		return
	}
	_ = file.Chown(-1, int(was.Gid))
	linux.CopyACL(int(old.Fd()), int(file.Fd()))
	_ = unix.Fchmod(int(file.Fd()), is.Mode)
}

// unlock makes a read-only folder writable, if it can, and returns a function that restores its mode.
func unlock(dir int) func() {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || stat.Mode&0o200 != 0 || unix.Fchmodat(dir, ".", stat.Mode|0o200, 0) != nil {
		return func() {}
	}
	return func() { _ = unix.Fchmodat(dir, ".", stat.Mode, 0) }
}

func create(dir int, name string, c *content) error {
	if c.Link {
		return unix.Symlinkat(string(c.Data), dir, name)
	}
	file, err := openAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	return fill(file, c)
}

// fill gives a new file its content and mode, and closes it.
func fill(file *os.File, c *content) error {
	_, err := file.Write(c.Data)
	return errors.Join(err, file.Chmod(c.Mode|0o400), file.Close())
}

// checkSearchable fails where exists could not tell a git directory: a run can still change a folder, by
// descriptor, whose path it has locked or made too long.
func checkSearchable(dir string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(dir+"/objects", &stat); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func exists(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil
}
