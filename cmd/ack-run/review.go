package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"ack-run/policy"
	"ack-run/supervisor/changes"
	"ack-run/supervisor/console/screen"
	"ack-run/supervisor/held"
	"ack-run/supervisor/record"
	"ack-run/supervisor/undo"
)

func runReview(c *call) error {
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) || !isSmartTerminal(os.Stdout) {
		return withHint(errors.New("review needs a terminal"), "`ack-run diff`, `ack-run undo` and `ack-run accept` do the same without one")
	}
	journal, err := c.openJournal(words)
	if err != nil {
		return err
	}
	defer journal.close()
	if len(journal.paths) > 0 {
		return c.usageErrorf("no run is called %q", words[0])
	}
	if err := checkProject(journal.run, journal.places.Workspace); err != nil {
		return err
	}
	r := &review{runJournal: journal, color: c.wantsColor()}
	if !journal.run.Live() {
		if _, err := revertKilled(journal.places); err != nil {
			return err
		}
	}
	if err := r.load(); err != nil {
		return err
	} else if len(r.entries) == 0 {
		journal.sayUnchanged()
		return nil
	}
	err = screen.Run(os.Stdin, os.Stdout, r)
	for _, line := range r.done {
		say("%s", line)
	}
	if journal.history != nil {
		err = errors.Join(err, journal.reportDamage(undoView{os.Stderr, journal.places}))
	}
	return err
}

// review is the state of `ack-run review`. Each decision is carried out at once, as an undo of its own.
type review struct {
	*runJournal
	color   bool
	changes *changes.Run
	entries []*reviewEntry

	entry, file int // the selection; file counts from 1, and 0 is the entry as a whole
	pane        reviewPane
	status      string
	onYes       func()   // what the question in status asks about
	done        []string // for the terminal afterwards
}

// reviewEntry is a step or a held change.
type reviewEntry struct {
	step undo.Step
	held *held.Item
	diff *changes.Diff // nil until it is needed
}

// load reads the run afresh. A live run's held changes are left out, since they cannot be accepted yet.
func (r *review) load() (err error) {
	var entries []*reviewEntry
	if r.history != nil {
		if r.changes, err = changes.Read(r.history, r.places); err != nil {
			return err
		}
		r.steps = r.changes.Steps
	}
	for _, step := range r.steps {
		if step.Number >= 0 && !step.IsIncidental() {
			entries = append(entries, &reviewEntry{step: step})
		}
	}
	if !r.run.Live() {
		var items []*held.Item
		items, err = held.List(r.run)
		for _, item := range items {
			entries = append(entries, &reviewEntry{held: item})
		}
	}
	r.entries = entries
	r.moveTo(r.entry, r.file)
	return err
}

func (r *review) diffOf(entry *reviewEntry) changes.Diff {
	if entry.held != nil {
		return changes.Diff{}
	} else if entry.diff == nil {
		entry.diff = new(r.changes.Diff(changes.Query{Steps: []policy.Step{entry.step.Number}, Held: r.heldPaths()}))
	}
	return *entry.diff
}

func (r *review) moveTo(entry, file int) {
	if r.entry, r.pane = max(0, min(entry, len(r.entries)-1)), (reviewPane{}); len(r.entries) > 0 {
		r.file = min(file, len(r.diffOf(r.entries[r.entry]).Files))
	}
}

// Press implements screen.View.
func (r *review) Press(key screen.Key) bool {
	onYes := r.onYes
	if r.status, r.onYes = "", nil; onYes != nil && key == "y" {
		onYes()
		return len(r.entries) > 0
	}
	entry := r.entries[r.entry]
	switch key {
	case "q", screen.Interrupt:
		return false
	case "j", screen.Down:
		if r.file < len(r.diffOf(entry).Files) {
			r.moveTo(r.entry, r.file+1)
		} else if r.entry < len(r.entries)-1 {
			r.moveTo(r.entry+1, 0)
		}
	case "k", screen.Up:
		if r.file > 0 {
			r.moveTo(r.entry, r.file-1)
		} else {
			r.moveTo(r.entry-1, 0)
		}
	case "n", screen.Right:
		r.moveTo(r.entry+1, 0)
	case "p", screen.Left:
		r.moveTo(r.entry-1, 0)
	case " ", screen.PageDown:
		r.pane.top += r.pane.height
	case "b", screen.PageUp:
		r.pane.top -= r.pane.height
	case "r":
		r.finish("", nil)
	default:
		r.decide(entry, key)
	}
	return len(r.entries) > 0
}

