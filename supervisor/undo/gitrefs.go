package undo

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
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

// PackedRefIDs returns the value of each ref in the text of git's packed-refs, by its name.
func PackedRefIDs(text string) map[string]string {
	list, ids := parsePackedRefs([]byte(text)), map[string]string{}
	for name := range list.entries {
		if strings.HasPrefix(name, "refs/") {
			ids[name] = list.id(name)
		}
	}
	return ids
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

// id returns the value of a ref, in hexadecimal, or "".
func (l packedRefs) id(name string) string {
	id, _, _ := strings.Cut(l.entries[name], " ")
	return id
}

// hasNestedNames reports whether one ref would be the folder of another, which git does not allow.
func (l packedRefs) hasNestedNames() bool {
	for name := range l.entries {
		for end := strings.LastIndex(name, "/"); end > 0; end = strings.LastIndex(name[:end], "/") {
			if l.entries[name[:end]] != "" {
				return true
			}
		}
	}
	return false
}

// packing is one repository's list, if git has written it since the chosen records, and else empty.
type packing struct {
	isLater bool
	current packedRefs
	isRead  bool       // current could be read
	left    packedRefs // as the chosen records wrote it, if they did
	objects *objectFinder
}

func (m *merger) packingOf(repository string) *packing {
	if known := m.packings[repository]; known != nil {
		return known
	}
	file, p := path.Join(repository, packedRefsName), &packing{objects: m.newObjectFinder(repository)}
	m.packings[repository] = p
	found, _ := m.lookAt(file)
	t := m.tasks[m.findDentry(file)]
	if stamp(found.mtime) <= m.since || t != nil && !t.hasLaterChange() {
		return p
	}
	var left []byte
	if t != nil {
		left, _ = m.leftAt(file)
	}
	current, isRead := m.readGitFile(file)
	p.isLater, p.current, p.isRead, p.left = !bytes.Equal(current, left), parsePackedRefs(current), isRead, parsePackedRefs(left)
	return p
}

const prunedNote = "git has deleted its commit since"

// followPacking corrects the work on the git files that have been changed later, but only in form. FETCH_HEAD is the last fetch's.
func (m *merger) followPacking(paths PathSet) {
	var prunedLogs []string
	for at, base := range m.dentries {
		file, t := at.path(), m.tasks[at]
		switch repository, name := splitRef(file); {
		case !InGit(file, m.history.places.GitDirs) || !paths.isEmpty() && len(paths.around(file)) == 0:
		case t != nil && (t.from != nil || t.to != nil):
		case name != "":
			m.judgeLooseRef(at, base, m.packingOf(repository), name)
			if t != nil && m.leadsToPrunedCommit(t, m.packingOf(repository)) {
				t.verdict, prunedLogs = verdict{obstacle: Blocked, note: prunedNote}, append(prunedLogs, repository+"/logs/"+name)
			}
		case t == nil || !t.hasLaterChange():
		case at.name == fetchHeadName && t.blocked():
			t.obstacle = stays
		case at.name == packedRefsName && t.found.isRegular():
			m.mergePackedRefs(t, paths)
		case m.canPutBack(t) && m.isRewrittenLog(file, t.found):
			t.verdict = verdict{}
		}
	}
	for _, file := range prunedLogs {
		if t := m.tasks[m.findDentry(file)]; t != nil {
			t.obstacle = stays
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

// splitRef returns no name for a file of git's that is not a ref.
func splitRef(file string) (repository, name string) {
	from := max(strings.LastIndex(file, "/.git/"), 0)
	if end := strings.Index(file[from:], "/refs/"); end >= 0 && !strings.HasSuffix(file[:from+end], "/logs") {
		return file[:from+end], file[from+end+1:]
	}
	return "", ""
}

func (m *merger) canPutBack(t *task) bool {
	return t.want == nil || !t.want.alive() && m.canRecreate(t.want)
}

// judgeLooseRef is for a ref whose file is gone, and whose value is thus the one in a list that git has written since.
func (m *merger) judgeLooseRef(at *dentry, base *dentryBaseline, list *packing, name string) {
	file, t := at.path(), m.tasks[at]
	if !list.isLater || at.holder != nil || base.want == nil && base.left == nil || base.want != nil && base.want.format != unix.S_IFREG {
		return
	}
	packed, left, isKnown := list.current.id(name), list.left.id(name), true
	if base.left != nil {
		var data []byte
		data, isKnown = m.leftAt(file)
		left = strings.TrimSpace(string(data))
	}
	switch {
	case t == nil && base.want == nil && packed != "" && (packed == left || !isKnown):
		m.tasks[at] = &task{dentry: at, base: base, verdict: verdict{obstacle: Blocked, note: "git has packed it since: delete or reset it with git"}}
	case t != nil && t.want != nil && m.canPutBack(t) && (!t.blocked() || t.hasLaterChange()):
		switch {
		case isKnown && packed == left || packed == m.wantedValue(t):
			t.verdict = verdict{}
		case !t.blocked() && !t.forced && packed != "":
			t.obstacle = ChangedOutside
			m.applyForce(&t.verdict)
		}
	}
}

// wantedValue returns the text that a task puts in the file of a ref.
func (m *merger) wantedValue(t *task) string {
	return strings.TrimSpace(string(m.wantedContent(t, smallFile)))
}

// mayLackObjects trusts the objects that an undo restores to be enough, unless git has packed refs since.
func (p *packing) mayLackObjects() bool { return p.isLater || !p.objects.getsObjectsBack() }

// leadsToPrunedCommit is for the file of a ref.
func (m *merger) leadsToPrunedCommit(t *task, list *packing) bool {
	if t.want == nil || t.want.format != unix.S_IFREG || t.blocked() && !t.hasLaterChange() {
		return false
	}
	return list.mayLackObjects() && list.objects.namesPruned(m.wantedValue(t))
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
	} else if v.Size() > maxGitFile {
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

// mergePackedRefs replaces a task with a merge that touches only the refs that the chosen records changed. That is
// safe only together with the work on their own files, so not in an undo of some paths.
func (m *merger) mergePackedRefs(t *task, paths PathSet) {
	file := t.dentry.path()
	now, spans := m.packingOf(path.Dir(file)), m.spans(file)
	list := packedRefs{now.current.header, maps.Clone(now.current.entries)}
	possible, clean := now.isRead && len(spans) > 0 && paths.isEmpty(), true
	for _, s := range spans {
		before, hasBefore := readVersion(s.before)
		after, hasAfter := readVersion(s.after)
		if possible = possible && hasBefore && hasAfter; possible {
			clean = list.takeOut(parsePackedRefs(before), parsePackedRefs(after)) && clean
		}
	}
	changed := slices.DeleteFunc(slices.Collect(maps.Keys(list.entries)), func(name string) bool { return list.entries[name] == now.current.entries[name] })
	switch {
	case !possible || list.hasNestedNames():
		t.verdict = verdict{obstacle: Blocked, note: "git has rewritten it since, and the older list would lose refs"}
	case slices.ContainsFunc(changed, func(name string) bool { return now.objects.namesPruned(list.id(name)) }):
		t.verdict = verdict{obstacle: Blocked, note: "a ref would come back, but " + prunedNote}
	case clean || m.force:
		if delete(m.tasks, t.dentry); !maps.Equal(list.entries, now.current.entries) {
			m.merges = append(m.merges, &merge{path: file, found: t.found, text: list.format(), perm: t.found.perm(), verdict: verdict{note: "other refs stay"}})
		}
		m.repairs = slices.DeleteFunc(m.repairs, func(r *repair) bool { return r.object == t.dentry.holder })
	}
}
