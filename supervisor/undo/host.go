package undo

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// host reaches the user's files by path. Where the mode of the user's own file or folder is in the
// way, it widens that mode for a moment; see grant.
type host struct {
	folder string // the journal's, where grants are noted
	grants int    // how many are in force
}

// openHost opens a path on the host. It refuses every symlink on the way: the agent may have made them.
func openHost(agentPath string, flags int) (int, error) {
	fd, err := linux.Open(agentPath, flags|unix.O_NOFOLLOW)
	if !errors.Is(err, unix.ENAMETOOLONG) || len(agentPath) < unix.PathMax {
		return fd, err
	}
	dir, err := openHost(path.Dir(agentPath), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	return linux.OpenAt(dir, path.Base(agentPath), flags|unix.O_NOFOLLOW, 0)
}

// visit runs work on a path of the host. Folders on the way that are closed to their owner are
// opened for that moment, so work may run twice.
func (h *host) visit(agentPath string, work func(place) error) error {
	folder := path.Dir(agentPath)
	return h.withAccess(folder, func() error {
		dir, err := openHost(folder, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return work(place{h, dir, path.Base(agentPath), agentPath})
	})
}

// lookAt describes a path of the host. It fails with ENOTDIR or ELOOP if no real folder leads there.
func (h *host) lookAt(agentPath string) (found state, err error) {
	err = h.visit(agentPath, func(p place) (err error) {
		found, err = p.look()
		return err
	})
	if errors.Is(err, unix.ENOENT) {
		return state{}, nil
	}
	return found, err
}

func (h *host) listFolder(folder string) (names []string, err error) {
	err = h.withAccess(folder, func() error {
		fd, err := openHost(folder, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), folder)
		defer file.Close()
		names, err = file.Readdirnames(-1)
		return err
	})
	return names, err
}

// walk visits everything below a folder that it can list. It skips a folder for which each returns false.
func (h *host) walk(folder string, each func(path string, found state) bool) {
	names, _ := h.listFolder(folder)
	for _, name := range names {
		file := path.Join(folder, name)
		if found, err := h.lookAt(file); err == nil && each(file, found) && found.isDir() {
			h.walk(file, each)
		}
	}
}

// withAccess tries work again, if it lacks permission, with the owner's rights on a path turned on.
func (h *host) withAccess(agentPath string, work func() error) error {
	err := work()
	if !errors.Is(err, unix.EACCES) {
		return err
	}
	var chain []string
	for at := agentPath; at != "/"; at = path.Dir(at) {
		chain = append(chain, at)
	}
	for _, at := range slices.Backward(chain) {
		needed := uint32(unix.S_IXUSR)
		if at == agentPath {
			needed = unix.S_IRWXU
		}
		held, err := openHost(at, unix.O_PATH)
		if err != nil {
			break
		}
		defer unix.Close(held)
		defer h.grant(held, at, needed)()
	}
	return work()
}

// withRights runs work on the /proc path of an entry, and again with more of the owner's rights if it lacks permission.
func (p place) withRights(needed uint32, work func(fdPath string) error) error {
	held, err := unix.Openat(p.dir, p.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(held)
	if err := work(linux.FdPath(held)); !errors.Is(err, unix.EACCES) {
		return err
	}
	defer p.host.grant(held, p.path, needed)()
	return work(linux.FdPath(held))
}

// plainOpen never waits, whatever someone has put in a file's place.
const plainOpen = unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// open opens a file whatever its mode, if it is the user's.
func (p place) open(flags int) (*os.File, error) {
	fd, err := p.openFd(flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.path), nil
}

func (p place) openFd(flags int) (int, error) {
	fd, err := unix.Openat(p.dir, p.name, flags|plainOpen|unix.O_NOFOLLOW|unix.O_NOATIME, 0o600)
	if errors.Is(err, unix.EPERM) { // only its owner may leave its access time alone
		fd, err = unix.Openat(p.dir, p.name, flags|plainOpen|unix.O_NOFOLLOW, 0o600)
	}
	if errors.Is(err, unix.EACCES) && flags&unix.O_CREAT == 0 {
		err = p.withRights(unix.S_IRUSR|unix.S_IWUSR, func(file string) (err error) {
			fd, err = unix.Open(file, flags|plainOpen, 0)
			return err
		})
	}
	return fd, err
}

func (p place) chmod(perm uint32) error {
	return p.withRights(0, func(file string) error { return unix.Chmod(file, perm) })
}

// openReadable opens a path of the host to read, or with O_PATH if the file's mode forbids that.
func openReadable(agentPath string) (fd int, err error) {
	if fd, err = openHost(agentPath, unix.O_RDONLY|plainOpen); errors.Is(err, unix.EACCES) {
		return openHost(agentPath, unix.O_PATH)
	}
	return fd, err
}

// openExactly is openReadable for a path that must still lead to the inode.
func openExactly(agentPath string, want inode) (fd int, found state, err error) {
	if fd, err = openReadable(agentPath); err != nil {
		return -1, found, err
	}
	if found, err = stateOfFd(fd); err == nil && found.inode != want {
		err = unix.ESTALE
	}
	if err != nil {
		unix.Close(fd)
		return -1, state{}, err
	}
	return fd, found, nil
}
