package undo

import "slices"

// Package held keeps a run's version of a file such as .envrc from the host until the user accepts it. The journal
// has those versions too, and taking back only a later step would bring one back. So undo leaves such work out.

// NeedsReview reports whether what a run wrote must be accepted before it gets from one path to another, or
// into a file if both are the same. read returns that content, or nil if it is not at hand.
type NeedsReview func(from, to string, read func() []byte) bool

func noContent() []byte { return nil }

// noteAuthor follows whether an object has content that the run wrote and nobody has reviewed.
func (b *baselines) noteAuthor(o *object, r *record) {
	if o == nil || o.isDir() || b.needsReview == nil {
		return
	}
	isUnreviewed, wasWritten := b.unreviewed[o]
	if r.kind == kindWrite && r.has(flagCopied) && !isUnreviewed {
		b.reviewedCopies[r.savedFiles()[0].name()] = true
	}
	switch writes := r.kind == kindMake || r.kind == kindWrite; {
	case writes && r.step >= 0:
		b.unreviewed[o] = true
	case !wasWritten:
	case r.kind == kindAdopt && b.needsReview("/", r.path, noContent): // under an ordinary name, it may be a held hook that has moved
		b.unreviewed[o] = false
	case writes: // an undo that wrote a held file has passed this check
		_, source := r.goal()
		b.unreviewed[o] = !b.reviewedCopies[source] && !b.needsReview(r.path, r.path, noContent)
	}
}

// wantsUnreviewed reports whether the version that an object is to get back needs a review on its way.
func (p *plan) wantsUnreviewed(o *object, from, to string) bool {
	isUnreviewed := p.unreviewed[o]
	if base := p.objects[o]; base != nil && base.want.exists() {
		isUnreviewed = base.wantIsUnreviewed
	}
	return isUnreviewed && p.needsReview(from, to, func() (data []byte) {
		if file, ok := p.source(o); ok && file.was.size <= smallFile {
			data, _ = p.store.readIntact(file)
		}
		return data
	})
}

// hasUnreviewed is the same for the content that it has now.
func (p *plan) hasUnreviewed(o *object, from, to string) bool {
	return p.unreviewed[o] && p.needsReview(from, to, func() (data []byte) {
		if found, _ := p.lookAt(from); found.isRegular() && found.size <= smallFile {
			data, _ = p.readIfStill(from, found)
		}
		return data
	})
}

// leaveUnreviewed blocks the work that would give a reviewed path such content.
func (m *merger) leaveUnreviewed() {
	if m.needsReview == nil {
		return
	}
	if m.end.closed && m.since > m.alive { // all that comes back was on the host after the run, but a rename may have come since
		needsReview, undone := m.needsReview, NewPathSet(m.undonePaths)
		m.needsReview = func(from, to string, read func() []byte) bool {
			return undone.around(to) == nil && needsReview(from, to, read)
		}
	}
	rewritten := map[*object]bool{}
	for _, r := range m.repairs {
		if home := r.object.home(); r.content && !r.blocked() {
			r.leaveIf(m.wantsUnreviewed(r.object, home.path(), m.wantedPath(home)))
			rewritten[r.object] = !r.blocked()
		}
	}
	for _, work := range m.merges {
		hasOtherEdit := slices.ContainsFunc(m.editsByPath()[work.path], func(e Edit) bool { return e.Step >= 0 && !m.chosen(e.record) })
		work.leaveIf(hasOtherEdit && m.needsReview(work.path, work.path, noContent))
	}
	for at, t := range m.tasks {
		if to := m.wantedPath(at); t.want != nil && (!t.want.alive() || t.apart) {
			t.leaveIf(m.wantsUnreviewed(t.want, to, to))
		} else if t.want != nil && !t.blocked() {
			m.judgeArrival(t, t.want, t.want.home().path(), to, rewritten)
		}
	}
	m.propagateBlocks()
}

// judgeArrival is for an object that a task moves or links, with all that it holds.
func (p *plan) judgeArrival(t *task, o *object, from, to string, rewritten map[*object]bool) {
	if rewritten[o] {
		t.leaveIf(p.wantsUnreviewed(o, from, to))
	} else {
		t.leaveIf(p.hasUnreviewed(o, from, to))
	}
	for name, entry := range o.entries {
		if own := p.tasks[entry]; entry.holder != nil && (own == nil || own.blocked()) && len(to) < maxDepth {
			p.judgeArrival(t, entry.holder, from+"/"+name, to+"/"+name, rewritten)
		}
	}
}

func (v *verdict) leaveIf(needsReview bool) {
	if needsReview && !v.blocked() {
		*v = verdict{obstacle: Unreviewed}
	}
}
