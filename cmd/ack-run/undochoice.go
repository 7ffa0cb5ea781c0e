package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/undo"
)

var errAllTakenBack = errors.New("there is nothing left to take back; `ack-run redo` goes forward again")

// undoRequest is what to take back, and the same in words.
type undoRequest struct {
	undo.Choice
	what string
}

func requestFor(steps ...undo.Step) undoRequest {
	request := undoRequest{Choice: undo.Choice{Steps: numbersOf(steps)}, what: describeStep(steps[0])}
	if len(steps) > 1 {
		var names []string
		for _, step := range steps {
			names = append(names, undo.StepName(step.Number))
		}
		request.what = "steps " + strings.Join(names, ", ")
	}
	return request
}

func (r undoRequest) isRedo() bool {
	return len(r.Steps) > 0 && slices.Max(r.Steps) < 0 || r.After != nil && r.After.IsLast()
}

// label names the undo in lists, and to a live agent.
func (r undoRequest) label() string { return "undo of " + r.what }

// choose works out what the command line asks for.
func (u *undoCommand) choose() (request undoRequest, err error) {
	if err := u.checkPaths(); err != nil {
		return request, err
	}
	switch line := u.line; {
	case line.redo:
		request, err = u.chooseLastUndo()
	case line.all, line.to != nil && *line.to == 0:
		request = undoRequest{undo.Choice{All: true}, "every step"}
	case line.to != nil:
		request, err = u.chooseAfter(*line.to)
	case line.ranges != nil:
		request, err = u.chooseRanges()
	case len(u.paths) > 0:
		request, err = u.chooseLastChanges()
	default:
		request, err = u.chooseLastStep()
	}
	// Whoever takes back a whole run is recovering from it, and wants all that can come back.
	request.Paths, request.Force, request.SkipConflicts = u.paths, u.line.force, u.line.skipConflicts || u.line.all
	return request, err
}

func (u *undoCommand) chooseAfter(number policy.Step) (undoRequest, error) {
	if !u.hasStep(number) {
		return undoRequest{}, u.withListHint(fmt.Errorf("run %s has no step %d", u.run.ID, number))
	}
	return undoRequest{undo.Choice{After: undo.PointAfter(number, u.steps)}, fmt.Sprint("everything after step ", number)}, nil
}

// chooseRanges leaves out the steps that are taken back already, unless all are.
func (u *undoCommand) chooseRanges() (undoRequest, error) {
	steps, err := u.stepsIn(u.line.ranges)
	if err != nil {
		return undoRequest{}, err
	}
	if inForce := slices.DeleteFunc(slices.Clone(steps), undo.Step.IsTakenBack); len(inForce) > 0 {
		steps = inForce
	}
	return requestFor(steps...), nil
}

func (u *undoCommand) chooseLastUndo() (undoRequest, error) {
	for _, step := range slices.Backward(u.steps) {
		if step.Number < 0 && !step.IsRedo() && !step.IsTakenBack() {
			return requestFor(step), nil
		}
	}
	return undoRequest{}, u.withListHint(fmt.Errorf("run %s has no undo left to redo", u.run.ID))
}

// chooseLastChanges finds the last change to each path that is still in force.
func (u *undoCommand) chooseLastChanges() (undoRequest, error) {
	last := u.lastSteps(func(s undo.Step, c undo.Change) bool { return s.Number >= 0 && c.TakenBackBy == 0 })
	if u.paths = slices.DeleteFunc(u.paths, func(path string) bool { _, found := last[path]; return !found }); len(u.paths) == 0 {
		return undoRequest{}, errAllTakenBack
	} else if len(u.paths) > 1 {
		return undoRequest{undo.Choice{LastSteps: last}, "the last change to each path"}, nil
	}
	return requestFor(u.steps[slices.IndexFunc(u.steps, func(s undo.Step) bool { return s.Number == last[u.paths[0]] })]), nil
}

// chooseLastStep finds the last step that is in force. It passes over one that only refreshed git's index, unless the
// run has no other sort, and over one that needs no work, as when the user has put its files back.
func (u *undoCommand) chooseLastStep() (undoRequest, error) {
	steps := slices.DeleteFunc(slices.Clone(u.steps), func(s undo.Step) bool { return s.Number < 0 })
	if substantial := slices.DeleteFunc(slices.Clone(steps), undo.Step.IsIncidental); len(substantial) > 0 {
		steps = substantial
	}
	steps = slices.DeleteFunc(steps, undo.Step.IsTakenBack)
	for i, step := range slices.Backward(steps) {
		request := requestFor(step)
		if i == 0 {
			return request, nil
		} else if actions, err := u.history.Preview(request.Choice); err != nil || len(actions) > 0 {
			return request, err
		}
	}
	return undoRequest{}, errAllTakenBack
}
