package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/overlay/document"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// RootConfig is the folder of root's policy.
const RootConfig = "/etc/ack-run"

// rootFile is policy.json, or a file of policy.d.
type rootFile struct {
	policy.Policy
	Strict   bool     `json:"strict"`
	Personas []string `json:"personas"`
	Habits   struct {
		Require []string `json:"require"`
	} `json:"habits"`
	Journal []journalType `json:"journal"`
}

type journalType policy.EventType

// Choices makes journalType a document.Choice.
func (journalType) Choices() (names []string) {
	for _, kind := range []policy.EventType{
		policy.EventStart, policy.EventExec, policy.EventExit, policy.EventChange, policy.EventConnect,
		policy.EventDeny, policy.EventFloor, policy.EventHabit, policy.EventAllow, policy.EventLost, policy.EventEnd,
	} {
		names = append(names, string(kind))
	}
	return names
}

// ReadRootPolicy merges policy.json and policy.d/*.json of a folder, in the order of their names,
// and returns the files too. Anything that could make the result weaker than root meant is an error.
func ReadRootPolicy(dir string) (root RootPolicy, files []string, err error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return root, nil, nil
	}
	if files, err = rootPolicyFiles(dir); err == nil {
		err = checkRootNames(dir)
	}
	if err != nil {
		return root, nil, rootPolicyError(err)
	}
	for _, path := range files {
		if err := root.addFile(path); err != nil {
			return RootPolicy{}, nil, rootPolicyError(err)
		}
	}
	if err := root.addHabits(filepath.Join(dir, "habits")); err != nil {
		return RootPolicy{}, nil, rootPolicyError(err)
	}
	return root, files, nil
}

func (c *RootPolicy) addFile(path string) error {
	file, err := readRootFile(path)
	if err != nil {
		return err
	}
	doc, err := file.JSON()
	if err != nil {
		return err
	}
	added, err := document.DecodeChecked(doc, rootFile.Check)
	if err == nil {
		c.Policy, err = policy.Merge(c.Policy, added.Policy)
	}
	if err != nil {
		return doc.Place(err)
	}
	c.Strict = c.Strict || added.Strict
	c.RequiredHabits = append(c.RequiredHabits, added.Habits.Require...)
	if added.Personas != nil {
		c.Personas = append(added.Personas, c.Personas...) // in this order, an empty list stays apart from none
	}
	if added.Journal != nil && c.Journal == nil {
		c.Journal = []policy.EventType{}
	}
	for _, kind := range added.Journal {
		c.Journal = append(c.Journal, policy.EventType(kind))
	}
	return nil
}

func (c *RootPolicy) addHabits(dir string) error {
	paths, err := rootFilesIn(dir, ".md")
	if err != nil {
		return err
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if strings.EqualFold(name, "README") {
			continue
		}
		file, err := readRootFile(path)
		if err != nil {
			return err
		}
		text, err := file.Text()
		if err != nil {
			return err
		}
		c.Habits = append(c.Habits, policy.HabitFile{Name: name, Path: path, Data: []byte(text)})
		c.RequiredHabits = append(c.RequiredHabits, name)
	}
	return nil
}

func rootPolicyError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrPermission) {
		closed := failed.Path
		if failed.Op == "stat" {
			closed = filepath.Dir(closed)
		}
		err = withReadableHint(err, closed)
	}
	return fmt.Errorf("root's policy: %w", err)
}

// withReadableHint names one path, since the agents' keys lie in root's folder too.
func withReadableHint(err error, path string) error {
	return &policy.HintError{Err: err, Fix: "have root make it readable by all: " + policy.ShellWords("chmod", "a+rX", path)}
}

func rootPolicyFiles(dir string) ([]string, error) {
	if err := checkOnlyRootWrites(dir); err != nil {
		return nil, err
	}
	files, err := rootFilesIn(filepath.Join(dir, "policy.d"), ".json")
	main := filepath.Join(dir, "policy.json")
	if _, err := os.Lstat(main); !errors.Is(err, fs.ErrNotExist) {
		files = slices.Insert(files, 0, main)
	}
	return files, err
}

// rootFilesIn lists a folder that may be missing.
func rootFilesIn(dir, extension string) (files []string, err error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := checkOnlyRootWrites(dir); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && strings.EqualFold(filepath.Ext(name), extension) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files, err
}

func readRootFile(path string) (source.File, error) {
	if err := checkOnlyRootWrites(path); err != nil {
		return source.File{}, err
	}
	opened, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return source.File{}, err
	}
	defer opened.Close()
	data, _, err := source.ReadRegular(opened, path)
	return source.File{Path: path, Data: data}, err
}

// checkOnlyRootWrites looks at every folder and symlink on the way to an absolute path, and at its end.
// A sticky folder, as /nix/store is, lets nobody replace root's entries.
func checkOnlyRootWrites(path string) error {
	const maxLinks = 40
	at, links := "/", 0
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		at, rest = filepath.Join(at, rest[0]), rest[1:]
		var status unix.Stat_t
		if err := unix.Lstat(at, &status); err != nil {
			return &fs.PathError{Op: "stat", Path: at, Err: err}
		}
		isLink, sticky := status.Mode&unix.S_IFMT == unix.S_IFLNK, len(rest) > 0 && status.Mode&unix.S_ISVTX != 0
		if status.Uid != 0 || status.Mode&0o022 != 0 && !sticky && !isLink {
			return &policy.HintError{
				Err: fmt.Errorf("%s can be written by others than root", at),
				Fix: fmt.Sprintf("have root check it, then run: chown -h root %[1]s && chmod go-w %[1]s", policy.ShellWords(at)),
			}
		}
		if !isLink {
			continue
		}
		target, err := os.Readlink(at)
		if links++; err != nil || links > maxLinks {
			return cmp.Or[error](err, &fs.PathError{Op: "follow", Path: at, Err: unix.ELOOP})
		}
		if at, rest = filepath.Dir(at), append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return nil
}
