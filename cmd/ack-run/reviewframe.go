package main

import (
	"cmp"
	"fmt"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/changes"
	"ack-run/supervisor/console/screen"
	"ack-run/supervisor/undo"
)

// reviewPane is the lower part of the screen. Long lines wrap, so that nothing in a diff is out of sight.
type reviewPane struct {
	text        string // empty until it is needed
	rows        []string
	width       int // that rows were wrapped for
	top, height int
}

const reverseVideo = "\x1b[7m"

// Frame implements screen.View. It draws the list, the selection's diff, and a line of status or help.
func (r *review) Frame(width, height int) []string {
	const chrome = 3 // the title, the rule and the last line
	list, selected := r.list()
	listHeight := max(1, min(len(list), height/3))
	first := max(0, min(selected-listHeight/2, len(list)-listHeight))
	frame := []string{screen.Clip(fmt.Sprintf("Review of run %s: %d of %d", r.run.ID, r.entry+1, len(r.entries)), width)}
	for i, row := range list[first : first+listHeight] {
		if first+i == selected {
			frame = append(frame, screen.Clip(reverseVideo+">"+row(), width))
		} else {
			frame = append(frame, screen.Clip(" "+row(), width))
		}
	}
	if r.pane.text == "" {
		r.pane.text = r.describeSelection()
	}
	rows, position := r.pane.layOut(width, max(1, height-listHeight-chrome))
	frame = append(append(frame, screen.Clip(position+strings.Repeat("-", width), width)), rows...)
	return append(frame, screen.Clip(reverseVideo+policy.Printable(cmp.Or(r.status, r.help())), width))
}

func (r *review) help() string {
	if r.entries[r.entry].held != nil {
		return "a accept  d discard  arrows move  space/b scroll  q quit"
	}
	return "d drop  u keep after all  arrows move  space/b scroll  r reload  q quit"
}

// list has a row for each entry, and for each file of the selected one. Only the visible ones are worked out.
func (r *review) list() (rows []func() string, selected int) {
	for i, entry := range r.entries {
		rows = append(rows, func() string { return r.entryRow(entry) })
		if i != r.entry {
			continue
		}
		selected = len(rows) - 1 + r.file
		for _, file := range r.diffOf(entry).Files {
			rows = append(rows, func() string {
				state := stateOf(narrowed(entry.step, r.pathsOf(entry.step, file)))
				return fmt.Sprintf(" %-7s   %s %s  +%d -%d", state, file.Outcome, policy.Printable(file.Name()), file.Added, file.Removed)
			})
		}
	}
	return rows, selected
}

func (r *review) entryRow(entry *reviewEntry) string {
	if entry.held != nil {
		return fmt.Sprintf(" %-7s %s", "held", undoView{places: r.places}.name(entry.held.Path, false))
	}
	return fmt.Sprintf(" %-7s %s", stateOf(entry.step), describeStep(entry.step))
}

func stateOf(step undo.Step) string {
	switch {
	case isDropped(step):
		return "dropped"
	case isPartlyTakenBack(step):
		return "partly"
	}
	return "kept"
}

func (r *review) describeSelection() string {
	var text strings.Builder
	entry := r.entries[r.entry]
	if entry.held != nil {
		if err := entry.held.Show(&text); err != nil {
			fmt.Fprintln(&text, policy.Printable(err.Error()))
		}
		return text.String()
	}
	diff := r.diffOf(entry)
	if r.file > 0 {
		diff = changes.Diff{Files: diff.Files[r.file-1 : r.file]}
	} else {
		for line := range strings.SplitSeq("$ "+entry.step.Label, "\n") {
			fmt.Fprintln(&text, changes.Escape(line))
		}
	}
	_ = changes.Printer{Out: &text, Readable: true, Color: r.color}.Patch(diff) // the patch itself says what it lacks
	return text.String()
}

// layOut returns exactly height rows, and which part of the text they are if that is not all.
func (p *reviewPane) layOut(width, height int) (rows []string, position string) {
	if p.width != width {
		p.width, p.rows = width, nil
		for line := range strings.Lines(p.text) {
			p.rows = append(p.rows, screen.Wrap(strings.TrimSuffix(line, "\n"), width)...)
		}
	}
	p.height, p.top = height, max(0, min(p.top, len(p.rows)-height))
	rows = make([]string, height)
	if shown := copy(rows, p.rows[p.top:]); shown < len(p.rows) {
		position = fmt.Sprintf("-- lines %d-%d of %d ", p.top+1, p.top+shown, len(p.rows))
	}
	return rows, position
}
