package undo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"ack-run/policy"
)

// ErrNoChanges means that a run has no journal, because it changed no file.
var ErrNoChanges = errors.New("the run changed no file")

// ErrStale means that the files are no longer as a preview found them.
var ErrStale = errors.New("the files have changed since the preview")

// History is the journal of a run that is live, over, or was killed. While one of its methods runs,
// a live run's changes wait.
type History struct {
	// Progress, if set, is called as Undo works.
	Progress func(done, total int)
	// NeedsReview, if set, keeps a held change from coming back.
	NeedsReview NeedsReview
	// WatchRuns, if set, is called as Undo begins. While no run is live, other programs must wait to open a file that
	// Undo is filling. A run's read guard cannot wait, and would refuse the open.
	WatchRuns func() (noneIsLive func() bool)

	storage *storage
	places  policy.Places
	checked bool // the journal has been read once
}

// Open opens the journal in a run's folder.
func Open(runDir string, places policy.Places) (*History, error) {
	b, err := openStorage(runDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, whyNoJournal(filepath.Join(runDir, folderName))
	} else if err != nil {
		return nil, err
	}
	return &History{storage: b, places: places}, nil
}

// Close releases the journal. It does nothing on a nil History.
func (h *History) Close() {
	if h != nil {
		_ = h.storage.close() // every write was checked
	}
}

// lock takes the journal. The first time, it checks even one that has no records.
func (h *History) lock() error {
	grown, err := h.storage.lock()
	if err == nil && !grown && !h.checked {
		if err = h.storage.catchUp(); err != nil {
			h.storage.log.unlock()
		}
	}
	h.checked = true
	return err
}

// StepName is how people name a step. Each undo is a step too, numbered -1, -2... and named u1, u2...
func StepName(step policy.Step) string {
	if step < 0 {
		return "u" + strconv.Itoa(int(-step))
	}
	return strconv.Itoa(int(step))
}

// Verb says what happens to a path.
type Verb string

// What undo does.
const (
	Restore Verb = "restore" // it is gone, and comes back
	Revert  Verb = "revert"  // it gets its earlier content or mode
	Remove  Verb = "remove"
	Move    Verb = "move"  // it comes back from another name
	Merge   Verb = "merge" // it loses the chosen edits, and keeps later ones
)

// Obstacle says why a path is left as it is.
type Obstacle int

// The obstacles. Choice.Force overcomes the first four.
const (
	NoObstacle Obstacle = iota
	ChangedOutside
	ChangedLater // by Action.By
	Conflicts    // with later edits to the same text, so that nothing at all is taken back
	InUse        // a process has it open for writing
	Damaged      // its saved copy fails its checksum, or was written to
	NotKept      // the journal's limits, or an exemption, left no saved copy
	Unreviewed   // it would give a held file a version that the run wrote
	Blocked
	Failed
	Inexact // it is back, but not in every respect
	stays   // it is rightly left, such as a new folder with the user's files in it, and is not reported
)

// YieldsToForce reports whether Choice.Force overcomes the obstacle.
func (o Obstacle) YieldsToForce() bool { return o >= ChangedOutside && o <= InUse }

// Action is what undo does, or cannot do, to one path.
type Action struct {
	Verb     Verb
	Path     string
	From     string // for Move
	IsDir    bool
	Obstacle Obstacle
	By       policy.Step
	Note     string
	Others   int    // how many more files, which are not listed, are restored as plainly as this one
	Lines    string // those that could not be merged, laid out for a person but not escaped
}

// Preview lists what Undo would do.
func (h *History) Preview(choice Choice) ([]Action, error) {
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.storage.log.unlock()
	p, err := h.plan(choice)
	if err != nil {
		return nil, err
	}
	return h.preview(p, p.describe()(), func([]Action) bool { return false })
}

// preview adds the lone deletions to the rest of a plan's actions, until it has enough.
func (h *History) preview(p *plan, rest []Action, isEnough func([]Action) bool) ([]Action, error) {
	if len(rest) > 0 && rest[0].Obstacle == Conflicts || isEnough(rest) {
		return rest, nil
	}
	lone := loneActions{listed: rest}
	err := p.eachLoneBatch(h.storage.log, func(batch loneRecords) bool {
		for i := range batch.routine {
			lone.addRoutine(&batch.routine[i])
		}
		lone.add(p.planLone(batch.others).describe()())
		return !isEnough(lone.listed)
	})
	return sortActions(lone.listed), err
}

func hasWork(actions []Action) bool {
	return slices.ContainsFunc(actions, func(a Action) bool { return a.Obstacle == NoObstacle })
}

