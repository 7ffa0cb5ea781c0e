package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"ack-run/policy"
	"ack-run/supervisor/held"
	"ack-run/supervisor/record"
	"ack-run/supervisor/undo"
)

// runJournal is a run's open journal, with the paths that the command line names. diff, undo, redo and review share it.
type runJournal struct {
	run     record.Run
	places  policy.Places
	history *undo.History // nil if the run changed no file
	steps   []undo.Step
	paths   []string
}

// openJournal reads "[RUN] [PATH...]".
func (c *call) openJournal(words []string) (*runJournal, error) {
	places, err := c.places()
	if err != nil {
		return nil, err
	}
	run, words, err := findRunIn(places, words)
	if err != nil {
		return nil, err
	}
	header, err := run.Header()
	if err != nil {
		header = record.Header{Places: places}
		say("the log of run %s cannot be read (%s); %s does not need it", run.ID, policy.Printable(err.Error()), c.command.name)
	}
	state := places.State
	places = header.Places
	j := &runJournal{run: run, places: places}
	if j.paths, err = realPaths(words, places.Workspace); err != nil {
		return nil, err
	}
	if j.history, err = undo.Open(run.Dir, places); errors.Is(err, undo.ErrNoChanges) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	j.history.NeedsReview = held.NeedsReview(header, c.caller.Env)
	j.history.WatchRuns = func() func() bool { return record.WatchRuns(state) }
	if !run.Live() {
		j.history.AwaitEnd()
	}
	if j.steps, err = j.history.Steps(); err != nil {
		j.close()
		return nil, err
	}
	j.respell()
	return j, nil
}

func (j *runJournal) close() { j.history.Close() }

func (j *runJournal) sayUnchanged() {
	say("run %s changed no file; `ack-run ps --all` lists the other runs", j.run.ID)
}

// heldPaths lists the files whose changes were taken out again when the run ended.
func (j *runJournal) heldPaths() (paths []string) {
	if j.run.Live() {
		return nil
	}
	items, _ := held.List(j.run) // `ack-run accept` reports one that is damaged
	for _, item := range items {
		paths = append(paths, item.Path)
	}
	return paths
}

func (j *runJournal) withListHint(err error) error {
	return withHint(err, fmt.Sprintf("`ack-run undo %s --list` shows what each step changed", j.run.ID))
}

// checkPaths fails for a named path that no step has changed.
func (j *runJournal) checkPaths() error {
	changed := j.lastSteps(func(undo.Step, undo.Change) bool { return true })
	for _, path := range j.paths {
		if _, found := changed[path]; found {
			continue
		}
		err := fmt.Errorf("run %s did not change %q", j.run.ID, path)
		if step, ok := parseStep(filepath.Base(path)); ok && slices.Contains(numbersOf(j.steps), step) {
			return withHint(err, "for the step, write --step "+undo.StepName(step))
		}
		return j.withListHint(err)
	}
	return nil
}

// lastSteps finds, for each named path, the last step with a change to it that passes a test.
func (j *runJournal) lastSteps(passes func(undo.Step, undo.Change) bool) map[string]policy.Step {
	named, last := undo.NewPathSet(j.paths), map[string]policy.Step{}
	for _, step := range j.steps {
		for _, change := range step.Changes {
			if len(j.paths) > 0 && passes(step, change) {
				for _, path := range named.TouchedBy(change) {
					last[path] = step.Number
				}
			}
		}
	}
	return last
}

// respell finds the paths that the run changed under another Unicode form of the same letters, or before it renamed their folder.
func (j *runJournal) respell() {
	if len(j.paths) == 0 {
		return
	}
	spellings := map[string]string{}
	for _, step := range j.steps {
		for _, change := range step.Changes {
			for path := change.Path; path != "/" && spellings[norm.NFC.String(path)] != path; path = filepath.Dir(path) {
				spellings[norm.NFC.String(path)] = path
			}
		}
	}
	changed := j.lastSteps(func(undo.Step, undo.Change) bool { return true })
	for i, path := range j.paths {
		if _, exact := changed[path]; !exact {
			if _, err := os.Lstat(path); err == nil {
				j.paths[i] = beforeFolderMove(j.steps, path)
			}
			j.paths[i] = cmp.Or(spellings[norm.NFC.String(path)], j.paths[i])
		}
	}
}

