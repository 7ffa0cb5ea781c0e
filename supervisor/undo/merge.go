package undo

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/textdiff"
)

// merge is the work on a text file that was changed again later: the chosen changes are taken out of
// its present content, and the later ones stay.
type merge struct {
	path  string
	found state // on the host
	text  []byte
	perm  uint32
	verdict
}

// merger replaces the work that later changes have blocked with merges.
type merger struct {
	*plan
	history   *History
	chosen    func(*record) bool
	byPath    map[string][]Edit   // nil until it is needed
	merged    map[string]bool     // by path
	packings  map[string]*packing // by repository
	unblocked bool                // some removal
	skips     bool                // see Choice.SkipConflicts
	err       error
}

func (p *plan) planMerges(h *History, chosen func(*record) bool, paths PathSet, skipConflicts bool) error {
	m := merger{plan: p, history: h, chosen: chosen, skips: skipConflicts, merged: map[string]bool{}, packings: map[string]*packing{}}
	m.followPacking(paths)
	m.followRefreshes()
	m.skipPrunedIndexes()
	p.keepReferencedObjects()
	for at, t := range p.tasks {
		switch {
		case t.from != nil || t.to != nil || t.found.isShared() || !m.isCandidate(at.path(), t.found, t.verdict):
		case t.want == nil:
			m.judgeRemoval(t)
		default:
			m.try(at.path(), t.found, &t.verdict)
		}
	}
	for _, r := range p.repairs {
		if path := r.object.home().path(); !r.attrs && m.isCandidate(path, r.found, r.verdict) {
			m.try(path, r.found, &r.verdict)
		}
	}
	m.followRenamedFiles()
	if m.followReplacedFiles(paths); m.unblocked {
		m.judgeFoldersAgain()
	}
	if len(m.merged) > 0 { // a merge takes out all of the chosen edits to its file
		maps.DeleteFunc(p.tasks, func(at *dentry, t *task) bool { return t.from == nil && t.to == nil && m.merged[at.path()] })
		p.repairs = slices.DeleteFunc(p.repairs, func(r *repair) bool { return m.merged[r.object.home().path()] })
	}
	m.leaveUnreviewed()
	return m.err
}

// judgeRemoval lets a new file go whose later edits have all been merged out again, which its time does not show.
func (m *merger) judgeRemoval(t *task) {
	path := t.dentry.path()
	if spans := m.spans(path); len(spans) == 1 && spans[0].after != nil && spans[0].after.mode == t.found.mode && !spans[0].after.IsMixed() {
		if current, ok := m.readText(path, t.found); ok && spans[0].after.settled && spans[0].after.Size() == t.found.size {
			if left, err := spans[0].after.read(); err == nil && bytes.Equal(left, current) {
				t.verdict, m.unblocked = verdict{}, true
				m.checkInUse(path, t.found, &t.verdict)
			}
		}
	}
	if t.obstacle == ChangedLater || t.obstacle == ChangedOutside && t.note == "" && m.isText(path, t.found) {
		m.noteConflict(path, &t.verdict, "it would be removed, but %s")
	}
}

// noteConflict is for work that a later change has blocked. The format takes who made that change.
func (m *merger) noteConflict(path string, v *verdict, format string) {
	later := "it was changed from outside the run"
	if v.obstacle == ChangedLater {
		later = "step " + StepName(m.lastOtherStep(path, v.by.step)) + " changed it later"
	}
	if !m.skips {
		v.obstacle, v.note = Conflicts, fmt.Sprintf(format, later)
	}
}

// judgeFoldersAgain is for the new folders that were to stay because of such a file.
func (m *merger) judgeFoldersAgain() {
	for at, t := range m.tasks {
		if t.obstacle == stays && t.found.isDir() && m.isEditedByHand(at.path()) {
			t.verdict = verdict{}
		}
	}
	m.propagateBlocks()
}

func (m *merger) isText(path string, found state) bool {
	data, ok := m.readText(path, found)
	return ok && textdiff.IsText(data)
}

// readText reads a file that is small enough to merge, and still as it was found.
func (m *merger) readText(path string, found state) (data []byte, ok bool) {
	if found.size > textdiff.MaxSize {
		return nil, false
	}
	return m.readIfStill(path, found)
}

// followReplacedFiles covers the files that the chosen records wrote to, and in whose place a later step has put
// others, as `sed -i` does. The plan has no work for those, since the very files are gone.
func (m *merger) followReplacedFiles(paths PathSet) {
	removals := map[stamp]bool{} // which identify the files in the timeline too
	for o, base := range m.objects {
		if base.altered && !base.absent && base.want.isRegular() && !o.alive() && m.arrives[o] == nil {
			removals[o.tombstone.stamp] = true
		}
	}
	if len(removals) == 0 {
		return
	}
	isOfReplacedFile := func(s span) bool { return removals[s.before.removal()] }
	settled := m.settledPaths()
	for path, edits := range m.editsByPath() {
		last := edits[len(edits)-1]
		if settled[path] || last.After == nil || !m.isEditedByHand(path) || !paths.isEmpty() && len(paths.around(path)) == 0 {
			continue
		}
		if spans := m.spans(path); slices.ContainsFunc(spans, isOfReplacedFile) {
			m.mergeInto(path, spans[len(spans)-1].before, last.Step)
		}
	}
}

