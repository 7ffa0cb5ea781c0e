package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/changes"
	"ack-run/supervisor/record/show"
	"ack-run/supervisor/undo"
)

// undoView prints steps and previews. Names and labels come from the sandbox, and stay text.
type undoView struct {
	out    io.Writer
	places policy.Places
}

// How many lines stand for a step in the list, and for the routine part of a preview.
const (
	listLines    = 12
	previewLines = 200
)

func describeStep(step undo.Step) string {
	const most = 100
	label := []rune(policy.Printable(step.Label))
	if len(label) > most {
		label = append(label[:most], []rune("...")...)
	}
	if step.Number == 0 {
		label = []rune("the harness's own work")
	}
	return fmt.Sprintf("step %s (%s)", undo.StepName(step.Number), cmp.Or(string(label), "unnamed"))
}

// describeState is empty for a step whose changes are all in force.
func describeState(step undo.Step) string {
	switch {
	case step.IsTakenBack():
		return ", taken back"
	case isPartlyTakenBack(step):
		return ", partly taken back"
	}
	return ""
}

func isPartlyTakenBack(step undo.Step) bool {
	return slices.ContainsFunc(step.Changes, func(c undo.Change) bool { return c.TakenBackBy != 0 })
}

func (v undoView) name(path string, isDir bool) string {
	if rest, inside := policy.Below(path, v.places.Workspace); inside {
		path = cmp.Or(rest, ".")
	}
	if isDir {
		path += "/"
	}
	return policy.Printable(path)
}

// steps prints the steps that changed one of the paths, and returns their number. Unless whole is
// set, long lists are cut and git's own files are only counted.
func (v undoView) steps(steps []undo.Step, paths []string, whole bool) (shown int) {
	for _, step := range steps {
		listed := narrowed(step, paths).Changes
		if len(listed) == 0 {
			continue
		}
		shown++
		fmt.Fprintf(v.out, "%s  %s%s\n", step.Time.Format(time.DateTime), describeStep(step), describeState(step))
		printed, inGit := 0, 0
		for _, change := range listed {
			switch {
			case !whole && change.InGit && len(paths) == 0:
				inGit++
			case whole || printed < listLines:
				printed++
				v.line(string(change.Outcome), change.From, change.Path, change.IsDir, "")
			}
		}
		if rest := len(listed) - printed - inGit; rest > 0 {
			fmt.Fprintf(v.out, "  and %d more; --list --step %s shows them\n", rest, undo.StepName(step.Number))
		}
		v.gitLine(inGit)
	}
	return shown
}

func (v undoView) gitLine(count int) {
	if count > 0 {
		fmt.Fprintf(v.out, "  %s in git's own data\n", show.Count(count, "change"))
	}
}

func (v undoView) line(verb, from, path string, isDir bool, remark string) {
	name := v.name(path, isDir)
	if from != "" {
		name = v.name(from, isDir) + " -> " + name
	}
	if remark != "" {
		remark = "  (" + policy.Printable(remark) + ")"
	}
	fmt.Fprintf(v.out, "  %-8s %s%s\n", verb, name, remark)
}

// actions prints a preview. It only counts git's own files and may cut routine lines short, but never one with a remark.
func (v undoView) actions(actions []undo.Action) {
	routine, inGit, cut := 0, 0, map[undo.Verb]int{}
	for _, action := range actions {
		verb, remark := string(action.Verb), remarkOn(action)
		cut[action.Verb] += action.Others
		if action.Obstacle != undo.NoObstacle {
			verb = cmp.Or(map[undo.Obstacle]string{undo.Inexact: "partly", undo.Conflicts: "conflict"}[action.Obstacle], "skip")
		}
		if remark == "" && undo.InGit(action.Path, v.places.GitDirs) {
			inGit++
			continue
		} else if remark == "" {
			if routine++; routine > previewLines {
				cut[action.Verb]++
				continue
			}
		}
		v.line(verb, action.From, action.Path, action.IsDir, remark)
		for line := range strings.Lines(action.Lines) {
			fmt.Fprintln(v.out, "    "+changes.Escape(strings.TrimSuffix(line, "\n")))
		}
	}
	for _, verb := range []undo.Verb{undo.Restore, undo.Revert, undo.Move, undo.Remove} {
		if cut[verb] > 0 {
			fmt.Fprintf(v.out, "  %-8s %d more\n", verb, cut[verb])
		}
	}
	v.gitLine(inGit)
}

func remarkOn(action undo.Action) string {
	switch action.Obstacle {
	case undo.ChangedOutside:
		return cmp.Or(action.Note, "changed from outside the run")
	case undo.ChangedLater:
		return "changed again by step " + undo.StepName(action.By)
	case undo.Damaged:
		return "its saved copy is damaged"
	case undo.Unreviewed:
		return "it would bring back what the run wrote to a held file"
	case undo.NotKept:
		return "no copy is kept: it was exempt, large, or dropped for space"
	default:
		return action.Note
	}
}

// narrowed is a step with only its changes to some paths, or whole for none.
func narrowed(step undo.Step, paths []string) undo.Step {
	named := undo.NewPathSet(paths)
	step.Changes = slices.DeleteFunc(slices.Clone(step.Changes), func(c undo.Change) bool { return len(paths) > 0 && len(named.TouchedBy(c)) == 0 })
	return step
}
