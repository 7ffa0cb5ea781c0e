// Package textdiff compares and merges texts line by line. It knows nothing of files.
package textdiff

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
	"github.com/rogpeppe/go-internal/diff"
)

// MaxSize is the size of the largest text. Anything larger counts as binary.
const MaxSize = 8 << 20

const contextLines = 3

// IsText reports whether data can be compared by lines.
func IsText(data []byte) bool { return len(data) <= MaxSize && bytes.IndexByte(data, 0) < 0 }

// Op is the character that starts a line of a unified diff.
type Op byte

// What happens to a line.
const (
	Kept    Op = ' '
	Removed Op = '-'
	Added   Op = '+'
)

// Line is one line of a hunk. Its text ends with a newline, unless the file ends without one.
type Line struct {
	Op   Op
	Text string
}

// Hunk is some changed lines with their context.
type Hunk struct {
	OldStart, OldLines int // the starts count from 0
	NewStart, NewLines int
	Lines              []Line
}

// Header is the hunk's "@@" line, without a newline.
func (h Hunk) Header() string {
	return fmt.Sprintf("@@ -%s +%s @@", formatRange(h.OldStart, h.OldLines), formatRange(h.NewStart, h.NewLines))
}

func formatRange(start, lines int) string {
	switch lines {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(start + 1)
	}
	return fmt.Sprintf("%d,%d", start+1, lines)
}

// CountLines counts a last line without a newline too.
func CountLines(text []byte) int {
	if len(text) == 0 {
		return 0
	}
	return bytes.Count(text[:len(text)-1], []byte("\n")) + 1
}

func split(text []byte) []string { return slices.Collect(strings.Lines(string(text))) }

// compare lists the runs of lines that differ. The anchored diff is fast for any input, but matches only
// around unique lines. The search for a shortest diff gives up after 100 changes, so it works between the anchors.
func compare(before, after []string) (edits []lcs.Diff) {
	if (len(before) == 0) != (len(after) == 0) {
		return []lcs.Diff{{End: len(before), ReplEnd: len(after)}}
	}
	for _, gap := range betweenAnchors(before, after) {
		if gap.Start == gap.End || gap.ReplStart == gap.ReplEnd {
			edits = append(edits, gap)
			continue
		}
		edits = append(edits, shift(lcs.DiffLines(before[gap.Start:gap.End], after[gap.ReplStart:gap.ReplEnd]), gap.Start, gap.ReplStart)...)
	}
	return edits
}

// compareMiddle is a faster compare, which leaves out the equal lines at both ends. A merge cannot use it: where a
// line repeats, the place of one change would depend on the others.
func compareMiddle(before, after []string) []lcs.Diff {
	head := 0
	for ; len(before) > 0 && len(after) > 0 && before[0] == after[0]; head++ {
		before, after = before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	return shift(compare(before, after), head, head)
}

// shift moves edits down by some lines of each text, in place.
func shift(edits []lcs.Diff, before, after int) []lcs.Diff {
	for i, d := range edits {
		edits[i] = lcs.Diff{Start: before + d.Start, End: before + d.End, ReplStart: after + d.ReplStart, ReplEnd: after + d.ReplEnd}
	}
	return edits
}

// betweenAnchors reads the positions of the changes from the anchored diff, which comes only as text.
func betweenAnchors(before, after []string) (gaps []lcs.Diff) {
	const headerLines = 3
	lines := split(diff.Diff("", []byte(strings.Join(before, "")), "", []byte(strings.Join(after, ""))))
	var x, y int
	for _, line := range lines[min(headerLines, len(lines)):] {
		switch op := Op(line[0]); op {
		case '@':
			var oldStart, oldLines int
			_, _ = fmt.Sscanf(line, "@@ -%d,%d", &oldStart, &oldLines) // the library always writes this form
			skipped := oldStart - min(oldLines, 1) - x
			x, y = x+skipped, y+skipped
		case Kept:
			x, y = x+1, y+1
		case Removed, Added:
			if n := len(gaps); n == 0 || gaps[n-1].End != x {
				gaps = append(gaps, lcs.Diff{Start: x, ReplStart: y})
			}
			if op == Removed {
				x++
			} else {
				y++
			}
			gaps[len(gaps)-1].End, gaps[len(gaps)-1].ReplEnd = x, y
		}
	}
	return gaps
}

// Hunks compares two texts, with three lines of context.
func Hunks(beforeText, afterText []byte) (hunks []Hunk) {
	before, after := split(beforeText), split(afterText)
	for edits := compareMiddle(before, after); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		hunks, edits = append(hunks, makeHunk(before, after, edits[:n])), edits[n:]
	}
	return hunks
}

func makeHunk(before, after []string, edits []lcs.Diff) Hunk {
	first, last := edits[0], edits[len(edits)-1]
	lead, trail := min(contextLines, first.Start), min(contextLines, len(before)-last.End)
	h := Hunk{OldStart: first.Start - lead, NewStart: first.ReplStart - lead}
	h.OldLines, h.NewLines = last.End+trail-h.OldStart, last.ReplEnd+trail-h.NewStart
	add := func(op Op, lines []string) {
		for _, text := range lines {
			h.Lines = append(h.Lines, Line{op, text})
		}
	}
	at := h.OldStart
	for _, edit := range edits {
		add(Kept, before[at:edit.Start])
		add(Removed, before[edit.Start:edit.End])
		add(Added, after[edit.ReplStart:edit.ReplEnd])
		at = edit.End
	}
	add(Kept, before[at:at+trail])
	return h
}