// followRenamedFiles covers the files that the chosen records put in the place of others, as `sed -i` does, and that
// a later step has renamed. The plan's work for those is blocked, at a name that they no longer have.
func (m *merger) followRenamedFiles() {
	left := map[stamp]*task{} // by the removal of the file that the task wants
	for _, t := range m.tasks {
		if t.obstacle == ChangedLater && t.want != nil && !t.want.isDir() && !t.want.alive() && t.base.left != nil && !m.merged[t.dentry.path()] {
			left[t.want.tombstone.stamp] = t
		}
	}
	if len(left) == 0 {
		return
	}
	for path, edits := range m.editsByPath() {
		last := edits[len(edits)-1]
		if last.After == nil || !m.isEditedByHand(path) {
			continue
		}
		spans := m.spans(path)
		if len(spans) == 0 {
			continue
		}
		first := spans[len(spans)-1].before
		if t := left[first.removal()]; t != nil && t.dentry.path() != path {
			if found, _ := m.lookAt(path); found.isRegular() {
				delete(m.tasks, t.dentry)
				m.mergeInto(path, first, last.Step)
			}
		}
	}
}

// removal returns the record that removed the version's file, or -1.
func (v *Version) removal() stamp {
	if v == nil || v.content.file.object.alive() {
		return -1
	}
	return v.content.file.object.tombstone.stamp
}

// settledPaths are those whose files are merged, removed, or left as they are for a reason that the plan gives.
func (m *merger) settledPaths() map[string]bool {
	settled := maps.Clone(m.merged)
	for at, t := range m.tasks {
		settled[at.path()] = settled[at.path()] || t.blocked() || t.want == nil && t.to == nil
	}
	for _, r := range m.repairs {
		settled[r.object.home().path()] = settled[r.object.home().path()] || r.blocked()
	}
	for _, work := range m.merges {
		settled[work.path] = true
	}
	return settled
}

// mergeInto plans a merge that stands for no other work. Under force, the file gets its first version whole.
func (m *merger) mergeInto(path string, first *Version, by policy.Step) {
	found, _ := m.lookAt(path)
	work := &merge{path: path, found: found, perm: found.perm()}
	work.conflict(interference{byStep: true, step: by})
	if !found.isRegular() || !m.force && m.try(path, found, &work.verdict) {
		return
	}
	if m.force && (first == nil || first.Size() > maxOverwrite) {
		work.obstacle = NotKept
	} else if m.force {
		var err error
		if work.text, err = first.read(); err != nil {
			work.obstacle = NotKept
		}
		m.applyForce(&work.verdict)
		m.merged[path] = !work.blocked()
	}
	m.merges = append(m.merges, work)
}

// maxOverwrite is the most that mergeInto reads into memory.
const maxOverwrite = 256 << 20

func (m *merger) isEditedByHand(path string) bool {
	rest, _ := policy.Below(path, m.history.places.Workspace)
	return !InGit(path, m.history.places.GitDirs) && OutputGroup(rest) == ""
}

// isCandidate leaves out a file that two writers had open at once.
func (m *merger) isCandidate(path string, found state, v verdict) bool {
	return (v.obstacle == ChangedLater || v.obstacle == ChangedOutside) && !v.by.both && found.isRegular() && m.isEditedByHand(path)
}

// try reports whether a merge takes the place of some blocked work. If lines conflict, it says so in that work's verdict.
func (m *merger) try(path string, found state, v *verdict) bool {
	if m.merged[path] {
		return true
	}
	spans := m.spans(path)
	current, readable := m.readText(path, found)
	if len(spans) == 0 || !readable {
		return false
	}
	work := &merge{path: path, found: found, text: current, perm: found.perm()}
	for _, s := range spans {
		conflicts, possible := work.takeOut(s)
		if conflicts != nil {
			v.conflicts = describeConflicts(conflicts)
			m.noteConflict(path, v, "%s, and the edits overlap")
		}
		if !possible {
			return false
		}
	}
	if m.merged[path] = true; !bytes.Equal(work.text, current) || work.perm != found.perm() {
		work.note = "later edits stay"
		m.checkInUse(path, found, &work.verdict)
		m.merges = append(m.merges, work)
	}
	return true
}

func (w *merge) takeOut(s span) (conflicts []textdiff.Conflict, possible bool) {
	for _, v := range []*Version{s.before, s.after} {
		if v == nil || v.IsSymlink() || v.IsMixed() || v.Size() > textdiff.MaxSize {
			return nil, false
		}
	}
	changedBits := s.before.mode ^ s.after.mode
	if w.perm = w.perm&^changedBits | s.before.mode&changedBits; s.before.SharesContent(s.after) {
		return nil, true
	}
	before, errBefore := s.before.read()
	after, errAfter := s.after.read()
	if errBefore != nil || errAfter != nil || !s.after.settled || !textdiff.IsText(before) || !textdiff.IsText(after) || !textdiff.IsText(w.text) {
		return nil, false
	}
	w.text, conflicts = textdiff.Merge(after, w.text, before)
	return conflicts, conflicts == nil
}

// describeConflicts shows the first lines of the first few.
func describeConflicts(conflicts []textdiff.Conflict) string {
	const mostConflicts, mostLines = 3, 4
	var text strings.Builder
	show := func(title string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"(no lines)"}
		} else if len(lines) > mostLines {
			lines = append(lines[:mostLines:mostLines], fmt.Sprintf("(%d more)", len(lines)-mostLines))
		}
		for _, line := range lines {
			fmt.Fprintf(&text, "  %-7s| %s\n", title, strings.TrimSuffix(line, "\n"))
			title = ""
		}
	}
	for _, conflict := range conflicts[:min(len(conflicts), mostConflicts)] {
		fmt.Fprintf(&text, "at line %d:\n", conflict.Line)
		show("before", conflict.Theirs)
		show("after", conflict.Base)
		show("now", conflict.Ours)
	}
	if rest := len(conflicts) - mostConflicts; rest > 0 {
		fmt.Fprintf(&text, "and at %d more\n", rest)
	}
	return text.String()
}