func (r *review) decide(entry *reviewEntry, key screen.Key) {
	switch {
	case entry.held != nil && key == "a":
		r.askAboutHeld(entry.held, "It can run programs outside the sandbox. Accept it?", "accepted", func(run record.Run, item *held.Item) error {
			return held.Accept(run, r.history, item)
		})
	case entry.held != nil && key == "d":
		r.askAboutHeld(entry.held, "Discard it for good?", "discarded", held.Discard)
	case entry.held == nil && key == "d":
		r.drop(entry)
	case entry.held == nil && key == "u":
		r.keep(entry)
	}
}

func (r *review) ask(question string, onYes func()) { r.status, r.onYes = question+" [y/N]", onYes }

func (r *review) askAboutHeld(item *held.Item, question, outcome string, act func(record.Run, *held.Item) error) {
	r.ask(question, func() { r.finish(fmt.Sprintf("%s the change to %q", outcome, item.Path), act(r.run, item)) })
}

// finish reports an outcome, and shows the run as it is now.
func (r *review) finish(outcome string, err error) {
	if r.status = outcome; err == nil && outcome != "" {
		r.done = append(r.done, outcome)
	}
	if err = errors.Join(err, r.load()); err != nil {
		r.status = "error: " + err.Error()
	}
}

// selection returns the selected file's path, if one is selected, and the selection in words.
func (r *review) selection(entry *reviewEntry) (paths []string, what string) {
	what = "step " + undo.StepName(entry.step.Number)
	if r.file == 0 {
		return nil, what
	}
	file := r.diffOf(entry).Files[r.file-1]
	return r.pathsOf(entry.step, file), fmt.Sprintf("%q of %s", file.Path, what)
}

// pathsOf adds the old path of a file in a renamed folder, if the step's changes know it only by that.
func (r *review) pathsOf(step undo.Step, file changes.File) []string {
	paths := []string{r.absolute(file.Path)}
	if len(narrowed(step, paths).Changes) == 0 {
		paths = append(paths, beforeFolderMove([]undo.Step{step}, paths[0]))
	}
	return paths
}

func (r *review) absolute(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.places.Workspace, name)
}

func (r *review) drop(entry *reviewEntry) {
	paths, what := r.selection(entry)
	if isDropped(narrowed(entry.step, paths)) {
		r.status = what + " is dropped already"
		return
	}
	request := requestFor(entry.step)
	request.Paths = paths
	r.takeBack(request, "dropped "+what)
}

func isDropped(step undo.Step) bool { return len(step.Changes) > 0 && step.IsTakenBack() }

// keep takes back the undos that dropped the selection.
func (r *review) keep(entry *reviewEntry) {
	paths, what := r.selection(entry)
	droppedBy := map[policy.Step]bool{}
	for _, change := range narrowed(entry.step, paths).Changes {
		droppedBy[change.TakenBackBy] = true
	}
	undos := slices.DeleteFunc(slices.Clone(r.steps), func(s undo.Step) bool { return s.Number >= 0 || !droppedBy[s.Number] })
	if len(undos) == 0 {
		r.status = what + " is kept already"
		return
	}
	request := requestFor(undos...)
	request.Paths = paths
	if slices.ContainsFunc(undos, func(s undo.Step) bool { return len(s.Targets) > 1 }) {
		r.ask("It was dropped together with other steps. Bring those back too?", func() { r.takeBack(request, "kept "+what+" and the steps dropped with it") })
	} else {
		r.takeBack(request, "kept "+what)
	}
}

// takeBack goes ahead unasked only if nothing is in the way.
func (r *review) takeBack(request undoRequest, outcome string) {
	preview, err := r.history.Preview(request.Choice)
	switch possible := doable(preview); {
	case err != nil:
		r.finish("", err)
	case len(preview) == 0:
		r.status = "there is nothing to do: the files are as they would be"
	case len(obstacles(preview)) == 0:
		r.carryOut(request, preview, outcome)
	case possible == 0:
		r.showObstacles(preview)
		r.status = "nothing was changed"
	default:
		r.showObstacles(preview)
		r.ask("These cannot be taken back. Take back the rest?", func() { r.carryOut(request, preview, "partly "+outcome) })
	}
}

func (r *review) carryOut(request undoRequest, preview []undo.Action, outcome string) {
	progress := newProgress("taking back")
	r.history.Progress = progress.update
	actions, _, err := r.history.Undo(request.Choice, request.label(), preview)
	if err == nil && doable(actions) < doable(preview) {
		r.finish("failed in part: "+outcome, nil)
		r.showObstacles(actions)
		return
	}
	r.finish(outcome, err)
}

func (r *review) showObstacles(actions []undo.Action) {
	var text strings.Builder
	undoView{&text, r.places}.actions(obstacles(actions))
	r.pane = reviewPane{text: text.String()}
}
