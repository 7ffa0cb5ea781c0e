package cgroup

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const claimsDir = "/run/ack-run/cgroups"

// claim is a file that lists a run's cgroup folders, one a line. Its supervisor keeps it locked, so
// one that nobody holds is a dead run's.
type claim struct{ file *os.File }

// newClaim locks the file before it has a name, so that no sweep finds it unlocked.
func newClaim(name string, dirs []string) (*claim, error) {
	if err := os.MkdirAll(claimsDir, 0o700); err != nil {
		return nil, err
	}
	fd, err := unix.Open(claimsDir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), filepath.Join(claimsDir, name))
	_, err = file.WriteAt([]byte(strings.Join(dirs, "\n")), 0)
	err = errors.Join(err, unix.Flock(fd, unix.LOCK_EX),
		unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, file.Name(), unix.AT_SYMLINK_FOLLOW))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &claim{file}, nil
}

// release removes the cgroups, and then the claim.
func (c *claim) release() error {
	defer c.file.Close()
	dirs, err := io.ReadAll(c.file)
	if err != nil {
		return err
	}
	for dir := range strings.SplitSeq(string(dirs), "\n") {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Remove(c.file.Name())
}

// Sweep removes the cgroups of runs whose supervisor was killed. One that is still emptying is left
// for the next sweep.
func Sweep() {
	entries, _ := os.ReadDir(claimsDir)
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(claimsDir, entry.Name()))
		if err != nil {
			continue
		}
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			file.Close()
			continue
		}
		_ = (&claim{file}).release()
	}
}
