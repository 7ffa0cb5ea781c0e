package undo

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// killAt runs work up to its nth kill point, and reports whether it got that far. The run must have ended.
func killAt(n int, work func()) (killed bool) {
	type kill struct{}
	killPoint = func() {
		if n--; n <= 0 {
			panic(kill{})
		}
	}
	defer func() {
		killPoint = func() {}
		if cause := recover(); cause == (kill{}) {
			killed = true
		} else if cause != nil {
			panic(cause)
		}
	}()
	work()
	return false
}

func (r *rig) killUndoAt(n int, choice Choice) bool {
	h := r.history()
	defer h.storage.log.unlock()
	return killAt(n, func() { _, _, _ = h.Undo(choice, "undo", nil) })
}

// everyKindOfWork makes a run whose second step needs each of the restorer's ways to take it back.
func everyKindOfWork(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.user("edited", "first", "replaced", "first", "d/deleted", "first", "both", "first", "x", "x", "y", "y", "merged", lines("abcde"))
	r.must(os.Symlink("edited", r.path("link")))
	r.write("earlier", "run")
	r.next()
	r.write("edited", "run")
	r.must(r.setAttribute("edited", "user.tag", []byte("run")))
	r.do(gate.Change{Op: policy.OpChmod, Mode: 0o700}, "edited", "")
	r.write("new", "run")
	r.mv("new", "replaced")
	r.write("both", "run")
	r.rm("d", "both", "link")
	r.mv("x", "z")
	r.mv("y", "x")
	r.mv("z", "y")
	r.write("merged", "a longer line\n"+lines("bcde"))
	r.next()
	r.write("merged", "a longer line\n"+lines("bcdE"))
	r.end()
	return r
}

// withoutTime drops the time of a merged file, which is that of the merge.
func (t tree) withoutTime(name string) tree {
	fields := strings.Fields(t[name])
	t[name] = fmt.Sprint(fields[0], fields[2:])
	return t
}

func (r *rig) undoTo(want tree, choice Choice, killedAt int) {
	r.Helper()
	r.undoCleanly(choice)
	if got := r.tree().withoutTime("merged"); !maps.Equal(got, want) || r.damage() != nil {
		r.Fatalf("after a kill at point %d, %+v gives the damage %v and the tree\n%v\nwant\n%v", killedAt, choice, r.damage(), got, want)
	}
}

func TestAnUndoThatIsKilledAtAnyPointIsCompletedByTheNext(t *testing.T) {
	for name, choice := range map[string]Choice{"all": {All: true}, "one step": steps(2), "redo": steps(2)} {
		t.Run(name, func(t *testing.T) {
			point := 1
			for ; ; point++ {
				r := everyKindOfWork(t)
				start := r.tree().withoutTime("merged")
				// The same undo, unharmed and then taken back, shows what to expect.
				r.undoCleanly(choice)
				want, choice, next := r.tree().withoutTime("merged"), choice, policy.Step(-2)
				if name == "redo" {
					start, want, choice = want, start, steps(-1)
				} else {
					r.undoCleanly(steps(-1))
					next--
				}
				if !r.killUndoAt(point, choice) {
					break
				}
				r.undoTo(want, choice, point)
				r.undoTo(start, steps(next), point)
			}
			if point < 30 {
				t.Errorf("there are only %d kill points", point)
			}
		})
	}
}

func TestAHalfRestoredFileIsCompletedUnlessItWasEdited(t *testing.T) {
	for text, want := range map[string]string{"": "first", "fir": "first", "mine": "mine", "first, mine": "first, mine"} {
		r := newRig(t)
		r.user("f", "first")
		r.write("f", "run")
		r.end()
		for point := 1; r.read("f") != ""; point++ {
			if !r.killUndoAt(point, Choice{All: true}) {
				t.Fatal("the file was never empty")
			}
		}
		r.user("f", text)
		if left := r.undo(Choice{All: true}); len(left) > 0 != (want != "first") {
			t.Errorf("with %q in it, undo left %v", text, left)
		}
		r.wantFiles("f", want)
	}
}

func TestRandomUndosThatAreKilledLoseNothing(t *testing.T) {
	eachSeed(t, func(m *randomRun) {
		trees := m.steps(2)
		m.end()
		choice, want := steps(2), trees[1]
		if m.IntN(2) == 0 {
			choice, want = Choice{All: true}, trees[0]
		}
		for range 3 {
			if !m.killUndoAt(1+m.IntN(30), choice) {
				break
			}
		}
		m.undoCleanly(choice)
		m.wantTree(want)
	})
}
