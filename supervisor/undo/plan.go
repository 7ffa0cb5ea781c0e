package undo

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// task is the work on one name: the object that has it is removed or moved, and the wanted one is put there.
type task struct {
	dentry *dentry
	base   *dentryBaseline
	want   *object
	found  state // on the host
	from   *task // where the wanted object is now, if it moves here
	to     *task // where the holder moves to
	apart  bool  // the wanted object has changed under another name, so it comes back as a copy

	parking *dentry // a temporary name, under which the wanted object waits until its own is free
	verdict
}

// repair is the work on an object that stays: its content, mode, time and attributes.
type repair struct {
	object  *object
	found   state // on the host
	content bool
	attrs   bool
	verdict
}

// verdict says why work is left out, or what to know about it.
type verdict struct {
	obstacle  Obstacle
	by        interference
	note      string
	conflicts string // the lines that kept it from being merged
	forced    bool   // it overwrites a later change
	inexact   bool   // it is done, but for what the note says
}

func (v *verdict) blocked() bool { return v.obstacle != NoObstacle }

func (v *verdict) hasLaterChange() bool {
	return v.obstacle == ChangedOutside || v.obstacle == ChangedLater || v.forced
}

// plan is the work that takes the host from its present state back to the baselines.
type plan struct {
	*baselines
	*host
	store   store
	roots   []string // the folders in which to look for a file's other names
	force   bool     // overwrite later changes
	rescue  bool     // for the floor: overwrite only what the chosen records left
	tasks   map[*dentry]*task
	arrives map[*object]*task // the first task that wants each object
	repairs []*repair
	merges  []*merge
	end     runEnd
	paths   PathSet     // that it is narrowed to
	resumed policy.Step // the killed undo that this plan completes, or 0

	conditions  map[string]condition // of saved files, by name
	writers     writerIndex          // nil until it is needed
	objectFiles map[string]*dentry   // likewise; see chosenObjectFile

	databaseVerdicts  map[*dentry]verdict
	restoredDatabases []*dentry
	replaced          map[*object]bool // members of a database in use, which must not stay the files that its users hold
}

func (p *plan) make(paths PathSet) {
	p.judgeAll(paths)
	p.keepReferencedObjects()
}

func (p *plan) judgeAll(paths PathSet) {
	p.paths, p.host, p.conditions = paths, p.store.host, map[string]condition{}
	p.tasks, p.arrives = map[*dentry]*task{}, map[*object]*task{}
	p.databaseVerdicts, p.replaced = map[*dentry]verdict{}, map[*object]bool{}
	if !p.rescue {
		p.readWantedAttributes()
		p.checkDatabases()
	}
	for s, base := range p.dentries {
		if s.holder != base.want {
			p.tasks[s] = &task{dentry: s, base: base, want: base.want}
		}
	}
	p.index()
	p.narrow(paths)
	p.addParents()
	for _, t := range p.byWantedPath() {
		p.inspect(t)
	}
	p.findSiblings()
	p.index()
	for _, t := range p.byWantedPath() {
		p.judge(t)
	}
	p.planRepairs(paths)
	if !p.rescue {
		p.leaveFilesInUse()
		p.joinDatabases()
	}
	p.propagateBlocks()
}

func (p *plan) index() {
	clear(p.arrives)
	for _, t := range p.tasks {
		if first := p.arrives[t.want]; t.want != nil && (first == nil || t.dentry.order < first.dentry.order) {
			p.arrives[t.want] = t
		}
	}
}

// wantedPath is a dentry's path once the folders above it have moved.
func (p *plan) wantedPath(s *dentry) string {
	return s.pathVia(func(folder *object) *dentry {
		if t := p.arrives[folder]; t != nil && !t.blocked() {
			return t.dentry
		}
		return folder.home()
	})
}

// byWantedPath lists the tasks with each folder before its entries.
func (p *plan) byWantedPath() []*task { return sortedBy(p.tasks, p.wantedPath) }

func sortedBy(tasks map[*dentry]*task, pathOf func(*dentry) string) []*task {
	type placed struct {
		path string
		task *task
	}
	all := make([]placed, 0, len(tasks))
	for s, t := range tasks {
		all = append(all, placed{pathOf(s), t})
	}
	slices.SortFunc(all, func(a, b placed) int {
		if order := strings.Compare(a.path, b.path); order != 0 {
			return order
		}
		return cmp.Compare(a.task.dentry.order, b.task.dentry.order)
	})
	sorted := make([]*task, len(all))
	for i, p := range all {
		sorted[i] = p.task
	}
	return sorted
}

