package undo

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
)

// Outcome says what a step did to a path, all told.
type Outcome string

// What a step does.
const (
	Created Outcome = "created"
	Changed Outcome = "changed"
	Deleted Outcome = "deleted"
	Moved   Outcome = "moved"
)

// Change is a path in which a step's end differs from its start.
type Change struct {
	Outcome Outcome
	Path    string
	From    string // for Moved
	IsDir   bool
	InGit   bool // it is part of a repository's own data

	TakenBackBy policy.Step // the undo that took it back; 0 while it is in force
}

// Step is a step that changed something.
type Step struct {
	Number  policy.Step
	Label   string
	Time    time.Time // of its last change
	Changes []Change
	Targets []policy.Step // for an undo: the steps that it was to take back, the latest first

	stages bool // it did more to git's index than refresh it
}

// IsIncidental reports whether the step did no more than refresh git's index, as `git status` does, and add objects, as the
// harnesses' snapshots do, or is the harness keeping notes in the git directory.
func (s Step) IsIncidental() bool {
	return !slices.ContainsFunc(s.Changes, func(c Change) bool {
		refreshes := mayBeIndex(c.Path) && c.Outcome != Deleted && !s.stages
		return !c.InGit || s.Number != 0 && !refreshes && !c.addsObject()
	})
}

func (c Change) addsObject() bool {
	return c.Outcome == Created && strings.Contains(c.Path, "/objects/")
}

// stepBuilder gathers what one step did.
type stepBuilder struct {
	Step
	dentries map[*dentry]*dentryChange
	altered  map[*object]*altered
}

type dentryChange struct {
	before, after *object
	first, last   string // the dentry's paths at those times
}

type altered struct {
	path          string
	before, after state
	hasResult     bool
}

// Steps lists the steps that changed something, in the order of their last changes.
func (h *History) Steps() ([]Step, error) {
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.storage.log.unlock()
	m, all := newModel(), map[policy.Step]*stepBuilder{}
	var marks []mark
	lone, err := findLoneDeletions(h.storage.log, 0, func(*record) bool { return true })
	if err != nil {
		return nil, err
	}
	builderOf := func(step policy.Step) *stepBuilder {
		if all[step] == nil {
			all[step] = &stepBuilder{Step{Number: step}, map[*dentry]*dentryChange{}, map[*object]*altered{}}
		}
		return all[step]
	}
	err = h.storage.log.each(0, func(r *record) {
		switch {
		case r.isMark():
			marks = append(marks, r.mark())
			return
		case r.has(flagHistory), r.kind == kindOutsideWrite, r.kind == kindUnwatched, r.kind == kindAlive, r.kind == kindMember:
			return
		case lone.has(r):
			d := builderOf(r.step)
			d.Time, d.Changes = r.stamp.time(), append(d.Changes, Change{Outcome: Deleted, Path: r.path, InGit: InGit(r.path, h.places.GitDirs)})
			return
		}
		e := m.apply(r)
		if r.kind == kindAdopt { // it has no step, and it stands in for the result of any step that wrote the file
			for _, d := range all {
				if a := d.altered[e.subject]; a != nil {
					a.hasResult = false
				}
			}
			return
		}
		// What ack-run itself puts back at the end, such as a stashed .env, is no step for `undo` to pick.
		if r.step != 0 || r.pid != 0 || !r.kind.isChange() {
			builderOf(r.step).take(r, e)
		}
	})
	var steps []Step
	for _, d := range all {
		if d.finish(h.places.GitDirs); len(d.Changes) > 0 {
			steps = append(steps, d.Step)
		}
	}
	slices.SortFunc(steps, func(a, b Step) int { return a.Time.Compare(b.Time) })
	applyMarks(steps, marks)
	return steps, cmp.Or(err, h.findStagingSteps(steps))
}

func (d *stepBuilder) take(r *record, e effect) {
	if r.kind.isChange() {
		d.Time = r.stamp.time()
	}
	for _, t := range e.rebinds {
		if d.dentries[t.dentry] == nil {
			d.dentries[t.dentry] = &dentryChange{before: t.before, first: t.dentry.path()}
		}
		d.dentries[t.dentry].after, d.dentries[t.dentry].last = t.after, t.dentry.path()
	}
	a := d.altered[e.subject]
	switch {
	case r.kind == kindLabel:
		d.Label = r.path
	case e.subject == nil:
	case a == nil && (r.kind == kindWrite || r.kind == kindAlter || r.kind == kindRemove):
		d.altered[e.subject] = &altered{path: r.path, before: r.at}
	case a != nil:
		a.after, a.hasResult = r.at, r.kind == kindResult
	}
}

func (d *stepBuilder) finish(gitDirs []string) {
	add := func(outcome Outcome, file, from string, o *object) {
		d.Changes = append(d.Changes, Change{Outcome: outcome, Path: file, From: from, IsDir: o.isDir(), InGit: InGit(file, gitDirs)})
	}
	left, arrived := map[*object]string{}, map[*object]bool{}
	for _, t := range d.dentries {
		if t.before != t.after {
			left[t.before], arrived[t.after] = t.first, true
		}
	}
	for _, t := range d.dentries {
		switch from, moved := left[t.after]; {
		case t.before == t.after, t.after == nil && arrived[t.before]:
		case t.after == nil:
			add(Deleted, t.first, "", t.before)
		case moved:
			add(Moved, t.last, from, t.after)
		case t.before == nil:
			add(Created, t.last, "", t.after)
		default:
			add(Changed, t.last, "", t.after)
		}
	}
	listed := map[string]bool{}
	for _, t := range d.dentries {
		listed[t.first] = listed[t.first] || t.before != t.after || t.before == nil
	}
	for o, a := range d.altered {
		if !listed[a.path] && !arrived[o] && (!a.hasResult || !a.before.same(a.after)) {
			add(Changed, a.path, "", o)
		}
	}
	slices.SortFunc(d.Changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
}
