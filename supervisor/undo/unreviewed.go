package undo

import "slices"

// Package held keeps a run's version of a file such as .envrc from the host until the user accepts it. The journal
// has those versions too, and taking back only a later step would bring one back. So undo leaves such work out.

// NeedsReview reports whether what a run wrote must be accepted before it gets from one path to another, or
// into a file if both are the same.
type NeedsReview func(from, to string) bool

// noteAuthor follows whether an object has content that the run wrote and nobody has reviewed.
func (b *baselines) noteAuthor(o *object, r *record) {
	writes := r.kind == kindMake || r.kind == kindWrite
	switch {
	case o == nil || o.isDir() || b.needsReview == nil:
	case writes && r.step >= 0:
		b.unreviewed[o] = true
	case r.kind == kindAdopt, writes && b.unreviewed[o] && b.needsReview(r.path, r.path): // that undo has passed this check
		delete(b.unreviewed, o)
	}
}

// wantsUnreviewed reports whether that holds for the version that an object is to get back.
func (p *plan) wantsUnreviewed(o *object) bool {
	if base := p.objects[o]; base != nil && base.want.exists() {
		return base.wantIsUnreviewed
	}
	return p.unreviewed[o]
}

// leaveUnreviewed blocks the work that would give a reviewed path such content.
func (m *merger) leaveUnreviewed() {
	if m.needsReview == nil || m.end.closed && m.since > m.alive { // all that comes back was on the host after the run
		return
	}
	rewritten := map[*object]bool{}
	for _, r := range m.repairs {
		if home := r.object.home(); r.content && !r.blocked() {
			m.blockUnreviewed(&r.verdict, m.wantsUnreviewed(r.object), home.path(), m.wantedPath(home))
			rewritten[r.object] = !r.blocked()
		}
	}
	for _, work := range m.merges {
		hasOtherEdit := slices.ContainsFunc(m.editsByPath()[work.path], func(e Edit) bool { return e.Step >= 0 && !m.chosen(e.record) })
		m.blockUnreviewed(&work.verdict, hasOtherEdit, work.path, work.path)
	}
	for at, t := range m.tasks {
		if to := m.wantedPath(at); t.want != nil && (!t.want.alive() || t.apart) {
			m.blockUnreviewed(&t.verdict, m.wantsUnreviewed(t.want), to, to)
		} else if t.want != nil && !t.blocked() {
			m.judgeArrival(t, t.want, t.want.home().path(), to, rewritten)
		}
	}
	m.propagateBlocks()
}

// judgeArrival is for an object that a task moves or links, with all that it holds.
func (p *plan) judgeArrival(t *task, o *object, from, to string, rewritten map[*object]bool) {
	p.blockUnreviewed(&t.verdict, rewritten[o] && p.wantsUnreviewed(o) || !rewritten[o] && p.unreviewed[o], from, to)
	for name, entry := range o.entries {
		if own := p.tasks[entry]; entry.holder != nil && (own == nil || own.blocked()) && len(to) < maxDepth {
			p.judgeArrival(t, entry.holder, from+"/"+name, to+"/"+name, rewritten)
		}
	}
}

func (p *plan) blockUnreviewed(v *verdict, isUnreviewed bool, from, to string) {
	if isUnreviewed && !v.blocked() && p.needsReview(from, to) {
		*v = verdict{obstacle: Unreviewed}
	}
}
