package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"ack-run/policy"
	"ack-run/supervisor/record/show"
	"ack-run/supervisor/undo"
)

// undoLine is the command line of `ack-run undo` or `ack-run redo`.
type undoLine struct {
	list, all, yes, force, redo bool
	skipConflicts               bool
	ranges                      stepRanges
	to                          *policy.Step
}

func (l *undoLine) defineShared(c *call) {
	c.flags.BoolVarP(&l.yes, "yes", "y", false, "do not ask")
	c.flags.BoolVar(&l.force, "force", false, "also overwrite what was changed later or is in use; that too can be undone")
	c.flags.BoolVar(&l.skipConflicts, "skip-conflicts", false, "leave the files whose later edits conflict, and take back the rest")
}

func (l *undoLine) setTo(text string) error {
	step, ok := parseStep(text)
	if !ok || step < 0 {
		return errors.New("write a step's number, or 0 for the launch")
	}
	l.to = &step
	return nil
}

func runUndo(c *call) error {
	var line undoLine
	c.flags.BoolVar(&line.list, "list", false, "show the steps and what each changed")
	c.flags.Func("step", "take back `N` or N-M, and keep later steps; may be repeated", line.ranges.add)
	c.flags.Func("to", "return to just after step `N`; 0 is the launch", line.setTo)
	c.flags.BoolVar(&line.all, "all", false, "take back the whole run")
	line.defineShared(c)
	words, err := c.parse(0, anyNumber)
	switch {
	case err != nil:
		return err
	case line.all && line.ranges != nil, line.to != nil && (line.all || line.ranges != nil):
		return c.usageErrorf("--step, --to and --all exclude each other")
	case line.list && (line.yes || line.force || line.skipConflicts || line.to != nil):
		return c.usageErrorf("--list changes nothing, so it takes no --yes, --force, --skip-conflicts or --to")
	}
	return line.run(c, words)
}

func runRedo(c *call) error {
	line := undoLine{redo: true}
	line.defineShared(c)
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	return line.run(c, words)
}

func (l *undoLine) run(c *call, words []string) error {
	debug.SetGCPercent(40) // the steps of a large run stay in memory, and the default would double that
	journal, err := c.openJournal(words)
	if err != nil {
		return err
	}
	defer journal.close()
	c.warnOfMappings(journal.run)
	u := undoCommand{line: *l, runJournal: journal, view: undoView{os.Stdout, journal.places}}
	switch {
	case l.redo && len(journal.paths) > 0:
		return c.usageErrorf("no run is called %q", words[0])
	case journal.history == nil:
		journal.sayUnchanged()
		return nil
	case l.list:
		err = u.showList()
	default:
		err = u.undo()
	}
	return errors.Join(journal.reportDamage(u.view), err) // the first hint is shown
}

// undoCommand is one use of the command, on one run.
type undoCommand struct {
	*runJournal
	line undoLine
	view undoView
}

func (u *undoCommand) showList() (err error) {
	steps := u.steps
	if u.line.ranges != nil {
		if steps, err = u.stepsIn(u.line.ranges); err != nil {
			return err
		}
	}
	if u.view.steps(steps, u.paths, u.line.ranges != nil || u.line.all) == 0 {
		say("run %s has no such change", u.run.ID)
	}
	return nil
}

func (u *undoCommand) undo() error {
	if len(u.steps) == 0 {
		say("run %s left every file as it was", u.run.ID)
		return nil
	}
	if err := checkProject(u.run, u.places.Workspace); err != nil {
		return err
	}
	request, err := u.choose()
	if errors.Is(err, errAllTakenBack) {
		say("%v", err)
		return nil
	} else if err != nil {
		return err
	}
	fmt.Fprintf(u.view.out, "Taking back %s of run %s:\n", request.what, u.run.ID)
	var preview []undo.Action
	if !u.line.yes {
		if preview, err = u.history.Preview(request.Choice); err != nil {
			return err
		}
		if u.view.actions(preview); doable(preview) == 0 {
			return u.conclude(preview, request)
		} else if !confirm("Go ahead?") {
			return withHint(errors.New("nothing was changed"), "answer y, or add --yes")
		}
	}
	progress := newProgress("taking back")
	u.history.Progress = progress.update
	actions, _, err := u.history.Undo(request.Choice, request.label(), preview)
	if progress.clear(); errors.Is(err, undo.ErrStale) {
		return withHint(err, "nothing was changed; run the command again")
	} else if err != nil {
		return err
	}
	if u.line.yes {
		u.view.actions(actions)
	} else {
		u.view.actions(slices.DeleteFunc(slices.Clone(actions), func(a undo.Action) bool { return a.Obstacle != undo.Failed && a.Obstacle != undo.Inexact }))
	}
	return u.conclude(actions, request)
}

func doable(actions []undo.Action) (n int) {
	for _, action := range actions {
		if action.Obstacle == undo.NoObstacle {
			n += 1 + action.Others
		}
	}
	return n
}

// obstacles lists the actions that were left out, or are not exact.
func obstacles(actions []undo.Action) []undo.Action {
	return slices.DeleteFunc(slices.Clone(actions), hasObstacle(undo.NoObstacle))
}

// conclude fails if anything was left as it is, so that no script takes half an undo for a whole one.
func (u *undoCommand) conclude(actions []undo.Action, request undoRequest) error {
	done := doable(actions)
	switch {
	case len(actions) == 0:
		say("there is nothing to do: the files are as they were")
	case slices.ContainsFunc(actions, hasObstacle(undo.Conflicts)):
		return withHint(errors.New("later edits conflict, so nothing was changed"),
			"take the later step back too, or add --skip-conflicts for the other files; --force overwrites the later edits, and saves them first")
	case done == 0 && !slices.ContainsFunc(actions, hasObstacle(undo.Inexact)):
	case request.isRedo():
		say("made %s again", show.Count(done, "change"))
	default:
		say("took back %s; to redo: ack-run redo %s", show.Count(done, "change"), u.run.ID)
	}
	left := len(obstacles(actions))
	if left == 0 {
		return nil
	}
	err := fmt.Errorf("%s could not be taken back", show.Count(left, "change"))
	switch {
	case slices.ContainsFunc(actions, hasObstacle(undo.InUse)):
		return withHint(err, "stop that process and run the command again; --force replaces the file under it")
	case slices.ContainsFunc(actions, hasObstacle(undo.Unreviewed)):
		return withHint(err, "only `ack-run accept` lets such a change out; take back the step that wrote the file too, or use --all")
	case slices.ContainsFunc(actions, func(a undo.Action) bool { return a.Obstacle.YieldsToForce() }):
		return withHint(err, "--force overwrites later changes too, and saves them first")
	case done == 0 && len(u.steps) > 1 && len(u.paths) == 0:
		return withHint(err, "--step takes back another step; `ack-run undo --list` shows them")
	}
	return err
}

func hasObstacle(obstacle undo.Obstacle) func(undo.Action) bool {
	return func(a undo.Action) bool { return a.Obstacle == obstacle }
}