// beforeFolderMove returns the path that a file had before the last of the steps to rename a folder above it. It returns the
// path itself if there is none, or if the old one may mean another file by now.
func beforeFolderMove(steps []undo.Step, path string) string {
	for i, step := range slices.Backward(steps) {
		for _, move := range step.Changes {
			if move.From == "" || !move.IsDir || !policy.Within(path, move.Path) {
				continue
			}
			_, missing := os.Lstat(move.From)
			isReused := missing == nil && move.TakenBackBy == 0 || slices.ContainsFunc(steps[i+1:], func(later undo.Step) bool {
				return slices.ContainsFunc(later.Changes, func(c undo.Change) bool { return c.Outcome != undo.Changed && policy.Within(c.Path, move.From) })
			})
			if isReused {
				return path
			}
			return move.From + path[len(move.Path):]
		}
	}
	return path
}

// hasStep also knows the steps that changed no file, unless the log cannot be read.
func (j *runJournal) hasStep(number policy.Step) bool {
	if slices.ContainsFunc(j.steps, func(s undo.Step) bool { return s.Number >= number }) {
		return true
	}
	log, err := j.run.Open()
	if err != nil {
		return false
	}
	defer log.Close()
	last := policy.Step(0)
	_ = log.Each(func(e record.Entry) error { // the steps before any damage still count
		last = max(last, e.Step)
		return nil
	})
	return number <= last
}

// stepRange is one step, or the steps between two. Undos have negative numbers.
type stepRange struct{ first, last policy.Step }

// stepRanges is the value of --step, which may be repeated.
type stepRanges []stepRange

func (r *stepRanges) add(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstOK := parseStep(from)
		last, lastOK := parseStep(to)
		if !firstOK || !lastOK || (first < 0) != (last < 0) {
			return errors.New("write steps as `ack-run undo --list` names them, such as 3, 2-5 or u1")
		}
		*r = append(*r, stepRange{first, last})
	}
	return nil
}

func parseStep(text string) (policy.Step, bool) {
	digits, isUndo := strings.CutPrefix(text, "u")
	number, err := strconv.ParseUint(digits, 10, 31)
	if isUndo {
		return -policy.Step(number), err == nil && number > 0
	}
	return policy.Step(number), err == nil
}

func (r stepRange) has(step undo.Step) bool {
	return step.Number >= min(r.first, r.last) && step.Number <= max(r.first, r.last)
}

func (r stepRange) String() string {
	if r.first == r.last {
		return undo.StepName(r.first)
	}
	return undo.StepName(r.first) + "-" + undo.StepName(r.last)
}

// stepsIn fails for a range in which no step changed anything.
func (j *runJournal) stepsIn(ranges stepRanges) ([]undo.Step, error) {
	for _, r := range ranges {
		if !slices.ContainsFunc(j.steps, r.has) {
			return nil, j.withListHint(fmt.Errorf("run %s has no step %s that changed a file", j.run.ID, r))
		}
	}
	return slices.DeleteFunc(slices.Clone(j.steps), func(step undo.Step) bool {
		return !slices.ContainsFunc(ranges, func(r stepRange) bool { return r.has(step) })
	}), nil
}

func numbersOf(steps []undo.Step) (numbers []policy.Step) {
	for _, step := range steps {
		numbers = append(numbers, step.Number)
	}
	return numbers
}

// realPaths resolves symlinks only on the way to the workspace: those in it may be the agent's, and
// may stand where the folder to restore stood.
func realPaths(words []string, workspace string) ([]string, error) {
	paths := make([]string, len(words))
	for i, word := range words {
		typed, err := absolutePath(word)
		if err != nil {
			return nil, err
		}
		paths[i] = "/"
		names := strings.Split(typed[1:], "/")
		for at, name := range names {
			inside := policy.Within(paths[i], workspace)
			paths[i] = filepath.Join(paths[i], name)
			if resolved, err := filepath.EvalSymlinks(paths[i]); err == nil && !inside && (at < len(names)-1 || resolved == workspace) {
				paths[i] = resolved
			}
		}
	}
	return paths, nil
}
