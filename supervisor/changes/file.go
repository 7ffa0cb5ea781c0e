package changes

import (
	"bytes"
	"errors"
	"path"
	"sync"

	"ack-run/supervisor/textdiff"
	"ack-run/supervisor/undo"
)

// MaxFileSize is the size of the largest file whose content is compared or put in a patch.
const MaxFileSize = 64 << 20

var errTooLarge = errors.New("it is larger than 64 MiB")

// Mode is a file's type and permissions, as far as git records them.
type Mode uint32

// The modes.
const (
	Absent     Mode = 0
	Regular    Mode = 0o100644
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
)

// File is the net change to one file or symlink.
type File struct {
	Outcome          undo.Outcome
	Path             string // relative to the workspace, or absolute outside it
	From             string // likewise, for undo.Moved
	OldMode, NewMode Mode
	OldSize, NewSize int64

	Hunks          []textdiff.Hunk
	Added, Removed int
	Binary         bool  // the content differs, and has no Hunks since it is not text
	Unknown        error // why the content could not be compared, if so
	Mixed          bool  // it includes changes that others made meanwhile

	before, after *undo.Version
	rebased       []byte // the older text with the changes that others made meanwhile, if there are any
}

// IsOutside reports whether either of the file's names lies outside the workspace.
func (f File) IsOutside() bool { return path.IsAbs(f.Path) || path.IsAbs(f.From) }

// Contents returns the two sides that were compared. The Run must still be open.
func (f File) Contents() (before, after []byte, err error) {
	if before, after, err = readBoth(f.before, f.after); f.rebased != nil {
		before = f.rebased
	}
	return before, after, err
}

func describeVersion(v *undo.Version) (Mode, int64) {
	switch {
	case v == nil:
		return Absent, 0
	case v.IsSymlink():
		return Symlink, v.Size()
	case v.IsExecutable():
		return Executable, v.Size()
	}
	return Regular, v.Size()
}

func read(v *undo.Version) ([]byte, error) {
	if v == nil {
		return nil, nil
	} else if v.Size() > MaxFileSize {
		return nil, errTooLarge
	}
	return v.Read()
}

func readBoth(a, b *undo.Version) (first, second []byte, err error) {
	if first, err = read(a); err == nil {
		second, err = read(b)
	}
	return first, second, err
}

// comparer reads one file at a time, as the journal requires, and compares the lines of several at once.
type comparer struct {
	slots   chan struct{}
	running sync.WaitGroup
}

func newComparer() *comparer {
	const mostAtOnce = 4 // two texts of the largest size can take some hundred MB
	return &comparer{slots: make(chan struct{}, mostAtOnce)}
}

// newFile describes a change, but for its content.
func (r *Run) newFile(change *netChange) *File {
	f := &File{Outcome: undo.Changed, Path: r.name(change.path), before: change.before, after: change.after}
	f.OldMode, f.OldSize = describeVersion(change.before)
	f.NewMode, f.NewSize = describeVersion(change.after)
	switch {
	case change.before == nil:
		f.Outcome = undo.Created
	case change.after == nil:
		f.Outcome = undo.Deleted
	case change.from != "":
		f.Outcome, f.From = undo.Moved, r.name(change.from)
	}
	return f
}

// compare reports false for a file that ends as it began. Its hunks and line counts are there once nothing is running.
func (c *comparer) compare(f *File, gaps []gap, wanted detail) (differs bool) {
	differs = f.Outcome != undo.Changed || f.OldMode != f.NewMode
	if differs && wanted == whetherChanged || f.before != nil && f.after != nil && f.before.SharesContent(f.after) {
		return differs
	}
	before, after, isText := f.readSides(gaps)
	switch {
	case f.Unknown != nil:
	case bytes.Equal(before, after) && !f.changesType():
		return differs
	case !isText:
		f.Binary = true
	case wanted == whetherChanged:
	case wanted == lineCounts && (len(before) == 0 || len(after) == 0):
		f.Added, f.Removed = textdiff.CountLines(after), textdiff.CountLines(before)
	default:
		c.slots <- struct{}{}
		c.running.Go(func() {
			f.compareLines(before, after, wanted)
			<-c.slots
		})
	}
	return true
}

// readSides makes other people's changes to the older side too, where it can.
func (f *File) readSides(gaps []gap) (before, after []byte, isText bool) {
	if before, after, f.Unknown = readBoth(f.before, f.after); f.Unknown != nil {
		return nil, nil, false
	}
	f.Mixed = f.after != nil && f.after.IsMixed()
	isText = textdiff.IsText(before) && textdiff.IsText(after)
	for _, g := range gaps {
		if rebased, ok := g.applyTo(before); ok && isText && f.before != nil {
			before, f.rebased = rebased, rebased
		} else if g.from == nil || g.to == nil || !g.from.SharesContent(g.to) {
			f.Mixed = true
		}
	}
	return before, after, isText
}

func (f *File) compareLines(before, after []byte, wanted detail) {
	if f.changesType() { // nothing of a file carries over to a symlink
		f.Hunks = append(textdiff.Hunks(before, nil), textdiff.Hunks(nil, after)...)
	} else {
		f.Hunks = textdiff.Hunks(before, after)
	}
	counts := map[textdiff.Op]int{}
	for _, hunk := range f.Hunks {
		for _, line := range hunk.Lines {
			counts[line.Op]++
		}
	}
	if f.Added, f.Removed = counts[textdiff.Added], counts[textdiff.Removed]; wanted != allHunks {
		f.Hunks = nil
	}
}

func (f File) changesType() bool {
	return f.Outcome == undo.Changed && (f.OldMode == Symlink) != (f.NewMode == Symlink)
}

// applyTo makes someone else's change to the older side of a diff too, which leaves it out of the diff.
func (g gap) applyTo(text []byte) ([]byte, bool) {
	from, to, err := readBoth(g.from, g.to)
	if err != nil || g.from == nil || g.to == nil || !textdiff.IsText(text) || !textdiff.IsText(from) || !textdiff.IsText(to) {
		return nil, false
	}
	merged, conflicts := textdiff.Merge(from, text, to)
	return merged, conflicts == nil
}
