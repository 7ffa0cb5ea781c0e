package changes

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/undo"
)

// Printer writes a Diff. With only Out set, it writes a patch for `git apply`.
type Printer struct {
	Out io.Writer
	// Readable is for a person: control characters in the content are escaped, and binary content is left out.
	Readable bool
	Color    bool
}

// style is the parameter of an ANSI colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (p Printer) paint(s style, text string) string {
	if !p.Color || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

// Escape makes a line of content safe for a terminal, and keeps its tabs.
func Escape(line string) string {
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = policy.Printable(cell)
	}
	return strings.Join(cells, "\t")
}

// String says how many files were created, changed and deleted.
func (f Folded) String() string {
	var counts []string
	for i, count := range []int{f.Created, f.Changed, f.Deleted} {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, []undo.Outcome{undo.Created, undo.Changed, undo.Deleted}[i]))
		}
	}
	return fmt.Sprintf("%s: %s (build output or packages)", f.Name, strings.Join(counts, ", "))
}

// Name is the file's path, after its earlier one if it was renamed.
func (f File) Name() string {
	if f.From != "" {
		return f.From + " -> " + f.Path
	}
	return f.Path
}

// Remark says what the line counts do not, or is empty.
func (f File) Remark() string {
	var remarks []string
	if f.Unknown != nil {
		remarks = append(remarks, "content not shown: "+f.Unknown.Error())
	} else if f.Binary {
		remarks = append(remarks, fmt.Sprintf("binary, %d -> %d bytes", f.OldSize, f.NewSize))
	}
	if f.OldMode != f.NewMode && f.OldMode != Absent && f.NewMode != Absent {
		remarks = append(remarks, fmt.Sprintf("mode %o -> %o", f.OldMode, f.NewMode))
	}
	if f.Mixed {
		remarks = append(remarks, "includes changes that others made meanwhile")
	}
	return strings.Join(remarks, "; ")
}

// summaries lists what is not a File.
func (d Diff) summaries() (lines []string) {
	for _, line := range d.Git {
		lines = append(lines, "git: "+line)
	}
	for _, folded := range d.Folded {
		lines = append(lines, folded.String())
	}
	for _, name := range d.Held {
		lines = append(lines, "held: "+name+" (`ack-run accept --list` shows the change)")
	}
	return lines
}

// Stat writes one line for each file, and the totals.
func (p Printer) Stat(d Diff) {
	const widest = 60
	width := 0
	for _, file := range d.Files {
		width = max(width, min(widest, len(policy.Printable(file.Name()))))
	}
	for _, file := range d.Files {
		line := fmt.Sprintf("  %-8s %-*s  %s  %s", file.Outcome, width, policy.Printable(file.Name()), p.counts(file.Added, file.Removed), file.Remark())
		fmt.Fprintln(p.Out, strings.TrimRight(line, " "))
	}
	for _, line := range d.summaries() {
		fmt.Fprintln(p.Out, "  "+p.paint(yellow, policy.Printable(line)))
	}
	if len(d.Files) > 1 {
		fmt.Fprintf(p.Out, "%d files, %s\n", len(d.Files), cmp.Or(p.counts(d.Lines()), "no lines changed"))
	}
}

func (p Printer) counts(added, removed int) string {
	if added+removed == 0 {
		return ""
	}
	return p.paint(green, fmt.Sprint("+", added)) + " " + p.paint(red, fmt.Sprint("-", removed))
}
