package harnesssync

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/overlay/harness/config"
	"ack-run/sandbox/linux"
)

// folders are the open folders, inside the run, that hold copies.
type folders map[string]*os.File

func (f folders) open(open func(string, int, fs.FileMode) (*os.File, error), dir string) (*os.File, error) {
	if f[dir] == nil {
		opened, err := open(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		f[dir] = opened
	}
	return f[dir], nil
}

func (f folders) close() {
	for _, dir := range f {
		dir.Close()
	}
}

// entry is a name in an open folder. It is never followed if it is a symlink: the run may have made it.
type entry struct {
	dir  int
	name string
}

func onHost(path string) entry { return entry{unix.AT_FDCWD, path} }

// version changes whenever a file does. It is zero for anything but a regular file.
type version struct {
	inode          uint64
	size, modified int64
}

func (e entry) version() version {
	var info unix.Stat_t
	if unix.Fstatat(e.dir, e.name, &info, unix.AT_SYMLINK_NOFOLLOW) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return version{}
	}
	return version{info.Ino, info.Size, info.Mtim.Nano()}
}

// read returns nil for anything but a regular file.
func (e entry) read() ([]byte, error) {
	if e.version() == (version{}) {
		return nil, nil
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: e.name, Err: err}
	}
	file := os.NewFile(uintptr(fd), e.name)
	defer file.Close()
	return config.ReadOpen(file)
}

// replace gives the file new content in one step, so that no reader sees half of it. It fails with linux.ErrChanged
// unless the file still holds was.
func (e entry) replace(was, content []byte) error {
	mode := uint32(0o600)
	var info unix.Stat_t
	if unix.Fstatat(e.dir, e.name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG {
		mode = info.Mode & 0o666
	}
	// The temporary name starts with the file's own, so the rule that hides a login from the model's commands
	// covers it too. See policy.HarnessState.Private.
	temporary := e.name + ".ack-run-" + rand.Text()
	fd, err := unix.Openat(e.dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return &fs.PathError{Op: "save", Path: e.name, Err: err}
	}
	file := os.NewFile(uintptr(fd), e.name)
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = linux.ReplaceIf(e.dir, temporary, e.name, func() bool {
			now, err := e.read()
			return err == nil && bytes.Equal(now, was)
		})
	}
	if err != nil {
		_ = unix.Unlinkat(e.dir, temporary, 0) // the first error is the one to report
		return &fs.PathError{Op: "save", Path: e.name, Err: err}
	}
	return nil
}

// lockFolder has runs that end together take turns. It gives up after a second, as any program can hold such a lock.
func lockFolder(path string) (release func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	for start := time.Now(); time.Since(start) < time.Second && errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); {
		time.Sleep(time.Millisecond)
	}
	return func() { dir.Close() }
}

func saveOnHost(path string, was, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return onHost(path).replace(was, content)
}
