package undo

import (
	"cmp"
	"slices"

	"ack-run/policy"
)

// baselines says, for each name and each object that the chosen records changed, what they found
// there and what they left.
type baselines struct {
	*model
	dentries  map[*dentry]*dentryBaseline
	objects   map[*object]*objectBaseline
	databases map[*dentry]*databaseBaseline // by the name of the main file
	since     stamp                         // of the first chosen record
	alive     stamp                         // when the run was last known to live

	pids       map[int]bool // of the run's processes that made a change
	truncating *object      // what the run's last record was about to truncate, if anything

	needsReview    NeedsReview
	unreviewed     map[*object]bool // see noteAuthor; it has every object that the run has written
	reviewedCopies map[string]bool  // by their names in the store
	undonePaths    []string         // those that the chosen records of an undo name

	lastUndo    policy.Step
	chosenSteps map[policy.Step]bool

	// The chosen lone deletions are in none of the above.
	from         int64
	isChosenLone func(*record) bool
	loneCount    int
}

// interference says who else has changed something that the chosen records changed.
type interference struct {
	between bool // someone did so between two of them, or while one had the file open
	both    bool // the latter
	byStep  bool // the last to do so was a step, and not someone outside
	step    policy.Step
}

type dentryBaseline struct {
	want *object // nil for nothing
	left *object // what the last chosen record left there
	interference
}

type objectBaseline struct {
	created bool // a chosen record made it, so it has no earlier state
	absent  bool // a chosen record made it or brought it back, so it was not there before
	altered bool // a chosen record changed its content, mode, time or attributes

	want         state
	sources      []saved // each has the wanted content
	rewritten    bool    // the object itself may no longer have it
	attrsAltered bool    // the object may no longer have the wanted attributes
	attrSources  []saved // linked files that had those, which no record of theirs tells

	wantIsUnreviewed bool // see noteAuthor

	left      state      // as the chosen records left it
	leftAttrs attributes // if they were recorded
	hasResult bool       // left is known
	removed   bool       // by ack-run, as a held file is that is new
	open      bool       // a chosen change may still be going on, through a descriptor
	unwatched bool       // and so may one from outside, with no record
	byUndo    bool       // the last record to change it was an undo's
	interference
}

type databaseBaseline struct {
	saved  stamp    // the last chosen record that saved it
	digest checksum // of what that record's step left; 0 if there is none
}

func newBaselines() *baselines {
	return &baselines{
		model: newModel(), dentries: map[*dentry]*dentryBaseline{}, objects: map[*object]*objectBaseline{},
		databases: map[*dentry]*databaseBaseline{}, chosenSteps: map[policy.Step]bool{}, pids: map[int]bool{},
	}
}

// collect replays the journal from an offset on. It only counts the lone deletions.
func collect(log *logFile, from int64, chosen func(*record) bool, lone *loneDeletions, needsReview NeedsReview) (*baselines, error) {
	b := newBaselines()
	b.needsReview, b.unreviewed, b.reviewedCopies = needsReview, map[*object]bool{}, map[string]bool{}
	b.from, b.isChosenLone = from, func(r *record) bool { return lone.has(r) && chosen(r) }
	return b, log.each(from, func(r *record) {
		isChosen := (r.kind.isChange() || r.kind == kindMember) && chosen(r)
		if !lone.has(r) {
			b.take(r, isChosen)
		} else if b.noteProgress(r, nil, isChosen); isChosen {
			b.loneCount++
		}
	})
}

// noteProgress keeps what every record tells of the run.
func (b *baselines) noteProgress(r *record, subject *object, chosen bool) {
	b.lastUndo, b.pids[r.pid] = min(b.lastUndo, r.step), r.pid != 0
	if r.showsLife() {
		if b.alive, b.truncating = r.stamp, nil; r.has(flagTruncates) {
			b.truncating = subject
		}
	}
	if chosen {
		b.since, b.chosenSteps[r.step] = cmp.Or(b.since, r.stamp), true
	}
}

func (b *baselines) take(r *record, chosen bool) {
	e := b.apply(r)
	b.noteProgress(r, e.subject, chosen)
	switch r.kind {
	case kindOutsideWrite:
		// A live run reports the writes of `ack-run undo` too.
		if base := b.objects[e.subject]; base != nil && base.altered && !base.byUndo {
			base.between, base.both, base.byStep = true, base.open, false
		}
	case kindUnwatched:
		if base := b.objects[e.subject]; base != nil {
			base.unwatched = true
		}
	case kindDigest:
		if db := b.databases[b.findDentry(r.path)]; db != nil && db.saved == r.refers {
			db.digest = r.sum
		}
	case kindMember:
		b.noteMember(e.subject, r, chosen)
	default:
		for _, change := range e.rebinds {
			b.noteRebind(change, r, chosen)
		}
		if base := b.objects[e.subject]; base != nil && r.kind == kindAlter {
			base.allowForFreshening(r.path, r.at)
		}
		b.noteObject(e.subject, r, r.at, chosen, r.kind == kindWrite || r.kind == kindRemove)
		b.noteObject(e.other, r, r.over, chosen, r.kind == kindMove)
		b.noteAuthor(e.subject, r)
		if chosen && r.step < 0 {
			b.undonePaths = append(b.undonePaths, r.path, r.newPath)
		}
	}
}

