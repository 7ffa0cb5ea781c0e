// Package changes turns a run's undo journal into what a person reviews: the net changes of some steps
// as file diffs, with build output folded and git's own data put into words. It only reads.
//
// Names and content come from the sandbox, and secrets in them are not masked. Pass them through
// policy.Printable, or use a Printer that escapes, before they reach a terminal.
package changes

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/undo"
)

// Run is a run's changes up to the moment that it was opened. A live run does not wait for it.
type Run struct {
	// Steps are those that changed something, in the order of their last changes. Undos have negative numbers.
	Steps []undo.Step

	history *undo.History
	places  policy.Places
	edits   []undo.Edit
	byStep  map[policy.Step][]int // indexes into edits
	tracked map[string]bool       // nil until it is needed
}

// Open reads the journal in a run's folder. A run that changed nothing has no Steps.
func Open(runDir string, places policy.Places) (*Run, error) {
	history, err := undo.Open(runDir, places)
	if errors.Is(err, undo.ErrNoChanges) {
		return &Run{}, nil
	} else if err != nil {
		return nil, err
	}
	run, err := Read(history, places)
	if err != nil {
		history.Close()
	}
	return run, err
}

// Read is Open for a journal that is open already.
func Read(history *undo.History, places policy.Places) (*Run, error) {
	r := &Run{history: history, places: places, byStep: map[policy.Step][]int{}}
	var err error
	if r.Steps, err = history.Steps(); err != nil {
		return nil, err
	}
	if r.edits, err = history.Timeline(); err != nil {
		return nil, err
	}
	for i, edit := range r.edits {
		r.byStep[edit.Step] = append(r.byStep[edit.Step], i)
	}
	return r, nil
}

// Close releases the journal. A Diff can no longer be printed with binary content after that.
func (r *Run) Close() { r.history.Close() }

// Query says which changes to show.
type Query struct {
	Steps []policy.Step // none means the whole run, less what has been taken back
	Paths []string      // absolute; none means everything. Naming build output unfolds it
	Held  []string      // absolute; files whose changes were taken out again, and wait for the user to accept them

	// Shown, unless it is 0, is how many Files will be shown. The later ones have no Hunks.
	Shown int
	// CountsLines asks for the lines added and removed of the later ones too, for which all must be read.
	CountsLines bool
}

// detail is how much is worked out about a file's content.
type detail int

const (
	whetherChanged detail = iota
	lineCounts
	allHunks
)

func (q Query) detailOf(index int) detail {
	switch {
	case q.Shown == 0 || index < q.Shown:
		return allHunks
	case q.CountsLines:
		return lineCounts
	}
	return whetherChanged
}

// Diff is the net effect of some steps.
type Diff struct {
	Files  []File   // in path order
	Folded []Folded // in order of name
	Git    []string // such as `commit 1a2b3c4 "Fix the parser"`
	Held   []string // the names of those of Query.Held that the steps changed. They are not among the Files
}

// IsEmpty reports whether there is nothing to show.
func (d Diff) IsEmpty() bool { return len(d.Files)+len(d.Folded)+len(d.Git)+len(d.Held) == 0 }

// Lines adds up the lines of the Files.
func (d Diff) Lines() (added, removed int) {
	for _, file := range d.Files {
		added, removed = added+file.Added, removed+file.Removed
	}
	return added, removed
}

// Folded counts the files in one folder of build output or packages.
type Folded struct {
	Name                      string // such as "node_modules/" or "*.o"
	Created, Changed, Deleted int
}

// Diff compares how the chosen steps found each file with how they left it.
func (r *Run) Diff(query Query) (d Diff) {
	named, folded := undo.NewPathSet(query.Paths), map[string]*Folded{}
	var (
		inGit []*netChange
		files []*File
	)
	texts := newComparer()
	for _, change := range netChanges(r.chosen(query.Steps)) {
		touched := named.TouchedBy(undo.Change{Path: change.path, From: change.from})
		if len(query.Paths) > 0 && len(touched) == 0 {
			continue
		}
		isHeld, isRemoved := slices.Contains(query.Held, change.path), change.after != nil && change.after.IsRemoved()
		if isHeld {
			d.Held = append(d.Held, r.name(change.path))
		}
		if isRemoved && change.before == nil {
			continue
		} else if isRemoved || isHeld && change.from != "" { // its old name stays empty
			change, isHeld = &netChange{path: cmp.Or(change.from, change.path), before: change.before}, false
		}
		if undo.InGit(change.path+"/", r.places.GitDirs) {
			inGit = append(inGit, change)
		} else if isHeld {
			continue
		} else if group := r.foldedInto(change, touched); group != "" {
			folded[group] = cmp.Or(folded[group], &Folded{Name: group})
			folded[group].count(change)
		} else if file := r.newFile(change); texts.compare(file, change.gaps, query.detailOf(len(files))) {
			files = append(files, file)
		}
	}
	texts.running.Wait()
	for _, file := range files {
		d.Files = append(d.Files, *file)
	}
	for _, name := range slices.Sorted(maps.Keys(folded)) {
		d.Folded = append(d.Folded, *folded[name])
	}
	if d.Git = r.describeGit(inGit); len(query.Paths) == 0 {
		d.Git = append(d.Git, describeDeletedObjects(r.chosen(query.Steps))...)
	}
	return d
}

func (r *Run) chosen(steps []policy.Step) []undo.Edit {
	if len(steps) == 0 {
		return r.edits
	}
	var indexes []int
	for _, step := range steps {
		indexes = append(indexes, r.byStep[step]...)
	}
	slices.Sort(indexes)
	var edits []undo.Edit
	for _, i := range slices.Compact(indexes) {
		edits = append(edits, r.edits[i])
	}
	return edits
}

// name is relative for a path in the workspace, and absolute for any other.
func (r *Run) name(file string) string {
	if rest, inside := policy.Below(file, r.places.Workspace); inside {
		return rest
	}
	return file
}

// foldedInto returns "" for a file that is to be shown: one that was named, that came from the
// sources, or that git tracks, as it may in a folder called build.
func (r *Run) foldedInto(change *netChange, named []string) string {
	group := r.outputGroup(change.path)
	isNamed := slices.ContainsFunc(named, func(name string) bool { return name == change.path || r.outputGroup(name+"/") != "" })
	if group == "" || isNamed || change.from != "" && r.outputGroup(change.from) == "" || r.isTracked(r.name(change.path)) {
		return ""
	} else if strings.HasSuffix(group, "__pycache__/") { // there is one in every package
		return "*.pyc"
	}
	return group
}

func (r *Run) outputGroup(file string) string {
	if rest, inside := strings.CutPrefix(file, r.places.Workspace+"/"); inside {
		return undo.OutputGroup(rest)
	} else if path.IsAbs(file) && !policy.Within(r.places.Workspace, path.Clean(undo.OutputGroup(file))) {
		return undo.OutputGroup(file)
	}
	return ""
}

func (f *Folded) count(change *netChange) {
	switch {
	case change.before == nil:
		f.Created++
	case change.after == nil:
		f.Deleted++
	default:
		f.Changed++
	}
}
