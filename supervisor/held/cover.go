package held

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"ack-run/overlay/gitconfig"
)

// A held hook or git setting is kept from the host, but must work inside: without it a commit would skip its
// checks, or a push its uploads, and still succeed. So the run's version is mounted over the host's file, in
// the run's mount namespace only. The gate goes on seeing the host's file, and serves writes as before.

// Sandbox mounts files in a live run.
type Sandbox interface {
	// RunDir is the folder in which the sources of covers are made.
	RunDir() int
	Cover(path, source string) error
	Uncover(path string) error
}

// cover is the run's version of a file, mounted over the host's.
type cover struct {
	source string // its name in RunDir
	shown  *content
}

// fileVersion changes whenever a file does.
type fileVersion struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func versionOf(path string) fileVersion {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat) // a missing file has the zero version
	return fileVersion{stat.Ino, stat.Size, stat.Ctim}
}

// heldVersion returns what the run should see in the place of current, the host's file, or nil for that itself.
// A hook that the user has changed since is theirs. Their changes to settings are merged with the run's.
func (t *tracked) heldVersion(current *content) *content {
	switch {
	case current == nil || t.kind != hook && t.kind != config:
		return nil
	case t.Wanted != nil && same(current, t.Left):
		return t.Wanted
	case len(t.Add) == 0 || current.Link || current.Huge:
		return nil
	case same(current, t.written.filtered):
		return current.with(t.written.whole.Data)
	}
	entries, err := gitconfig.Parse(current.Data)
	if err != nil {
		return nil
	}
	return current.with(t.applySettings(current.Data, entries))
}

// VersionToMask returns a hook or settings file as the run has written it, if part of that is held. One that has
// secrets gets no cover here: the caller must show it to the run, masked. It returns none where only the host's file has secrets.
func (tr *Tracker) VersionToMask(path string) ([]byte, bool) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	t := tr.tracked[path]
	if t == nil {
		return nil, false
	}
	current, _ := read(path)
	version := t.heldVersion(current)
	if version == nil || version.Link || !tr.isMasked(path, version) && tr.isMasked(path, current) {
		return nil, false
	}
	t.shownOver = versionOf(path)
	return version.Data, true
}

// RenewCover is for a file that is about to be read, and that the user may just have replaced. It returns the name of its cover, if it has one.
func (tr *Tracker) RenewCover(path string) string {
	if !tr.hasCovers.Load() {
		return ""
	}
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	t := tr.tracked[path]
	tr.noticeChange(t)
	tr.updateCovers()
	if c := tr.covers[t]; c != nil {
		return c.source
	}
	return ""
}

func (tr *Tracker) isMasked(path string, file *content) bool {
	return tr.config.Masked != nil && file != nil && tr.config.Masked(path, file.Data)
}

// updateCovers follows the changes that have been made since it last ran. The mutex must be held.
func (tr *Tracker) updateCovers() {
	for t := range tr.changed {
		if err := tr.updateCover(t); err != nil {
			tr.config.Held(t.Path, fmt.Sprintf("Your change to %q is held, and does not take effect in this run either: %v.", t.Path, err))
		}
		// Held settings can be without a cover for a while, as when their file does not parse.
		if tr.covers[t] == nil && (t.kind != config || len(t.Add) == 0 || tr.tracked[t.Path] != t) {
			delete(tr.below, t)
		}
	}
	clear(tr.changed)
	tr.hasCovers.Store(len(tr.below) > 0)
}

// followHost notices the covered files that the user has changed from outside.
func (tr *Tracker) followHost() {
	for t := range tr.below {
		tr.noticeChange(t)
	}
	tr.updateCovers()
}

func (tr *Tracker) noticeChange(t *tracked) {
	if host, follows := tr.below[t]; follows && versionOf(t.Path) != host {
		tr.changed[t] = true
	}
}

func (tr *Tracker) updateCover(t *tracked) error {
	old, box := tr.covers[t], tr.config.Sandbox
	if box == nil || old == nil && !t.isHeld() {
		return nil
	}
	oldHost, host := tr.below[t], versionOf(t.Path)
	tr.below[t] = host
	current, _ := read(t.Path)
	wanted := t.heldVersion(current)
	masked := tr.isMasked(t.Path, wanted) || tr.isMasked(t.Path, current)
	if old != nil && oldHost == host && !masked && same(wanted, old.shown) && wanted.Mode == old.shown.Mode {
		return nil
	}
	if old != nil {
		delete(tr.covers, t)
		defer unix.Unlinkat(box.RunDir(), old.source, 0) //nolint:errcheck // it ends with the run anyway
	}
	switch {
	case tr.tracked[t.Path] != t: // whatever is mounted there is not this file's
		return nil
	case (masked || wanted == nil) && old != nil && oldHost.inode == host.inode:
		return box.Uncover(t.Path)
	case masked || wanted == nil:
		return nil
	}
	tr.sources++
	c := &cover{source: "held-" + strconv.Itoa(tr.sources), shown: wanted}
	err := create(box.RunDir(), c.source, wanted)
	if err == nil {
		err = box.Cover(t.Path, c.source)
	}
	if err != nil {
		if err = errors.Join(err, unix.Unlinkat(box.RunDir(), c.source, 0)); versionOf(t.Path) != host { // the user has just replaced it
			return tr.updateCover(t)
		}
		return err
	}
	tr.covers[t], t.shownOver = c, host
	return nil
}
