// Package record keeps each run's event log, and finds and prunes runs. It works with the caller's
// rights, in a folder that the sandbox cannot see. See docs/record.md for the format.
package record

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

const (
	logName  = "events.jsonl"
	idLayout = "20060102-150405"
)

// KeepName is a file that its owner puts in a run's folder while the folder holds the only copy of
// something. Such a run is never pruned.
const KeepName = "keep"

// Run is a run's folder, which holds its log, its undo journal and its held files.
type Run struct {
	ID  policy.RunID
	Dir string
}

// ErrNoRun means that there is no such run.
var ErrNoRun = errors.New("no run")

func runsDir(state string) string { return filepath.Join(state, "runs") }

func runAt(state, id string) Run { return Run{policy.RunID(id), filepath.Join(runsDir(state), id)} }

// latestLink is a symlink whose target is the ID of a project's latest run.
func latestLink(places policy.Places) string {
	sum := sha256.Sum256([]byte(places.Workspace))
	return filepath.Join(places.State, "latest", hex.EncodeToString(sum[:16]))
}

// newID is the time in UTC, then the fraction of that second in hex.
func newID(now time.Time) string {
	return fmt.Sprintf("%s-%04x", now.UTC().Format(idLayout), int64(now.Nanosecond())<<16/int64(time.Second))
}

// LooksLikeID reports whether a word has the form of a run's whole ID.
func LooksLikeID(word string) bool {
	_, ok := parseID(word)
	return ok
}

func parseID(id string) (started time.Time, ok bool) {
	if len(id) != len(idLayout)+len("-ffff") || strings.Contains(id, "/") {
		return started, false
	}
	started, err := time.Parse(idLayout, id[:len(idLayout)])
	return started, err == nil
}

// Find returns the run with an ID, or the only one whose ID ends that way. An empty id means the
// workspace's latest run.
func Find(places policy.Places, id string) (Run, error) {
	if id == "" {
		return latest(places)
	}
	if run := runAt(places.State, id); run.exists() {
		return run, nil
	}
	runs, err := All(places.State)
	if err != nil {
		return Run{}, err
	}
	runs = slices.DeleteFunc(runs, func(r Run) bool { return len(id) < 4 || !strings.HasSuffix(string(r.ID), id) })
	switch len(runs) {
	case 0:
		return Run{}, &policy.HintError{Err: fmt.Errorf("%w is called %q", ErrNoRun, id), Fix: `"ack-run ps --all" lists the runs`}
	case 1:
		return runs[0], nil
	}
	return Run{}, fmt.Errorf("%q could mean %s or %s", id, runs[0].ID, runs[1].ID)
}

func latest(places policy.Places) (Run, error) {
	id, err := os.Readlink(latestLink(places))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Run{}, err
	}
	if run := runAt(places.State, id); run.exists() {
		return run, nil
	}
	return Run{}, &policy.HintError{
		Err: fmt.Errorf("%w is recorded for %q", ErrNoRun, places.Workspace),
		Fix: `"ack-run ps --all" lists the runs of every project`,
	}
}

func (r Run) exists() bool {
	if _, ok := parseID(string(r.ID)); !ok {
		return false
	}
	_, err := os.Stat(r.Dir) // undo works without the log
	return err == nil
}

// All returns the caller's runs in every project, oldest first.
func All(state string) ([]Run, error) {
	entries, err := os.ReadDir(runsDir(state))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var runs []Run
	for _, entry := range entries {
		if _, ok := parseID(entry.Name()); ok {
			runs = append(runs, runAt(state, entry.Name()))
		}
	}
	return runs, nil
}

// WatchRuns returns a cheap test that none of the caller's runs is live. It fails for good once one has been launched.
func WatchRuns(state string) (noneIsLive func() bool) {
	var before, now unix.Stat_t
	err := unix.Stat(runsDir(state), &before)
	isLaunching := linux.JustChanged(&before) // a run makes its folder before it locks its log
	runs, unlisted := All(state)
	none := err == nil && unlisted == nil && !isLaunching && !slices.ContainsFunc(runs, Run.Live)
	return func() bool { return none && unix.Stat(runsDir(state), &now) == nil && now.Ctim == before.Ctim }
}

func (r Run) logPath() string { return filepath.Join(r.Dir, logName) }

// Live reports whether the run's supervisor still has its log open.
func (r Run) Live() bool {
	file, err := os.Open(r.logPath())
	if err != nil {
		return false
	}
	defer file.Close()
	return isLocked(file)
}

// The lock belongs to the open file, so it ends with the supervisor however that ends, and testing
// for it takes nothing.
func lock(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func isLocked(file *os.File) bool {
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}
