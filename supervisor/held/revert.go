package held

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/record"
)

// crashMargin is how long after its last sign of life a run may still have been writing.
const crashMargin = 2 * time.Second

// markerOf names the file that exists while a run has changes to revert.
func markerOf(state string, id policy.RunID) string { return filepath.Join(state, "held", string(id)) }

// Recovered is a crashed run whose changes have been reverted.
type Recovered struct {
	record.Run
	Missing []string // the last known paths of the files whose folder was not found
}

// Recover reverts what crashed runs left, in any project.
func Recover(places policy.Places) ([]Recovered, error) {
	entries, err := os.ReadDir(filepath.Join(places.State, "held"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var runs []Recovered
	for _, entry := range entries {
		run, failure := record.Find(places, entry.Name())
		switch {
		case errors.Is(failure, record.ErrNoRun):
			failure = os.Remove(markerOf(places.State, policy.RunID(entry.Name())))
		case failure == nil && !run.Live():
			var missing []string
			failure = revert(places.State, run, func() (err error) {
				missing, err = storeOf(run.Dir).findMoved(places.Workspace)
				return err
			})
			runs = append(runs, Recovered{run, missing})
		}
		err = errors.Join(err, failure)
	}
	return runs, err
}

// revert puts the user's files back, once locate has corrected their paths. What fails is tried again at the next launch.
func revert(state string, run record.Run, locate func() error) error {
	marker, err := os.Open(markerOf(state, run.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer marker.Close()
	if err := unix.Flock(int(marker.Fd()), unix.LOCK_EX); err != nil { // two launches may find the same crash
		return err
	}
	info, err := marker.Stat()
	if err != nil {
		return err
	}
	s := storeOf(run.Dir)
	located := locate()
	items, err := s.load()
	err = errors.Join(located, err)
	for _, item := range items {
		err = errors.Join(err, s.revert(item, info.ModTime()))
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(marker.Name())
}

func (s store) revert(item *Item, lastAlive time.Time) error {
	if !item.isInPlace() {
		return nil
	}
	current, err := read(item.Path)
	if err != nil && !errors.Is(err, errSpecial) && !errors.Is(err, unix.ELOOP) {
		return err
	}
	if saved, err := os.Stat(s.file(item.Path)); err == nil && item.Open && current != nil && !changedAfter(item.Path, lastAlive, saved.ModTime()) {
		item.Left, item.Wanted = current, current
	}
	// Anything else that stands there is the user's doing.
	if item.Open = false; current != nil && same(current, item.Left) && !same(current, item.Before) {
		if err := errors.Join(s.save(item), putBack(item)); err != nil {
			return err
		}
	}
	if item.Left = nil; len(item.Add) == 0 && (item.Wanted == nil || same(item.Wanted, item.Before) && item.Wanted.Mode == item.Before.Mode) {
		return s.remove(item.Path)
	}
	return s.save(item)
}

// changedAfter goes by the time of the last change to the inode, which no run can set.
func changedAfter(path string, moments ...time.Time) bool {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return true
	}
	for _, moment := range moments {
		if time.Unix(stat.Ctim.Unix()).Before(moment.Add(crashMargin)) {
			return false
		}
	}
	return true
}

// hugeSuffix is added to the name of a file that is too large for the store.
const hugeSuffix = ".held"

func putBack(item *Item) error {
	current := item.Left
	if item.Left.Huge {
		err := inParent("set aside", item.Path, func(dir int, name string) error {
			return unix.Renameat2(dir, name, dir, name+hugeSuffix, unix.RENAME_NOREPLACE)
		})
		if err == nil && item.Before == nil {
			return nil
		} else if err == nil {
			current = nil
		}
	}
	if err := writeOver(item.Path, current, item.Before); !errors.Is(err, linux.ErrChanged) {
		return err
	}
	return nil // it is the user's now
}
