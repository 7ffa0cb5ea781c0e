package masking

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/mask"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

var errNotRegular = errors.New("it is not a regular file")

// hold opens a regular file of the host with O_PATH.
func (m *Masker) hold(file string) (fd int, stat unix.Stat_t, err error) {
	if fd, err = linux.OpenIn(m.Twin, file, unix.O_PATH|unix.O_NOFOLLOW, 0); err != nil {
		return -1, stat, err
	}
	if err = unix.Fstat(fd, &stat); err == nil && !isRegular(&stat) {
		err = errNotRegular
	}
	if err != nil {
		unix.Close(fd)
		return -1, stat, err
	}
	return fd, stat, nil
}

// resolve returns a path without its symlinks, or "" if it leads nowhere.
func (m *Masker) resolve(file string) string {
	fd, err := linux.OpenInFollowing(m.Twin, file, unix.O_PATH)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	resolved, _ := os.Readlink(linux.FdPath(fd))
	return resolved
}

func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

// readHeld returns a file's content, cut off just past the size that can be masked.
func readHeld(held int) (string, error) {
	var stat unix.Stat_t
	if unix.Fstat(held, &stat) == nil && stat.Size == 0 {
		return "", nil // a program that copies a file may create it write-only
	}
	fd, err := unix.Open(linux.FdPath(held), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	return readAll(file)
}

func readAll(file *os.File) (string, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, mask.MaxSize+1))
	return string(data), err
}

func (m *Masker) read(file string) (string, error) {
	held, _, err := m.hold(file)
	if err != nil {
		return "", err
	}
	defer unix.Close(held)
	return readHeld(held)
}

// overwrite never leaves the file empty on the way, since a program on the host may be reading it.
func overwrite(file *os.File, text string) error {
	if _, err := file.WriteAt([]byte(text), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}

// appendTo keeps what the user may be appending at the same moment.
func appendTo(file *os.File, text string) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_APPEND)
	if err == nil {
		_, err = file.WriteString(text)
	}
	return err
}

// apply sends a change of the Masker's own down the chain, and returns the file that it opens, if any.
func (m *Masker) apply(file string, c gate.Change) (*os.File, error) {
	dir, err := linux.OpenIn(m.Twin, path.Dir(file), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	c.At, c.Opened = gate.Entry{Dir: dir, Name: path.Base(file), Path: file}, -1
	if c.To.Path != "" { // in the same folder
		c.To.Dir, c.To.Name = dir, path.Base(c.To.Path)
	}
	restat(&c.At)
	restat(&c.To)
	if err := m.next(&c); err != nil || c.Opened < 0 {
		return nil, err
	}
	return os.NewFile(uintptr(c.Opened), file), nil
}

// replace puts a new file in the place of the old, which the run may have had open while it held nothing secret.
func (m *Masker) replace(tid int, file, content string, mode uint32) error {
	if err := m.putEmpty(tid, file); err != nil {
		return err
	}
	m.drop(m.covers[file])
	created, err := m.apply(file, gate.Change{Op: policy.OpWrite, Tid: tid, Flags: unix.O_WRONLY})
	if err != nil {
		return err
	}
	err = errors.Join(overwrite(created, content), created.Close())
	if m.Flush(); err == nil {
		_, err = m.apply(file, gate.Change{Op: policy.OpChmod, Tid: tid, Mode: mode & 0o777})
	}
	return err
}

// putEmpty gives a name a new file in one step, so that the run never finds it missing. Its opens wait for the
// mutex, and so for the content. No real value is ever under the temporary name.
func (m *Masker) putEmpty(tid int, file string) error {
	draft := path.Join(path.Dir(file), linux.TempPrefix+"empty-"+rand.Text())
	created, err := m.apply(draft, gate.Change{Op: policy.OpCreate, Tid: tid, Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, Mode: 0o600, Umask: 0o022})
	if err != nil {
		return err
	}
	if err = created.Close(); err == nil {
		_, err = m.apply(draft, gate.Change{Op: policy.OpRename, Tid: tid, To: gate.Entry{Path: file}})
	}
	if err != nil {
		_, _ = m.apply(draft, gate.Change{Op: policy.OpDelete, Tid: tid}) // the first failure says more
	}
	return err
}