func (b *baselines) noteRebind(change rebind, r *record, chosen bool) {
	base := b.dentries[change.dentry]
	switch {
	case chosen && base == nil:
		b.dentries[change.dentry] = &dentryBaseline{want: change.before, left: change.after}
	case chosen:
		base.between = base.between || base.left != change.before && change.before != nil
		base.left = change.after
	case base != nil:
		base.byStep, base.step = true, r.step
	}
}

// noteMember makes a member of a database part of the choice, whether or not the step went on to change it.
func (b *baselines) noteMember(o *object, r *record, chosen bool) {
	at := b.dentryAt(r.path)
	if _, suffix := splitMember(r.path); chosen && suffix == mainSuffix {
		b.databases[at] = &databaseBaseline{saved: r.stamp}
	} else if chosen {
		b.noteRebind(rebind{at, o, o}, r, true)
	}
	if base := b.objects[o]; base != nil && !r.at.sameData(base.want) {
		base.rewritten = true
	}
	if r.has(flagInUse) { // the run has it open already
		opened := *r
		opened.kind = kindWrite
		r = &opened
	}
	if b.noteObject(o, r, r.at, chosen, true); chosen && o != nil {
		base := b.objects[o]
		// If the run could not copy it with the others, no later copy is known to fit them.
		base.altered, base.rewritten = true, base.rewritten || r.step >= 0 && len(base.sources) == 0
	}
}

// noteObject takes in a record that found an object in a state, and that destroys its content or not.
func (b *baselines) noteObject(o *object, r *record, found state, chosen, destroys bool) {
	base := b.objects[o]
	switch {
	case o == nil, base == nil && !chosen:
		return
	case base == nil:
		base = &objectBaseline{created: r.kind == kindMake && r.recreates == 0, absent: r.kind == kindMake}
		b.objects[o] = base
	}
	changes := r.kind == kindWrite || r.kind == kindAlter || r.kind == kindMake
	if r.kind == kindAdopt {
		base.left, base.hasResult, base.open, base.rewritten = found, true, false, base.want.exists()
		base.removed = !found.exists()
		return
	} else if r.kind != kindMake {
		base.observe(found, chosen)
	}
	if r.kind == kindResult && base.open && found.attrs != "" {
		base.leftAttrs = found.attrs
	}
	// A rename or a link says nothing of whether the writer is done, and one name of two may go before it is.
	if loses := destroys && !r.keepsName(); base.open && (r.kind == kindResult || loses || changes) {
		base.hasResult, base.open = true, loses && found.isShared()
	}
	if chosen && !base.created {
		base.noteWanted(r, found, destroys || changes, b.unreviewed[o])
	}
	if base.want.exists() && !base.rewritten {
		if destroys {
			base.sources = append(base.sources, r.savedFiles()...)
		}
		base.rewritten = r.kind == kindWrite || r.kind == kindMake && !r.at.sameData(base.want)
	}
	// An undo may have moved the wanted content out of the store, into a file with another time.
	if r.kind == kindMake && slices.ContainsFunc(base.sources, func(file saved) bool { return file.stamp == r.refers }) {
		base.rewritten = false
	}
	if changes {
		base.noteChange(r.step, chosen)
	}
}

func (base *objectBaseline) noteChange(step policy.Step, chosen bool) {
	if base.byUndo = step < 0; chosen {
		base.unwatched = base.unwatched && !base.hasResult
		base.altered, base.hasResult, base.open = true, false, true
	} else {
		base.byStep, base.step = true, step
	}
}

// noteWanted keeps the state before the first chosen change, and the attributes before the first that could alter them.
func (base *objectBaseline) noteWanted(r *record, found state, changes, isUnreviewed bool) {
	if !base.want.exists() && r.kind != kindMake && changes {
		base.want, base.wantIsUnreviewed = found, isUnreviewed
	}
	if base.want.attrs == "" && changes && r.has(flagLinked) {
		base.attrSources = append(base.attrSources, saved{stamp: r.stamp, how: flagLinked})
	}
	if r.kind == kindAlter && found.attrs != "" && (!base.attrsAltered || base.want.attrs == "") {
		base.want.attrs = found.attrs
	}
	if r.kind == kindAlter && found.attrs != "" || r.kind == kindMake && base.want.exists() {
		base.attrsAltered, base.leftAttrs = true, ""
	}
}

// observe notes the state that a record found.
func (base *objectBaseline) observe(found state, chosen bool) {
	switch {
	case base.open:
		base.left = found
	case !base.hasResult:
		base.left, base.hasResult = found, true
	case chosen:
		base.between = base.between || !base.left.same(found) && (base.altered || base.want.exists())
		base.left = found
	}
}
