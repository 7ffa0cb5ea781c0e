package mappings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

// name is that of the folder with the lists that nobody has read yet, and of a killed run's list in its own folder.
const name = "mappings"

// File is the path of a run's list. It is locked while the file server lives.
type File string

// FileOf returns where a run's list is from the engine's start until it is reported.
func FileOf(state string, run policy.RunID) File {
	return File(filepath.Join(state, name, string(run)))
}

// Create returns an empty list, for the file server alone to keep open.
func (f File) Create() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err = file.WriteString(version); err == nil {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// AnyOpen is List.AnyOpen for another process than the file server.
func (f File) AnyOpen() bool {
	slots, _ := f.read(unix.LOCK_UN) // without a list, nothing is open
	return slices.ContainsFunc(slots, func(s slot) bool { return s.state == open })
}

// Take waits for the file server to end, and removes its list. It returns a notice if writes may have been lost.
func (f File) Take() (notice string) {
	slots, err := f.read(unix.LOCK_SH)
	if err == nil {
		_ = os.Remove(string(f)) // or the next launch repeats it
	}
	return describe(slots)
}

// Left returns the notice for a run that was killed before it could give it, if there is one.
func Left(state string, run record.Run) (notice string) {
	for _, f := range []File{FileOf(state, run.ID), File(filepath.Join(run.Dir, name))} {
		if slots, err := f.read(unix.LOCK_SH | unix.LOCK_NB); err == nil && !run.Live() {
			return describeKilled(run.ID, slots)
		}
	}
	return ""
}

// Recover returns the notices of all killed runs, each only once. Their lists move to their own folders.
func Recover(places policy.Places) (notices []string) {
	entries, _ := os.ReadDir(filepath.Join(places.State, name)) // mostly there is no such folder
	for _, entry := range entries {
		f := FileOf(places.State, policy.RunID(entry.Name()))
		run, gone := record.Find(places, entry.Name())
		if gone == nil && run.Live() {
			continue
		}
		slots, err := f.read(unix.LOCK_SH | unix.LOCK_NB)
		if err != nil {
			continue // its file server is still writing back
		}
		if notice := describeKilled(policy.RunID(entry.Name()), slots); notice != "" {
			notices = append(notices, notice)
		}
		if gone != nil || os.Rename(string(f), filepath.Join(run.Dir, name)) != nil {
			_ = os.Remove(string(f)) // or it is reported again
		}
	}
	return notices
}

func (f File) read(lock int) ([]slot, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), lock)
	}
	if err != nil {
		return nil, err
	}
	return parse(file), nil
}

// parse returns the slots that are in use. A process of the run wrote them, so they may be anything.
func parse(file io.ReaderAt) (slots []slot) {
	data := make([]byte, slotSize)
	for i := range maxSlots {
		size, _ := file.ReadAt(data, offsetOf(i)) // the last one is short
		if size == 0 {
			break
		}
		if s := state(data[0]); s == open || s == failed {
			slots = append(slots, slot{state: s, path: unix.ByteSliceToString(data[1:size])})
		}
	}
	return slots
}

func describeKilled(run policy.RunID, slots []slot) string {
	if len(slots) == 0 {
		return ""
	}
	return fmt.Sprintf("run %s was killed. %s", policy.Printable(string(run)), describe(slots))
}

func describe(slots []slot) string {
	if len(slots) == 0 {
		return ""
	}
	const most = 50
	var names []string
	for _, s := range slots {
		names = append(names, s.path)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	var listed []string
	for _, path := range names[:min(len(names), most)] {
		listed = append(listed, fmt.Sprintf("%q", path))
	}
	if len(names) > most {
		listed = append(listed, fmt.Sprintf("and %d more", len(names)-most))
	}
	return "A container had these files open, and what it last wrote to them through a memory mapping may be missing: " + strings.Join(listed, ", ") + "."
}
