package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/overlay/document"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// RootConfig is the folder of root's policy.
const RootConfig = "/etc/ack-run"

// ReadRootPolicy merges policy.json and policy.d/*.json of a folder, in the order of their names,
// and returns the files too. Anything that could make the result weaker than root meant is an error.
func ReadRootPolicy(dir string) (merged policy.Policy, files []string, err error) {
	if files, err = rootPolicyFiles(dir); err != nil {
		return merged, nil, rootPolicyError(err)
	}
	for _, path := range files {
		doc, err := readRootFile(path)
		if err != nil {
			return merged, nil, rootPolicyError(err)
		}
		added, err := document.DecodeChecked(doc, policy.Policy.Check)
		if err == nil {
			merged, err = policy.Merge(merged, added)
		}
		if err != nil {
			return merged, nil, rootPolicyError(doc.Place(err))
		}
	}
	return merged, files, nil
}

func rootPolicyError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		err = &policy.HintError{Err: err, Fix: "have root make it readable by all: chmod -R a+rX " + RootConfig}
	}
	return fmt.Errorf("root's policy: %w", err)
}

func rootPolicyFiles(dir string) ([]string, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := checkOnlyRootWrites(dir); err != nil {
		return nil, err
	}
	var files []string
	main, more := filepath.Join(dir, "policy.json"), filepath.Join(dir, "policy.d")
	if _, err := os.Lstat(main); !errors.Is(err, fs.ErrNotExist) {
		files = append(files, main)
	}
	if _, err := os.Lstat(more); errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	if err := checkOnlyRootWrites(more); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(more)
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && strings.EqualFold(filepath.Ext(name), ".json") {
			files = append(files, filepath.Join(more, name))
		}
	}
	return files, err
}

func readRootFile(path string) (*document.Document, error) {
	if err := checkOnlyRootWrites(path); err != nil {
		return nil, err
	}
	opened, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data, _, err := source.ReadRegular(opened, path)
	if err != nil {
		return nil, err
	}
	return source.File{Path: path, Data: data}.JSON()
}

// checkOnlyRootWrites looks at a path and every folder above it. A sticky folder, as /nix/store is,
// lets nobody replace root's entries.
func checkOnlyRootWrites(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	for at := resolved; at != "/"; at = filepath.Dir(at) {
		var status unix.Stat_t
		if err := unix.Stat(at, &status); err != nil {
			return &fs.PathError{Op: "stat", Path: at, Err: err}
		}
		sticky := at != resolved && status.Mode&unix.S_ISVTX != 0
		if status.Uid != 0 || status.Mode&0o022 != 0 && !sticky {
			return &policy.HintError{
				Err: fmt.Errorf("%s can be written by others than root", at),
				Fix: fmt.Sprintf("have root check it, then run: chown root %[1]s && chmod go-w %[1]s", policy.ShellWords(at)),
			}
		}
	}
	return nil
}
