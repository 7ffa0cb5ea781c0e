// Package saved keeps the allowances that the user has made permanent with `ack-run allow --save`. Each holds for one
// persona, in one repository and all its worktrees. The file is in the user's state folder, which no run can see.
package saved

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/overlay/view"
	"ack-run/policy"
	"ack-run/sandbox/linux"
)

const (
	version    = 1
	maxEntries = 500
)

// Entry is a saved allowance. A path in the workspace starts with "./", so that it holds in every worktree.
type Entry struct {
	Persona string `json:"persona"`
	policy.Allowance
}

type file struct {
	Version    int     `json:"version"`
	Repository string  `json:"repository"` // for a person who reads the file
	Allowances []Entry `json:"allowances"`
}

// Store is one repository's file.
type Store struct {
	places policy.Places
	path   string
}

// Of reads nothing yet.
func Of(places policy.Places) Store {
	sum := sha256.Sum256([]byte(places.Repository()))
	return Store{places, filepath.Join(places.State, "allowances", fmt.Sprintf("%x.json", sum[:16]))}
}

// List returns the entries in the order in which they were saved.
func (s Store) List() ([]Entry, error) {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var kept file
	if err == nil {
		err = json.Unmarshal(data, &kept)
	}
	if err == nil && kept.Version != version {
		err = fmt.Errorf("it has version %d, and this ack-run knows %d", kept.Version, version)
	}
	if err != nil {
		return nil, &policy.HintError{Err: fmt.Errorf("read the saved allowances in %s: %w", s.path, err), Fix: "mend that file, or delete it to forget them all"}
	}
	return kept.Allowances, nil
}

// Add saves an allowance. It follows no symlink, as a run could have made one since the allowance was checked.
func (s Store) Add(persona string, a policy.Allowance) (Entry, error) {
	entry := Entry{persona, s.portable(a)}
	return entry, s.change(func(entries []Entry) ([]Entry, error) {
		switch {
		case slices.Contains(entries, entry):
			return entries, nil
		case len(entries) >= maxEntries:
			return nil, &policy.HintError{Err: fmt.Errorf("%d allowances are saved already", maxEntries), Fix: "forget some, or put them in a persona"}
		}
		return append(entries, entry), nil
	})
}

// ErrNotSaved is Forget's error for an allowance that is not there.
var ErrNotSaved = errors.New("no such allowance is saved")

// Forget removes an allowance, under the name that it was saved by or through a symlink. Failing that, a path in the
// workspace stands for its name at any depth.
func (s Store) Forget(persona string, a policy.Allowance) error {
	return s.change(func(entries []Entry) ([]Entry, error) {
		resolved, _ := s.Resolve(a) // the zero Allowance matches nothing
		spellings := []policy.Allowance{a, resolved}
		if name := filepath.Base(a.Value); policy.Within(a.Value, policy.EscapePath(s.places.Workspace)) {
			spellings = append(spellings, policy.Allowance{Kind: a.Kind, Value: name}, policy.Allowance{Kind: a.Kind, Value: name + "/"})
		}
		for _, spelling := range spellings {
			if i := slices.Index(entries, Entry{persona, s.portable(spelling)}); i >= 0 {
				return slices.Delete(entries, i, i+1), nil
			}
		}
		return nil, ErrNotSaved
	})
}

// change holds a lock, so that two commands at once lose no entry.
func (s Store) change(edit func([]Entry) ([]Entry, error)) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	entries, err := s.List()
	if err == nil {
		entries, err = edit(entries)
	}
	if err != nil {
		return err
	} else if len(entries) == 0 {
		return os.Remove(s.path)
	}
	data, err := json.MarshalIndent(file{version, s.places.Repository(), entries}, "", "  ")
	if err != nil {
		return err
	}
	return linux.WriteAtomic(unix.AT_FDCWD, s.path, append(data, '\n'), 0o600)
}

// Resolve follows the symlinks in a path that the user has typed. It refuses those of the user's own, since
// some run may have planted one.
func (s Store) Resolve(a policy.Allowance) (policy.Allowance, error) {
	path, isPath := a.PathIn(s.places)
	if !isPath {
		return a, nil
	}
	resolved := "/"
	for name := range strings.SplitSeq(path, "/") {
		resolved = filepath.Join(resolved, name)
		var info unix.Stat_t
		if unix.Lstat(resolved, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFLNK {
			continue
		}
		if int(info.Uid) == os.Getuid() {
			return policy.Allowance{}, &policy.HintError{
				Err: fmt.Errorf("%q leads through a symlink to %q", path, view.RealPath(path)), Fix: "name the real path, if that is what you mean",
			}
		}
		resolved = view.RealPath(resolved)
	}
	return policy.Allowance{Kind: a.Kind, Value: policy.EscapePath(resolved)}, nil
}

func (s Store) portable(a policy.Allowance) policy.Allowance {
	if path, isPath := a.PathIn(s.places); isPath {
		a.Value = policy.EscapePath(path)
	}
	rest, inside := policy.Below(a.Value, policy.EscapePath(s.places.Workspace))
	if inside && (a.Kind == policy.AllowPath || a.Kind == policy.AllowRead) && !slices.Contains(strings.Split(rest, "/"), "..") {
		a.Value = "./" + rest
	}
	return a
}

// CheckTarget fails if a saved path has come to lead elsewhere. The symlink may be an agent's.
func (s Store) CheckTarget(a policy.Allowance) error {
	if path, isPath := a.PathIn(s.places); isPath {
		if target := view.RealPath(path); target != path {
			return fmt.Errorf("a symlink now leads it to %q", target)
		}
	}
	return nil
}

// ForgetCommand is the command line that removes the entry, from the top of the workspace.
func (e Entry) ForgetCommand() string {
	return "ack-run allow --forget " + policy.Printable(policy.ShellWords("--persona", e.Persona)) + " " + e.String()
}