// addParents adds a task for each removed folder that a wanted object lies in.
func (p *plan) addParents() {
	for _, t := range p.byWantedPath() {
		for folder := t.dentry.folder; t.want != nil && !folder.alive() && p.arrives[folder] == nil; {
			at := folder.home()
			if other := p.tasks[at]; other != nil && other.want != nil {
				break
			}
			p.tasks[at] = &task{dentry: at, base: cmp.Or(p.dentries[at], &dentryBaseline{}), want: folder}
			p.arrives[folder], folder = p.tasks[at], at.folder
		}
	}
}

// inspect looks at the host, makes the model agree with it, and sees whether that is what the
// chosen records left.
func (p *plan) inspect(t *task) {
	s := t.dentry
	if s.reachable() {
		var err error
		if t.found, err = p.lookAt(s.path()); err != nil {
			t.verdict = verdict{obstacle: Blocked, note: explain(err)}
			return
		}
	}
	holder := s.holder
	if t.found.isDir() && t.want != nil && t.want.isDir() && !t.want.alive() && (holder == nil || p.rescue) {
		s.put(t.want) // someone has made the folder again
		delete(p.tasks, s)
		return
	}
	if base := p.objects[holder]; base != nil && base.removed && !t.found.exists() {
		p.see(s, t.found)
	} else if holder == nil && t.found.exists() || holder != nil && holder.format != t.found.format() {
		p.see(s, t.found)
		t.obstacle = ChangedOutside
	} else if holder != t.base.left || t.base.between && holder != nil {
		t.conflict(t.base.interference)
	}
	// Nothing should have this name after the undo. If nothing has it now, or the chosen records left it so and
	// someone else has used it since, there is no work.
	if t.want == nil && (s.holder == nil || t.base.left == nil) {
		delete(p.tasks, s)
	}
}

func (v *verdict) conflict(by interference) {
	if v.obstacle, v.by = ChangedOutside, by; by.byStep {
		v.obstacle = ChangedLater
	} else if by.both {
		v.note = "the run and a process outside it both had it open for writing"
	}
}

// judge finds where a task's object comes from, and whether its holder may go.
func (p *plan) judge(t *task) {
	if holder := t.dentry.holder; holder != nil && !t.blocked() && p.arrives[holder] == nil {
		p.checkLeft(holder, t.found, &t.verdict)
	}
	byUser := t.obstacle == ChangedOutside
	p.applyForce(&t.verdict)
	switch o := t.want; {
	case o == nil:
	case t.blocked():
		if t.obstacle != Blocked && !o.alive() && p.matches(o, t.dentry.path(), t.found) {
			delete(p.tasks, t.dentry) // someone has put it back already
		}
	case p.rescue && t.found.exists() && t.dentry.holder != t.base.left:
		if t.obstacle = ChangedLater; byUser && !o.alive() && !o.isDir() && !p.matches(o, t.dentry.path(), t.found) {
			t.obstacle = ChangedOutside // the user's file stays, and the rescue must say that the old one is not back
		}
	case o.isDir() && p.arrives[o] != t:
		t.obstacle = ChangedLater
	case o.alive():
		p.judgeMove(t)
	case !p.canRecreate(o):
		t.obstacle = p.whyNoSource(o)
	case p.objects[o] != nil && p.objects[o].between:
		t.note = "a later version, changed by someone else, stays in the journal"
	case !p.rescue && p.isContinued(o):
		t.note = "with what was written to it after it was deleted"
	}
}

func (p *plan) applyForce(v *verdict) {
	switch {
	case !p.force || !v.obstacle.YieldsToForce():
	case v.obstacle == InUse:
		v.obstacle, v.note = NoObstacle, v.note+"; restart it"
	default:
		v.obstacle, v.note, v.forced = NoObstacle, "overwrites a later change", true
	}
}

// checkLeft sees whether an object on the host is still as the chosen records left it.
func (p *plan) checkLeft(o *object, found state, v *verdict) {
	base := p.objects[o]
	switch {
	case base == nil || o.isDir() && base.created:
	case base.between || base.hasResult && !base.left.same(found):
		v.conflict(base.interference)
	case base.hasResult || p.rescue || !found.isRegular():
	case stamp(found.mtime) > max(p.alive+p.end.slack, p.end.time):
		v.obstacle, v.note = ChangedOutside, "it was written after the run, which had it open, was last known to be alive"
	default:
		p.checkUnfinished(o, found, v)
	}
}