// Undo takes back a choice as a new step, and lists what it did and what it could not. If a preview
// is given, it does exactly that or nothing.
func (h *History) Undo(choice Choice, label string, preview []Action) ([]Action, policy.Step, error) {
	if err := h.lock(); err != nil {
		return nil, 0, err
	}
	defer h.storage.log.unlock()
	p, err := h.plan(choice)
	if err != nil {
		return nil, 0, err
	}
	actions := p.describe()
	planned, err := h.preview(p, actions(), func(so []Action) bool { return preview == nil && hasWork(so) })
	if err != nil {
		return nil, 0, err
	} else if preview != nil && !slices.EqualFunc(preview, planned, sameAction) {
		return nil, 0, ErrStale
	}
	step := cmp.Or(p.resumed, p.lastUndo-1)
	if !hasWork(planned) {
		if p.resumed != 0 {
			h.recordMarks(step, choice, p.chosenSteps, countLeft(planned))
		}
		return planned, 0, nil
	}
	// Going on would move what has filled the disk into the journal, where the user cannot find it.
	if h.storage.store.free() < smallFile {
		return nil, 0, &policy.HintError{
			Err: errors.New("the disk that holds the journal is full, so nothing was taken back"),
			Fix: "delete something first: undo frees no space, as it keeps what it removes",
		}
	}
	h.recordMarks(step, choice, p.chosenSteps, justBegun)
	h.storage.hasUndo = true
	if err := h.storage.note(record{kind: kindLabel, step: step, path: label}); err != nil {
		return nil, 0, err
	}
	x := restorer{plan: p, storage: h.storage, step: step, flags: func(string) flags { return 0 }, made: func(*record) {}}
	x.progress, x.results = h.Progress, newResultWriter(h.storage.store, maxUndoResultsSize, func(path string) bool {
		rest, _ := policy.Below(path, h.places.Workspace)
		return isWorthKeeping(path, OutputGroup(rest) != "", h.places.GitDirs)
	})
	defer x.results.close()
	if h.WatchRuns != nil {
		x.mayLease = h.WatchRuns()
	}
	x.total = len(p.merges) + len(p.repairs) + len(p.tasks) + p.loneCount
	x.run()
	lone := loneActions{listed: actions()}
	if err := p.eachLoneBatch(h.storage.log, func(batch loneRecords) bool {
		failed := x.moveBack(batch.routine, func(removal *record, _ place) { lone.addRoutine(removal) })
		x.plan = p.planLone(append(batch.others, failed...))
		actions = x.describe()
		x.run()
		lone.add(actions())
		return true
	}); err != nil {
		return nil, 0, err
	}
	done := sortActions(lone.listed)
	h.recordMarks(step, choice, p.chosenSteps, countLeft(done))
	_ = h.storage.log.writeHeader(false) // an older length is still true
	h.storage.takeSync()()
	return done, step, nil
}

// sameAction lets a note's wording differ, as it can hold a pid.
func sameAction(a, b Action) bool {
	if a.Note != "" && b.Note != "" {
		a.Note = b.Note
	}
	return a == b
}

func (h *History) plan(choice Choice) (*plan, error) {
	resumed, asked := h.storage.unfinished.resumedBy(choice), choice.test()
	chosen := func(r *record) bool { return asked(r) || resumed != 0 && r.step == resumed }
	lone, err := findLoneDeletions(h.storage.log, 0, func(r *record) bool { return chosen(r) && h.storage.isFreeForFolder(r.path) })
	if err != nil {
		return nil, err
	}
	g, err := collect(h.storage.log, 0, chosen, lone, h.NeedsReview)
	if err != nil {
		return nil, err
	}
	p := &plan{baselines: g, store: h.storage.store, roots: []string{h.places.Workspace}, force: choice.Force}
	p.end, p.resumed = h.endOfRun(), resumed
	paths := NewPathSet(p.withMembers(choice.Paths))
	p.judgeAll(paths)
	return p, p.planMerges(h, chosen, paths, choice.SkipConflicts)
}

// describe returns a function that lists the plan's work. The paths are those of now, before anything
// has moved. The obstacles are those at the time of the call, so that they include failures.
func (p *plan) describe() func() []Action {
	var (
		actions  []Action
		verdicts []*verdict
	)
	for s, t := range p.tasks {
		action := Action{Verb: Restore, Path: p.wantedPath(s), IsDir: t.want != nil && t.want.isDir()}
		switch {
		case t.want == nil && t.to != nil:
			continue
		case t.want == nil:
			action = Action{Verb: Remove, Path: s.path(), IsDir: t.found.isDir()}
		case t.from != nil:
			action.Verb, action.From = Move, t.from.dentry.path()
		case t.found.exists() && t.to == nil:
			action.Verb = Revert
		}
		actions, verdicts = append(actions, action), append(verdicts, &t.verdict)
	}
	for _, r := range p.repairs {
		at := r.object.home()
		if t := p.tasks[at]; t != nil && t.to != nil && !t.blocked() {
			at = t.to.dentry
		}
		actions, verdicts = append(actions, Action{Verb: Revert, Path: p.wantedPath(at), IsDir: r.object.isDir()}), append(verdicts, &r.verdict)
	}
	for _, m := range p.merges {
		actions, verdicts = append(actions, Action{Verb: Merge, Path: m.path}), append(verdicts, &m.verdict)
	}
	return func() []Action { return withVerdicts(actions, verdicts) }
}

// withVerdicts sorts the actions, and gives each its verdict. If anything Conflicts, only that is listed, which leaves Undo nothing to do.
func withVerdicts(actions []Action, verdicts []*verdict) []Action {
	conflicts := slices.ContainsFunc(verdicts, func(v *verdict) bool { return v.obstacle == Conflicts })
	list := make([]Action, 0, len(actions))
	for i, action := range actions {
		if v := verdicts[i]; v.obstacle != stays && (!conflicts || v.obstacle == Conflicts) {
			action.Obstacle, action.By, action.Note, action.Lines = v.obstacle, v.by.step, v.note, v.conflicts
			if v.inexact && !v.blocked() {
				action.Obstacle = Inexact
			}
			list = append(list, action)
		}
	}
	return sortActions(list)
}

func sortActions(list []Action) []Action {
	slices.SortFunc(list, func(a, b Action) int {
		if a.Path != b.Path {
			return cmp.Compare(a.Path, b.Path)
		}
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
	return list
}
