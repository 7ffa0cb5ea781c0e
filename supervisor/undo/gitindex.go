package undo

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"ack-run/policy"
)

// Every `git status`, and so most editors and prompts, may replace git's index with one that stages the same. Such a
// refresh is no later change, and nothing to take back. So indexes are compared by their sums.

// indexName is that of a git directory's index.
const indexName = "index"

func mayBeIndex(file string) bool { return strings.HasSuffix(file, "/"+indexName) }

// indexSpan is what one step did to an index, with no other change in between.
type indexSpan struct {
	span
	record *record // the first
}

// indexSpans lists the changes to each index in order, by its name in a model of just the folders and the indexes.
func (h *History) indexSpans() (*model, map[*dentry][]indexSpan, error) {
	b, all := h.newTimelineBuilder(), map[*dentry][]indexSpan{}
	err := h.storage.log.each(0, func(r *record) {
		if r.has(flagHistory) || !mayBeIndex(r.path) && !mayBeIndex(r.newPath) && (!r.at.isDir() || !r.kind.isChange()) {
			return
		}
		b.edits = b.edits[:0]
		b.take(new(*r))
		for _, edit := range b.edits {
			at := b.findDentry(edit.Path)
			if spans := all[at]; len(spans) > 0 && spans[len(spans)-1].record.step == edit.Step && spans[len(spans)-1].after == edit.Before {
				spans[len(spans)-1].after = edit.After
			} else if at != nil && at.name == indexName {
				all[at] = append(spans, indexSpan{span{edit.Before, edit.After}, edit.record})
			}
		}
	})
	return b.model, all, err
}

// indexSum takes the sum from the results, and else from the version itself.
func (v *Version) indexSum() indexSum {
	if v == nil {
		return noIndex
	}
	for _, result := range slices.Backward(v.content.results) {
		if sum, ok := v.content.file.reader.results.read(result.ofIndexSum()); ok {
			return indexSum(sum)
		}
	}
	data, _ := readVersion(v)
	return sumIndex(bytes.NewReader(data), int64(len(data)))
}

// staging is a change to an index.
type staging struct{ before, after indexSum }

func (s span) staging() staging { return staging{s.before.indexSum(), s.after.indexSum()} }

// isStaging reports whether a step's change is more than a refresh. Without the sums, it goes by the size and by new objects.
func (s span) isStaging(by *Step) bool {
	if sums := s.staging(); sums.before != "" && sums.after != "" {
		return sums.before != sums.after
	}
	return s.before == nil || s.after == nil || s.before.Size() != s.after.Size() || slices.ContainsFunc(by.Changes, Change.addsObject)
}

// findStagingSteps looks at the steps that would otherwise be incidental.
func (h *History) findStagingSteps(steps []Step) error {
	doubtful := map[policy.Step]*Step{}
	for i, step := range steps {
		if step.Number > 0 && step.IsIncidental() && slices.ContainsFunc(step.Changes, func(c Change) bool { return mayBeIndex(c.Path) }) {
			doubtful[step.Number] = &steps[i]
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	_, all, err := h.indexSpans()
	for _, spans := range all {
		for _, s := range spans {
			if step := doubtful[s.record.step]; step != nil && !step.stages {
				step.stages = s.isStaging(step)
			}
		}
	}
	return err
}

// compareStaging takes the chosen changes to an index in order, and its present sum. It reports whether all else only
// refreshed it, and whether it needs no undoing.
func compareStaging(chosen []staging, now indexSum) (onlyRefreshed, isBack bool) {
	var joined []staging
	for _, s := range chosen {
		if last := len(joined) - 1; last >= 0 && joined[last].after.equals(s.before) {
			joined[last].after = s.after
		} else {
			joined = append(joined, s)
		}
	}
	if len(joined) == 0 {
		return false, false
	}
	return len(joined) == 1 && now.equals(joined[0].after),
		now.equals(joined[0].before) || !slices.ContainsFunc(joined, func(s staging) bool { return !s.before.equals(s.after) })
}

// followRefreshes corrects the work on the indexes that have been changed later.
func (m *merger) followRefreshes() {
	var indexes []*task
	for at, t := range m.tasks {
		if at.name == indexName && t.hasLaterChange() && t.found.isRegular() && m.canPutBack(t) && m.isRepository(path.Dir(at.path())) {
			indexes = append(indexes, t)
		}
	}
	if len(indexes) == 0 {
		return
	}
	names, all, err := m.history.indexSpans()
	if err != nil {
		m.err = err
		return
	}
	handled := m.handledPaths()
	for _, t := range indexes {
		m.judgeIndex(t, all[names.findDentry(t.dentry.path())], handled)
	}
	m.propagateBlocks()
}

func (m *merger) judgeIndex(t *task, spans []indexSpan, handled map[string]bool) {
	var chosen []staging
	for _, s := range spans {
		if m.chosen(s.record) {
			chosen = append(chosen, s.staging())
		}
	}
	file := t.dentry.path()
	data, _ := m.readGitFile(file)
	switch onlyRefreshed, isBack := compareStaging(chosen, sumIndex(bytes.NewReader(data), int64(len(data)))); {
	case onlyRefreshed && !m.hasMovedOn(path.Dir(file), handled):
		t.verdict = verdict{note: "git has rewritten it since"}
		for above := m.tasks[t.dentry.folder.home()]; above != nil && above.obstacle == stays; above = m.tasks[above.dentry.folder.home()] {
			above.verdict = verdict{} // as for the git directory of a new worktree
		}
	case isBack:
		t.verdict = verdict{obstacle: stays}
	default:
		return
	}
	m.repairs = slices.DeleteFunc(m.repairs, func(r *repair) bool { return r.object == t.dentry.holder })
}

// skipPrunedIndexes leaves each index whose older version needs an object that git has deleted. With it, git could not commit.
func (m *merger) skipPrunedIndexes() {
	for at, t := range m.tasks {
		if at.name == indexName && !t.blocked() && t.want != nil && t.from == nil && t.to == nil && m.stagesPrunedObject(t) {
			t.verdict = verdict{obstacle: Blocked, note: "git has deleted a file that it stages since"}
		}
	}
}

func (m *merger) stagesPrunedObject(t *task) bool {
	file := t.dentry.path()
	if !m.isRepository(path.Dir(file)) {
		return false
	}
	list := m.packingOf(path.Dir(file))
	if !list.mayLackObjects() {
		return false
	}
	data, _ := m.readGitFile(file)
	present := stagedObjects(data) // git prunes none of these
	for id := range stagedObjects(m.wantedContent(t, maxGitFile)) {
		if !present[id] && list.objects.isPruned(id) {
			return true
		}
	}
	return false
}

// hasMovedOn reports whether a git directory shows a commit, a checkout, a merge or the like that stays. Against that, an
// older index would stage the reverse of what was committed.
func (p *plan) hasMovedOn(repository string, handled map[string]bool) (moved bool) {
	branches, tables, switchesBranch := repository+"/refs/heads/", repository+"/reftable/", handled[repository+"/HEAD"]
	for file, takenBack := range handled {
		moved = moved || !takenBack && (strings.HasPrefix(file, branches) && !switchesBranch || strings.HasPrefix(file, tables))
	}
	p.walk(repository, func(file string, found state) bool {
		name := file[len(repository)+1:]
		isSign := name == "logs/HEAD" || !strings.Contains(name, "/") && !strings.HasPrefix(name, "gc.") &&
			!slices.Contains([]string{indexName, fetchHeadName, packedRefsName, "config"}, name)
		moved = moved || isSign && p.staysChanged(file, found, handled)
		return name == "logs"
	})
	return moved
}
