package undo

import (
	"slices"

	"ack-run/policy"
)

// span is a series of chosen edits to one file, with no other change between them. It has no after
// if what they left cannot be told from what came from outside.
type span struct{ before, after *Version }

// lastOtherStep names one of the run's own steps where it can, rather than a redo that brought its edit back.
func (m *merger) lastOtherStep(path string, otherwise policy.Step) policy.Step {
	for _, edit := range m.ancestry(path) {
		if m.chosen(edit.record) {
			break
		} else if edit.Step >= 0 {
			return edit.Step
		}
	}
	return otherwise
}

func (m *merger) editsByPath() map[string][]Edit {
	if m.byPath == nil {
		var all []Edit
		all, m.err = m.history.timeline()
		m.byPath = map[string][]Edit{}
		for _, edit := range all {
			m.byPath[edit.Path] = append(m.byPath[edit.Path], edit)
		}
	}
	return m.byPath
}

// spans lists the chosen changes to the file that is now at a path, the latest first.
func (m *merger) spans(path string) (spans []span) {
	joins := false
	for _, edit := range m.ancestry(path) {
		chosen := m.chosen(edit.record)
		if last := len(spans) - 1; chosen && joins && spans[last].before == edit.After {
			spans[last].before = edit.Before
		} else if chosen {
			spans = append(spans, span{edit.Before, edit.After})
		}
		if joins = chosen; chosen && edit.bringsOutsideChange() {
			spans[len(spans)-1].after = nil
		}
	}
	return spans
}

// bringsOutsideChange reports whether the edit is the second half of a rename, of a file that was changed from outside.
func (e Edit) bringsOutsideChange() bool {
	if e.From == "" {
		return false
	}
	first := e.After.content.file.firstOutside
	return first != 0 && first <= e.record.stamp
}

// isDeparture reports whether the edit is the first half of a rename.
func (e Edit) isDeparture() bool {
	return e.After == nil && e.record.kind == kindMove && policy.Within(e.Path, e.record.path)
}

// ancestry lists the edits to the file that is now at a path, the latest first, under its earlier names too.
// A file that one step puts in the place of another, as many tools do to edit it, continues that one.
func (m *merger) ancestry(path string) (edits []Edit) {
	for rest := m.editsByPath()[path]; len(rest) > 0; {
		edit := rest[len(rest)-1]
		rest = rest[:len(rest)-1]
		if next := len(edits) - 1; edit.isDeparture() && next >= 0 && edits[next].Step != edit.Step {
			break // that file lives on under another name
		}
		if replaces := len(rest) > 0 && rest[len(rest)-1].Step == edit.Step; edit.From == "" || replaces {
			edits = append(edits, edit)
			continue
		}
		rest = m.byPath[edit.From]
		rest = rest[:max(0, slices.IndexFunc(rest, func(e Edit) bool { return e.record == edit.record }))]
	}
	return edits
}
