package harnesssync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// Limits on what is saved from one folder.
const (
	maxAdditions     = 1000
	maxAdditionBytes = 256 << 20
)

// additions finds the entries that a run made in one folder.
type additions struct {
	policy.Additions
	dir   string // leads to the folder inside
	known []string
}

func watchAdditions(how policy.Additions, dir *os.File) additions {
	a := additions{Additions: how, dir: linux.FdPath(int(dir.Fd()))}
	for _, entry := range a.list() {
		a.known = append(a.known, entry.Name())
	}
	return a
}

// list returns the entries that match and are not known.
func (a additions) list() []fs.DirEntry {
	entries, _ := os.ReadDir(a.dir) // a run that took away its own right to read wants nothing kept
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return slices.Contains(a.known, entry.Name()) || !policy.MatchesAny(a.Names, entry.Name())
	})
}

// save copies or holds the new regular files, and replaces nothing on the host. The run's processes have
// ended, so nothing changes during the walk.
func (a additions) save(hold func(host string, before, wanted []byte) error) error {
	var errs []error
	count, size := 0, 0
	save := func(name string, entry fs.DirEntry, err error) error {
		host := filepath.Join(a.Host, name[len(a.dir):])
		if err != nil || !entry.Type().IsRegular() || isEntry(host) {
			return err
		}
		content, err := onHost(name).read()
		if count, size = count+1, size+len(content); count > maxAdditions || size > maxAdditionBytes {
			return fmt.Errorf("kept only the first %d files or %d MiB that the run made in %s", maxAdditions, maxAdditionBytes>>20, a.Dir)
		}
		if err != nil {
			return err
		} else if a.Harmless {
			return saveOnHost(host, nil, content)
		}
		return hold(host, nil, content)
	}
	for _, entry := range a.list() {
		if errs = append(errs, filepath.WalkDir(a.dir+"/"+entry.Name(), save)); count > maxAdditions || size > maxAdditionBytes {
			break
		}
	}
	return errors.Join(errs...)
}
