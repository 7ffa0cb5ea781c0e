package undo

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// A harness opens its transcript for each entry, to append. If a sweep has just removed that, the open makes a new file
// with only the later entries, and the old one has no name to come back to.

// Past these sizes, the removed part stays in the journal, and is reported as lost.
const (
	maxRemovedLog = 1 << 30
	maxNewLog     = 64 << 20 // which is read into memory
)

// interruptedLogs lists, by path, the files of history that a sweep removed and that were begun again by such an open.
func interruptedLogs(log *logFile, found assessment) (map[string][]saved, error) {
	removed, parts := map[string][]saved{}, map[string][]saved{}
	err := log.each(found.from, func(r *record) {
		switch files := r.savedFiles(); {
		case !r.has(flagHistory), !r.kind.isChange(), r.recreates != 0:
		case r.kind == kindRemove && len(files) > 0 && found.isSweptAway(r):
			removed[r.path] = files[len(files)-1:]
		case r.has(flagAppends) && removed[r.path] != nil:
			parts[r.path] = append(parts[r.path], removed[r.path]...)
			delete(removed, r.path)
		default:
			for _, name := range [...]string{r.path, r.newPath} {
				delete(removed, name)
				delete(parts, name)
			}
		}
	})
	return parts, err
}

// joinLogs puts the removed parts in front of each such file. It writes in place, as the paused harness may have the file open.
func (s *storage) joinLogs(found assessment, result *Rescued) error {
	if !found.beganLog {
		return nil
	}
	logs, err := interruptedLogs(s.log, found)
	for path, parts := range logs {
		for _, part := range slices.Backward(parts) {
			if old, _ := s.store.place(part).look(); !old.isRegular() { // an earlier rescue has taken it
				continue
			} else if now, _ := s.lookAt(path); old.size > maxRemovedLog || now.size > maxNewLog || s.visit(path, func(at place) error { return prepend(at, s.store.place(part)) }) != nil {
				result.Lost = append(result.Lost, path)
				break
			}
			s.store.remove(part)
			result.Restored++
		}
	}
	return err
}

func prepend(at, from place) (err error) {
	start, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer start.Close()
	target, err := at.open(unix.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	rest, err := io.ReadAll(target)
	if err != nil {
		return err
	}
	// The file grows to its full size first, so that a full disk shows before anything is overwritten.
	size, err := io.Copy(target, start)
	if err != nil {
		return errors.Join(err, target.Truncate(int64(len(rest))))
	}
	_, err = io.Copy(io.NewOffsetWriter(target, 0), io.MultiReader(io.NewSectionReader(start, 0, size), bytes.NewReader(rest)))
	return err
}