// judgeMove plans a task whose wanted object now has another name: it is moved or linked from there.
func (p *plan) judgeMove(t *task) {
	for _, name := range t.want.names {
		if from := p.tasks[name]; from != nil && from.to == nil {
			t.from, from.to = from, t
			return
		}
	}
	if t.want.shared { // it gets one more name
		var changed verdict
		found, _ := p.lookAt(t.want.home().path())
		p.checkLeft(t.want, found, &changed)
		t.apart = (changed.blocked() || !found.exists()) && !p.rescue && p.canRecreate(t.want)
		return
	}
	from := &task{dentry: t.want.home(), base: &dentryBaseline{}, to: t}
	from.found, _ = p.lookAt(from.dentry.path()) // the rename reports a failure
	t.conflict(t.base.interference)
	if p.applyForce(&t.verdict); !t.blocked() && p.tasks[from.dentry] == nil {
		t.from, p.tasks[from.dentry] = from, from
	}
}

// planRepairs covers the objects that the chosen records altered and that are to stay.
func (p *plan) planRepairs(paths PathSet) {
	for o, base := range p.objects {
		if !base.altered || base.absent || !base.want.exists() || !o.alive() || !p.covers(paths, o) {
			continue
		}
		if r := p.planRepair(o, base); r != nil {
			p.repairs = append(p.repairs, r)
		}
	}
}

// planRepair returns nil if the object is as it is wanted.
func (p *plan) planRepair(o *object, base *objectBaseline) *repair {
	path := o.home().path()
	found, err := p.lookAt(path)
	r := &repair{object: o, found: found}
	if err != nil || found.format() != o.format {
		r.obstacle = ChangedOutside
		return r
	}
	base.allowForFreshening(path, found)
	p.checkLeft(o, found, &r.verdict)
	// The baseline itself knows nothing of writes from outside.
	suspect := base.rewritten || r.blocked() || found.size != base.want.size
	r.content = found.isRegular() && (p.replaced[o] || suspect && !p.hasContent(o, path, found))
	if base.attrsAltered && base.want.attrs != "" && base.leftAttrs != base.want.attrs {
		current := p.attributesAt(path)
		if r.attrs = current != base.want.attrs; r.attrs && base.leftAttrs != "" && current != base.leftAttrs {
			r.conflict(base.interference)
		}
	}
	if !r.content && !r.attrs && found.mode == base.want.mode && (r.blocked() || o.isDir() || found.mtime == base.want.mtime) {
		return nil
	}
	if !p.rescue {
		p.applyForce(&r.verdict)
	}
	if r.content && !r.blocked() && !p.canRecreate(o) {
		r.obstacle = p.whyNoSource(o)
	}
	return r
}

// propagateBlocks blocks the tasks that depend on blocked ones, until nothing changes.
func (p *plan) propagateBlocks() {
	tasks := sortedBy(p.tasks, (*dentry).path)
	slices.Reverse(tasks)
	for again := true; again; {
		again = false
		for _, t := range tasks {
			if !t.blocked() && p.blockIfDependent(t) {
				again = true
			}
		}
	}
}

func (p *plan) blockIfDependent(t *task) bool {
	holder, folder := t.dentry.holder, t.dentry.folder
	switch {
	case t.from != nil && t.from.blocked():
		t.verdict = t.from.verdict
	case t.to != nil && t.to.blocked():
		t.verdict = t.to.verdict
	case holder != nil && t.to == nil && len(holder.names) == 1 && p.arrives[holder] != nil && p.arrives[holder].blocked():
		t.verdict = p.arrives[holder].verdict
	case t.want != nil && !folder.alive() && (p.arrives[folder] == nil || p.arrives[folder].blocked()):
		t.verdict = verdict{obstacle: Blocked, note: "its folder cannot come back"}
	case holder != nil && holder.isDir() && t.to == nil && !p.willBeEmpty(t.dentry):
		t.verdict = verdict{obstacle: Blocked, note: "a folder with other files is in its place"}
		if t.want == nil {
			t.obstacle = stays
		}
	}
	return t.blocked()
}

func (p *plan) willBeEmpty(s *dentry) bool {
	for _, entry := range s.holder.entries {
		if t := p.tasks[entry]; t != nil && t.want != nil && !t.blocked() {
			return false
		}
	}
	names, err := p.listFolder(s.path())
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		t := p.tasks[s.holder.entries[name]]
		return t == nil || t.blocked()
	})
}

func explain(err error) string {
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return "a symlink or a file has taken the place of its folder"
	}
	return err.Error()
}
