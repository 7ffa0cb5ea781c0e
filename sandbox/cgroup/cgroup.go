// Package cgroup makes and removes a run's cgroup. All of it runs as root.
//
// The cgroup lies under the supervisor's own, so the limits and the shutdown of the caller's session
// cover the run too. A locked claim file names it; a claim that nobody holds is a dead run's.
package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const claimsDir = "/run/ack-run/cgroups"

// Group is one run's cgroup.
type Group struct {
	Dir   *os.File
	claim *os.File
	name  string
}

// Own returns the folder of this process's cgroup in the v2 hierarchy.
func Own() (string, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, path, _ := strings.Cut("\n"+string(membership), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var info unix.Statfs_t
		if unix.Statfs(mount, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC {
			return filepath.Join(mount, path), nil
		}
	}
	return "", errors.New("cgroup v2 is mounted at neither /sys/fs/cgroup nor /sys/fs/cgroup/unified")
}

// Create makes an empty cgroup.
func Create() (*Group, error) {
	parent, err := Own()
	if err != nil {
		return nil, err
	}
	group := &Group{name: "ack-run-" + strings.ToLower(rand.Text()[:12])}
	path := filepath.Join(parent, group.name)
	if group.claim, err = claim(group.name, path); err != nil {
		return nil, fmt.Errorf("record the run's cgroup: %w", err)
	}
	if err = os.Mkdir(path, 0o755); err == nil {
		group.Dir, err = os.Open(path)
	}
	if err != nil {
		return nil, errors.Join(err, release(group.claim, group.name))
	}
	return group, nil
}

// claim locks the file before it has a name, so that no sweep finds it unlocked.
func claim(name, path string) (*os.File, error) {
	if err := os.MkdirAll(claimsDir, 0o700); err != nil {
		return nil, err
	}
	fd, err := unix.Open(claimsDir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), filepath.Join(claimsDir, name))
	_, err = file.WriteAt([]byte(path), 0)
	err = errors.Join(err, unix.Flock(fd, unix.LOCK_EX),
		unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, file.Name(), unix.AT_SYMLINK_FOLLOW))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Remove deletes the cgroup, whose processes must have ended.
func (g *Group) Remove() error {
	return errors.Join(g.Dir.Close(), release(g.claim, g.name))
}

// release removes the cgroup that a claim names, and then the claim.
func release(claim *os.File, name string) error {
	defer claim.Close()
	path, err := io.ReadAll(claim)
	if err != nil {
		return err
	}
	if err := os.Remove(string(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(filepath.Join(claimsDir, name))
}

// Sweep removes the cgroups of runs whose supervisor was killed. One that is still emptying is left
// for the next sweep.
func Sweep() {
	entries, _ := os.ReadDir(claimsDir)
	for _, entry := range entries {
		claim, err := os.Open(filepath.Join(claimsDir, entry.Name()))
		if err != nil {
			continue
		}
		if unix.Flock(int(claim.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			claim.Close()
			continue
		}
		_ = release(claim, entry.Name())
	}
}
