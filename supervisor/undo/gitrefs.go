package undo

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
)

// `git gc`, which git starts by itself, moves each ref from its own file into one list, and writes each reflog anew.
// That changes no ref, so it is no reason to skip one. Nor may undo put an older list back, which would lose them all.

const (
	packedRefsName = "packed-refs"
	fetchHeadName  = "FETCH_HEAD"
)

// packedRefs is git's list of refs.
type packedRefs struct {
	header  string
	entries map[string]string // the lines of each ref, by its name
}

func parsePackedRefs(data []byte) packedRefs {
	list, name := packedRefs{entries: map[string]string{}}, ""
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "#"):
			list.header += line + "\n"
			continue
		case !strings.HasPrefix(line, "^"): // which gives the commit of the tag before it
			_, name, _ = strings.Cut(line, " ")
		}
		list.entries[name] += line + "\n"
	}
	return list
}

func (l packedRefs) format() []byte {
	text := []byte(l.header)
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		text = append(text, l.entries[name]...)
	}
	return text
}

// takeOut reverts the refs in which two lists differ, and reports whether none of those has changed again since.
func (l packedRefs) takeOut(before, after packedRefs) (clean bool) {
	clean = true
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before.entries)), slices.Collect(maps.Keys(after.entries))) {
		if wanted := before.entries[name]; wanted != after.entries[name] && wanted != l.entries[name] {
			clean = clean && l.entries[name] == after.entries[name]
			if l.entries[name] = wanted; wanted == "" {
				delete(l.entries, name)
			}
		}
	}
	return clean
}

// followPacking corrects the work on the git files that have been changed later, but only in form. FETCH_HEAD is the last fetch's.
func (m *merger) followPacking(paths PathSet) {
	lists := map[string]packedRefs{} // by repository
	for at, base := range m.dentries {
		file, t := at.path(), m.tasks[at]
		switch {
		case !InGit(file, m.history.places.GitDirs) || !paths.isEmpty() && len(paths.around(file)) == 0:
		case t == nil:
			if base.want == nil && base.left != nil && at.holder == nil && m.isPacked(file, lists) {
				m.tasks[at] = &task{dentry: at, base: base, verdict: verdict{obstacle: Blocked, note: "git has packed it since: delete or reset it with git"}}
			}
		case !t.hasLaterChange() || t.from != nil || t.to != nil:
		case at.name == fetchHeadName && t.blocked():
			t.obstacle = stays
		case at.name == packedRefsName && t.found.isRegular():
			m.mergePackedRefs(t)
		case t.want != nil && (t.want.alive() || !m.canRecreate(t.want)):
		case m.isRewrittenLog(file, t.found), !t.found.exists() && m.isPacked(file, lists):
			t.verdict = verdict{}
		}
	}
	for _, r := range m.repairs {
		switch file := r.object.home().path(); {
		case r.obstacle != ChangedOutside || !InGit(file, m.history.places.GitDirs):
		case path.Base(file) == fetchHeadName:
			r.obstacle = stays
		case m.isRewrittenLog(file, r.found) && m.canRecreate(r.object):
			r.verdict = verdict{}
		}
	}
}

// leftAt returns the content that the chosen records left in a file.
func (m *merger) leftAt(file string) (data []byte, ok bool) {
	if spans := m.spans(file); len(spans) > 0 && spans[0].after != nil && spans[0].after.settled {
		return readVersion(spans[0].after)
	}
	return nil, false
}

// readVersion takes a missing file for an empty one.
func readVersion(v *Version) (data []byte, ok bool) {
	if v == nil {
		return nil, true
	} else if v.Size() > maxOverwrite {
		return nil, false
	}
	data, err := v.read()
	return data, err == nil
}

func (m *merger) isRewrittenLog(file string, found state) bool {
	if !strings.Contains(file, "/logs/") || !found.isRegular() {
		return false
	}
	left, isKept := m.leftAt(file)
	current, isRead := m.readText(file, found)
	return isKept && isRead && bytes.Equal(left, current)
}

// isPacked reports whether the list has the ref of a file, with the value that the chosen records gave it.
func (m *merger) isPacked(file string, lists map[string]packedRefs) bool {
	start := strings.LastIndex(file, "/refs/")
	if start < 0 {
		return false
	}
	repository, name := file[:start], file[start+1:]
	if _, known := lists[repository]; !known {
		lists[repository], _ = m.readPackedRefs(path.Join(repository, packedRefsName))
	}
	entry := lists[repository].entries[name]
	if found, _ := m.lookAt(file); entry == "" || found.exists() {
		return false
	}
	left, ok := m.leftAt(file)
	return ok && strings.HasPrefix(entry, strings.TrimSpace(string(left))+" ")
}

func (m *merger) readPackedRefs(file string) (list packedRefs, ok bool) {
	if found, _ := m.lookAt(file); found.isRegular() && found.size <= maxOverwrite {
		data, ok := m.readIfStill(file, found)
		return parsePackedRefs(data), ok
	}
	return list, false
}

// mergePackedRefs replaces a task with a merge that touches only the refs that the chosen records changed.
func (m *merger) mergePackedRefs(t *task) {
	file := t.dentry.path()
	list, possible := m.readPackedRefs(file)
	current, spans, clean := list.format(), m.spans(file), true
	for _, s := range spans {
		before, hasBefore := readVersion(s.before)
		after, hasAfter := readVersion(s.after)
		if possible = possible && hasBefore && hasAfter; possible {
			clean = list.takeOut(parsePackedRefs(before), parsePackedRefs(after)) && clean
		}
	}
	switch text := list.format(); {
	case !possible || len(spans) == 0:
		t.verdict = verdict{obstacle: Blocked, note: "git has rewritten it since, and the older list would lose refs"}
	case !clean && !m.force:
	default:
		if delete(m.tasks, t.dentry); !bytes.Equal(text, current) {
			m.merges = append(m.merges, &merge{path: file, found: t.found, text: text, perm: t.found.perm(), verdict: verdict{note: "other refs stay"}})
		}
		m.repairs = slices.DeleteFunc(m.repairs, func(r *repair) bool { return r.object == t.dentry.holder })
	}
}
