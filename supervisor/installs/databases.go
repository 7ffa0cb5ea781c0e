package installs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// pnpm, from version 11, and pre-commit list all that is in their caches in an SQLite database. The overlay
// copies each of its files when a run first opens it for writing, which SQLite does even to read. That copy
// would hide whatever the host installs afterwards, and the host's newer write-ahead log would corrupt it.
// So the files are copied together, and again whenever the host's have changed. What only the run's old
// copy listed is fetched again when it is needed.

const (
	logSuffix = "-wal"
	// stampSuffix names the file, beside the run's copy, that describes the host's files as they were copied.
	stampSuffix = ".ack-run-stamp"
)

// databaseOf returns the name of the database that a file is part of, or "".
func databaseOf(name string) string {
	if name = strings.TrimSuffix(name, logSuffix); name == "index.db" || name == "db.db" {
		return name
	}
	return ""
}

// renewDatabase comes before a file of the database is opened for writing. It writes in place, because SQLite may
// have opened the main file read-only already. It does so only while no process of the run is using the copy:
// at the run's first open, or when the log that shows is the host's, since one in use would be the run's own.
func (h *Handler) renewDatabase(opened *gate.Entry) error {
	if !h.isIn(policy.MountCache, opened.Path) {
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	name := databaseOf(opened.Name)
	path := filepath.Dir(opened.Path) + "/" + name
	hostLog := versionOf(unix.AT_FDCWD, path+logSuffix)
	showsHostLog := hostLog != "" && hostLog == versionOf(opened.Dir, name+logSuffix)
	if h.openedDatabases[path] && !showsHostLog || !hostHas(path) {
		return nil
	}
	h.openedDatabases[path] = true
	stamp := func() string { return versionOf(unix.AT_FDCWD, path) + versionOf(unix.AT_FDCWD, path+logSuffix) }
	const attempts = 3 // the host may be writing meanwhile
	for range attempts {
		before := stamp()
		if copied, _ := readCopy(opened.Dir, name+stampSuffix, len(before)+1); string(copied) == before {
			return nil
		}
		for _, suffix := range []string{"", logSuffix} {
			if err := overwrite(opened.Dir, name+suffix, path+suffix); err != nil {
				return err
			}
		}
		for _, suffix := range []string{"-shm", "-journal"} { // SQLite takes an empty one for none
			if fd, err := linux.OpenAt(opened.Dir, name+suffix, unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK, 0); err == nil {
				unix.Close(fd)
			}
		}
		if err := linux.WriteAtomic(opened.Dir, name+stampSuffix, []byte(before), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// hostHas refuses symlinks, which the run may have replaced by folders of its own.
func hostHas(path string) bool {
	fd, err := linux.Open(path, unix.O_PATH)
	if err != nil {
		return false
	}
	unix.Close(fd)
	return versionOf(unix.AT_FDCWD, path) != ""
}

// versionOf returns text that changes whenever a regular file does, or "" if there is none.
func versionOf(dir int, path string) string {
	var stat unix.Stat_t
	if unix.Fstatat(dir, path, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	return fmt.Sprintln(stat.Size, stat.Mtim.Nano())
}

// overwrite gives a file of the run the content of a host file, or none if that is missing. It cuts the file
// last: a read-only connection that finds the main file empty reports no rows, and deletes the log.
func overwrite(dir int, name, hostPath string) error {
	fd, err := linux.OpenAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	file, size := os.NewFile(uintptr(fd), name), int64(0)
	if versionOf(dir, name) == versionOf(unix.AT_FDCWD, hostPath) { // the overlay has just copied it, with its time
		return file.Close()
	}
	if fd, err = linux.Open(hostPath, unix.O_RDONLY|unix.O_NONBLOCK); err == nil {
		host := os.NewFile(uintptr(fd), hostPath)
		defer host.Close()
		size, err = io.Copy(file, host)
	} else if errors.Is(err, unix.ENOENT) {
		err = nil
	}
	return errors.Join(err, file.Truncate(size), file.Close())
}
