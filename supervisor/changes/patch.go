package changes

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/ascii85"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/textdiff"
	"ack-run/supervisor/undo"
)

// Patch writes git's patch format. What `git apply` cannot take comes first, on lines that start with
// "#", which it skips. The error names each file of the workspace whose content is missing.
func (p Printer) Patch(d Diff) (err error) {
	for _, line := range d.summaries() {
		p.comment(line)
	}
	for _, file := range d.Files {
		if file.Unknown != nil || file.Mixed {
			p.comment(fmt.Sprintf("%s %s: %s", file.Outcome, file.Name(), file.Remark()))
		}
		if file.IsOutside() && file.Unknown == nil {
			p.outside(file)
		} else if !file.IsOutside() && file.Unknown != nil {
			err = errors.Join(err, fmt.Errorf("%q is not in the patch: %w", file.Path, file.Unknown))
		}
	}
	for _, file := range d.Files {
		if !file.IsOutside() && file.Unknown == nil {
			for _, part := range file.patchParts() {
				err = errors.Join(err, p.file(part))
			}
		}
	}
	return err
}

func (p Printer) comment(text string) {
	fmt.Fprintln(p.Out, p.paint(yellow, "# "+policy.Printable(text)))
}

// outside shows a change that a patch cannot make, since its paths are relative to the workspace.
func (p Printer) outside(f File) {
	p.comment(strings.TrimSuffix(fmt.Sprintf("%s %s: outside the project; %s", f.Outcome, f.Name(), f.Remark()), "; "))
	p.Readable = true
	p.hunks("# ", f.Hunks)
}

// patchParts splits a change between a file and a symlink into a deletion and a creation, as git does.
func (f File) patchParts() []File {
	if !f.changesType() {
		return []File{f}
	}
	deleted := File{Outcome: undo.Deleted, Path: f.Path, OldMode: f.OldMode, before: f.before}
	created := File{Outcome: undo.Created, Path: f.Path, NewMode: f.NewMode, after: f.after}
	texts := newComparer()
	texts.compare(&deleted, nil, allHunks)
	texts.compare(&created, nil, allHunks)
	texts.running.Wait()
	return []File{deleted, created}
}

func (p Printer) file(f File) error {
	oldName, newName := quote("a/"+cmp.Or(f.From, f.Path)), quote("b/"+f.Path)
	header := func(format string, args ...any) { fmt.Fprintln(p.Out, p.paint(bold, fmt.Sprintf(format, args...))) }
	header("diff --git %s %s", oldName, newName)
	switch {
	case f.Outcome == undo.Created:
		header("new file mode %o", f.NewMode)
		oldName = "/dev/null"
	case f.Outcome == undo.Deleted:
		header("deleted file mode %o", f.OldMode)
		newName = "/dev/null"
	case f.OldMode != f.NewMode:
		header("old mode %o", f.OldMode)
		header("new mode %o", f.NewMode)
	}
	if f.Outcome == undo.Moved {
		header("rename from %s", quote(f.From))
		header("rename to %s", quote(f.Path))
	}
	switch {
	case f.Binary && p.Readable:
		fmt.Fprintf(p.Out, "Binary files %s and %s differ\n", oldName, newName)
	case f.Binary:
		return p.binary(f)
	case len(f.Hunks) > 0:
		header("--- %s", endName(oldName))
		header("+++ %s", endName(newName))
		p.hunks("", f.Hunks)
	}
	return nil
}

// endName shows with a tab where a name that has spaces ends.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// quote writes a name as git reads it, with no character that could drive a terminal.
func quote(name string) string {
	if policy.Printable(name) == name && !strings.ContainsAny(name, `"\`) && !strings.HasSuffix(name, " ") {
		return name
	}
	quoted := []byte{'"'}
	for _, char := range []byte(name) {
		switch {
		case char == '"', char == '\\':
			quoted = append(quoted, '\\', char)
		case char < ' ', char > '~':
			quoted = fmt.Appendf(quoted, `\%03o`, char)
		default:
			quoted = append(quoted, char)
		}
	}
	return string(quoted) + `"`
}

func (p Printer) hunks(prefix string, hunks []textdiff.Hunk) {
	styles := map[textdiff.Op]style{textdiff.Added: green, textdiff.Removed: red}
	for _, hunk := range hunks {
		fmt.Fprintln(p.Out, prefix+p.paint(cyan, hunk.Header()))
		for _, line := range hunk.Lines {
			text, ended := strings.CutSuffix(line.Text, "\n")
			if p.Readable {
				text = Escape(text)
			}
			if fmt.Fprintln(p.Out, prefix+p.paint(styles[line.Op], string(rune(line.Op))+text)); !ended {
				fmt.Fprintln(p.Out, prefix+`\ No newline at end of file`)
			}
		}
	}
}

// binary writes both versions whole, so that the patch applies in either direction. Git requires their ids.
func (p Printer) binary(f File) error {
	before, after, err := readBoth(f.before, f.after)
	if err != nil {
		return fmt.Errorf("%q is not in the patch: %w", f.Path, err)
	}
	fmt.Fprintf(p.Out, "index %x..%x\nGIT binary patch\n", blobID(f.OldMode, before), blobID(f.NewMode, after))
	p.literal(after)
	p.literal(before)
	return nil
}

func blobID(mode Mode, data []byte) (id [sha1.Size]byte) {
	if mode == Absent {
		return id
	}
	return sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...))
}

// literal writes compressed data in git's base 85, which is Ascii85 with other digits and no short forms.
// A letter starts each line, and says how many bytes it has.
func (p Printer) literal(data []byte) {
	const (
		digits  = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	)
	var compressed bytes.Buffer
	writer := zlib.NewWriter(&compressed)
	_, _ = writer.Write(data) // a buffer takes everything
	_ = writer.Close()
	fmt.Fprintf(p.Out, "literal %d\n", len(data))
	for chunk := range slices.Chunk(compressed.Bytes(), len(lengths)) {
		line := []byte{lengths[len(chunk)-1]}
		for group := range slices.Chunk(chunk, 4) {
			var padded [4]byte
			copy(padded[:], group)
			encoded := []byte("!!!!!")
			if padded != [4]byte{} {
				ascii85.Encode(encoded, padded[:])
			}
			for _, digit := range encoded {
				line = append(line, digits[digit-'!'])
			}
		}
		fmt.Fprintf(p.Out, "%s\n", line)
	}
	fmt.Fprintln(p.Out)
}
