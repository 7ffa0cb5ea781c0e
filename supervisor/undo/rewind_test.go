package undo

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

func (r *rig) listSteps() []Step {
	r.Helper()
	steps, err := r.history().Steps()
	r.must(err)
	return steps
}

func (r *rig) wantTakenBack(want ...policy.Step) {
	r.Helper()
	var got []policy.Step
	for _, step := range r.listSteps() {
		if step.Number > 0 && step.IsTakenBack() {
			got = append(got, step.Number)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Fatalf("steps %v are taken back, want %v", got, want)
	}
}

func steps(numbers ...policy.Step) Choice { return Choice{Steps: numbers} }

func TestRewindingGivesTheTreeAfterAnyStepInEitherDirection(t *testing.T) {
	eachSeed(t, func(m *randomRun) {
		trees := m.steps(4)
		m.end()
		for range 4 {
			to := m.IntN(len(trees))
			m.Log("to", to)
			m.undoCleanly(Choice{After: PointAfter(policy.Step(to), m.listSteps())})
			m.wantTree(trees[to])
			m.wantTakenBack([]policy.Step{1, 2, 3, 4}[to:]...)
		}
	})
}

func TestARewindGoesForwardToAFileWhoseTimeAloneChanged(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.write("other", "run")
	r.next()
	r.do(gate.Change{Op: policy.OpChmod, Mode: 0o600}, "f", "")
	r.must(os.Chtimes(r.path("f"), time.Time{}, time.Unix(1, 0)))
	r.settle()
	want := r.tree()
	r.next()
	r.rm("f")
	r.end()
	for _, to := range []policy.Step{1, 2} {
		r.undoCleanly(Choice{After: PointAfter(to, r.listSteps())})
	}
	r.wantTree(want)
}

func lines(letters string) string { return strings.Join(strings.Split(letters, ""), "\n") + "\n" }

// eachWayToEdit runs a test with edits made in place, through a temporary file, and both ways in turn.
func eachWayToEdit(t *testing.T, test func(r *rig, edit func(name, letters string))) {
	for _, ways := range []string{"www", "rrr", "wrw", "rwr", "wwr", "rrw"} {
		t.Run(ways, func(t *testing.T) {
			r := newRig(t)
			r.user("f", lines("abcdefg"), "other", "first")
			test(r, func(name, letters string) {
				if ways[r.actor.Step-1] == 'w' {
					r.write(name, lines(letters))
				} else {
					r.write("temporary", lines(letters))
					r.mv("temporary", name)
				}
				r.next()
			})
		})
	}
}

func TestDroppingAStepKeepsLaterEdits(t *testing.T) {
	eachWayToEdit(t, func(r *rig, edit func(name, letters string)) {
		edit("f", "Abcdefg")
		edit("f", "AbCdefg")
		edit("f", "AbCdEfg")
		r.end()
		r.user("f", lines("AbCdEfG"))
		for _, move := range []struct {
			choice Choice
			want   string
			back   []policy.Step
		}{
			{steps(1), "abCdEfG", []policy.Step{1}},
			{steps(3), "abCdefG", []policy.Step{1, 3}},
			{steps(-1), "AbCdefG", []policy.Step{3}},
			{steps(-2), "AbCdEfG", nil},
			{steps(1, 3), "abCdefG", []policy.Step{1, 3}},
			{Choice{All: true}, "abcdefG", []policy.Step{1, 2, 3}},
		} {
			r.undoCleanly(move.choice)
			r.wantFiles("f", lines(move.want), "other", "first")
			r.wantTakenBack(move.back...)
		}
	})
}

func TestAConflictWithALaterStepChangesNothing(t *testing.T) {
	eachWayToEdit(t, func(r *rig, edit func(name, letters string)) {
		r.write("other", "second")
		edit("f", "abXdefg")
		edit("f", "abYdefg")
		r.end()
		before := r.tree()
		r.wantLeft(r.undo(steps(1)), map[string]Obstacle{"f": Conflicts})
		r.wantTree(before)
		r.wantTakenBack()
		actions, _ := r.history().Preview(steps(1))
		if want := "at line 3:\n  before | c\n  after  | X\n  now    | Y\n"; actions[0].Lines != want {
			r.Errorf("got %q, want %q", actions[0].Lines, want)
		}
		r.undoCleanly(Choice{Steps: []policy.Step{1}, Paths: []string{r.path("other")}})
		r.wantTakenBack()
		r.undoCleanly(Choice{Steps: []policy.Step{1}, Force: true})
		r.wantFiles("f", lines("abcdefg"), "other", "first")
		r.undoCleanly(steps(-2))
		r.undoCleanly(steps(1, 2))
		r.wantFiles("f", lines("abcdefg"), "other", "first")
	})
}

func TestAMergeFollowsARenameAndTakesBackAMode(t *testing.T) {
	r := newRig(t)
	r.user("f", lines("abc"))
	r.write("f", lines("Abc"))
	r.do(gate.Change{Op: policy.OpChmod, Mode: 0o755}, "f", "")
	r.next()
	r.mv("f", "g")
	r.must(r.tryWrite("g", lines("d"), unix.O_APPEND))
	r.end()
	r.undoCleanly(steps(1))
	r.wantFiles("g", lines("abcd"))
	if info, err := os.Stat(r.path("g")); err != nil || info.Mode() != 0o644 {
		t.Error(info, err)
	}
}

func TestAMergeFindsAFileThatWasRenamedLater(t *testing.T) {
	for _, later := range []string{"nothing", "an edit", "a conflict", "a new file under the old name"} {
		t.Run(later, func(t *testing.T) {
			eachWayToEdit(t, func(r *rig, edit func(name, letters string)) {
				edit("f", "Abcdefg")
				r.mv("f", "g")
				r.next()
				want := []string{"other", "first", "g", lines("abcdefg")}
				switch later {
				case "an edit":
					edit("g", "AbcdefG")
					want[3] = lines("abcdefG")
				case "a conflict":
					edit("g", "Xbcdefg")
				case "a new file under the old name":
					edit("f", "Abc")
					want = append(want, "f", lines("Abc"))
				}
				r.end()
				if before := r.tree(); later == "a conflict" {
					r.wantLeft(r.undo(steps(1)), map[string]Obstacle{"g": Conflicts})
					r.wantTree(before)
					return
				}
				r.undoCleanly(steps(1))
				r.wantFiles(want...)
				r.wantTakenBack(1)
			})
		})
	}
}

func TestAConflictWithTheUsersEditChangesNothingUnlessSkipped(t *testing.T) {
	for _, name := range []string{"f", "new"} {
		eachWayToEdit(t, func(r *rig, edit func(name, letters string)) {
			r.write("other", "second")
			edit(name, "abXdefg")
			r.end()
			r.user(name, lines("abYdefg"))
			before := r.tree()
			r.wantLeft(r.undo(steps(1)), map[string]Obstacle{name: Conflicts})
			r.wantTree(before)
			r.wantLeft(r.undo(Choice{Steps: []policy.Step{1}, SkipConflicts: true}), map[string]Obstacle{name: ChangedOutside})
			if r.read("other") != "first" || r.read(name) != lines("abYdefg") {
				r.Errorf("the files are %v", r.tree())
			}
		})
	}
}

func TestTheUsersEditStaysInANewFileThatThenReplacesAnother(t *testing.T) {
	for _, targetIsUsers := range []bool{false, true} {
		for _, editsAgain := range []bool{false, true} {
			r := newRig(t)
			if r.write("draft", "run\n"); targetIsUsers {
				r.user("target", "first\n")
			} else {
				r.write("target", "first\n")
			}
			r.settle()
			r.user("draft", "run\nmine\n")
			if editsAgain {
				r.must(r.tryWrite("draft", "more\n", unix.O_APPEND))
			}
			r.mv("draft", "target")
			r.must(r.tryWrite("target", "last\n", unix.O_APPEND))
			r.end()
			before := r.read("target")
			r.wantLeft(r.undo(Choice{All: true, SkipConflicts: true}), map[string]Obstacle{"target": ChangedOutside})
			r.wantFiles("target", before)
		}
	}
}

func TestALiveRunHearsOfAnUndoOnce(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.write("f", "second")
	r.settle()
	r.journal.NoticeUndos()
	r.undoCleanly(steps(1))
	r.journal.NoticeUndos()
	r.write("g", "")
	r.end()
	if len(r.undone) != 1 || !strings.Contains(r.undone[0], fmt.Sprintf("It changed %q.", r.path("f"))) {
		t.Errorf("told %q", r.undone)
	}
}

func TestANewFileGoesOnlyOnceItsLaterEditsHave(t *testing.T) {
	eachWayToEdit(t, func(r *rig, edit func(name, letters string)) {
		before := r.tree()
		r.mkdir("new")
		edit("new/f", "abc")
		edit("new/f", "Abc")
		edit("new/f", "AbC")
		r.end()
		r.undoCleanly(steps(2))
		r.wantLeft(r.undo(steps(1)), map[string]Obstacle{"new/f": Conflicts})
		r.undoCleanly(steps(3))
		r.undoCleanly(steps(1))
		r.wantTree(before)
	})
}
