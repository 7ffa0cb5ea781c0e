package held

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"ack-run/supervisor/record"
)

// original is a project file as the user had it when the run first touched it. docs/held-changes.md describes how it is stored.
type original struct {
	Format int    `json:"format"`
	Path   string `json:"path"` // quoted as in Go
	Digest string `json:"digest"`
}

func (s store) originalsFile() string { return filepath.Join(string(s), "originals.jsonl") }

// digestOf is empty for a missing file.
func digestOf(c *content) string {
	if c == nil {
		return ""
	}
	sum := sha256.Sum256(append([]byte(describe(&content{Link: c.Link})+"\n"), c.Data...))
	return hex.EncodeToString(sum[:])
}

func (s store) noteOriginal(path string, usersVersion *content) error {
	line, err := json.Marshal(original{format, strconv.Quote(path), digestOf(usersVersion)})
	if err = errors.Join(err, os.MkdirAll(string(s), 0o700)); err != nil {
		return err
	}
	file, err := os.OpenFile(s.originalsFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// originals maps each path to its digest. It passes over a line that a crash or a full disk has cut.
func (s store) originals() (map[string]string, error) {
	data, err := os.ReadFile(s.originalsFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	digests := map[string]string{}
	for line := range bytes.Lines(data) {
		var o original
		if json.Unmarshal(line, &o) != nil {
			continue
		}
		path, err := strconv.Unquote(o.Path)
		if _, known := digests[path]; err == nil && !known {
			digests[path] = o.Digest
		}
	}
	return digests, nil
}

// GuardUndo calls undo, and holds each project file that this leaves with content of the run's. Taking back the
// second of two edits, or a deletion, would otherwise put in place a version that the user never accepted. It returns their paths.
func GuardUndo(run record.Run, undo func() error) (heldAgain []string, err error) {
	s := storeOf(run.Dir)
	digests, err := s.originals()
	if err != nil {
		return nil, err
	}
	before := map[string]*content{}
	for path := range digests {
		before[path], _ = read(path) // what cannot be read counts as missing
	}
	err = undo()
	for path, digest := range digests {
		current, _ := read(path)
		if current == nil || same(current, before[path]) || digestOf(current) == digest {
			continue
		}
		if held, failure := s.holdAgain(path, before[path], current, run.Live()); failure != nil {
			err = errors.Join(err, fmt.Errorf("%q now has a version that the run wrote, which could not be held: %w", path, failure))
		} else if held {
			heldAgain = append(heldAgain, path)
		}
	}
	slices.Sort(heldAgain)
	return heldAgain, err
}

// holdAgain takes current out of a file that had before until the undo. It leaves that to the end of a live run.
func (s store) holdAgain(path string, before, current *content, live bool) (held bool, err error) {
	item, err := loadItem(s.file(path))
	if err != nil {
		item = &Item{Path: path, Before: before, Wanted: current}
	}
	switch {
	case same(current, item.Before):
		return false, nil
	case !live:
		if err := s.save(item); err != nil {
			return false, err
		}
		return true, write(path, before)
	case item.Left != nil && !item.Open && !same(before, item.Left):
		return false, nil // the user has edited on top of the run's change, and the end of the run says so
	}
	item.Wanted, item.Left = current, current
	return true, s.save(item)
}

// heldAfterUndo returns this run's own record of a file, if GuardUndo has found the run's content there.
func (tr *Tracker) heldAfterUndo(path string, current *content) *Item {
	if item, err := loadItem(tr.store.file(path)); err == nil && current != nil && same(current, item.Left) && !same(current, item.Before) {
		return item
	}
	return nil
}
