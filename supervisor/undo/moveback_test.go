package undo

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyUnchangedFilesWithAFreeNameAreRoutine(t *testing.T) {
	r := newRig(t)
	page := strings.Repeat("x", 512)
	r.user("widened", "first", "plain", "first", "gone/plain", "first", "empty", "", "taken", "first", "pages", page, "app.db", page)
	r.rm("widened", "plain", "gone", "empty", "taken", "pages", "app.db")
	r.end()
	r.user("taken", "mine", "app.db-wal", "mine")
	stored, err := filepath.Glob(r.inJournal("[0-9]*"))
	r.must(err)
	r.must(os.Chmod(stored[0], 0o777))
	h := r.history()
	r.must(h.lock())
	defer h.storage.log.unlock()
	p, err := h.plan(Choice{All: true})
	r.must(err)
	var names []string
	r.must(p.eachLoneBatch(h.storage.log, func(batch loneRecords) bool {
		for _, removal := range batch.routine {
			names = append(names, strings.TrimPrefix(removal.path, r.root+"/"))
		}
		return true
	}))
	if want := []string{"plain", "gone/plain", "empty", "pages"}; !slices.Equal(names, want) {
		t.Errorf("the routine deletions are %q, want %q", names, want)
	}
}

func TestANameThatIsTakenAfterTheCheckIsNotOverwritten(t *testing.T) {
	r := newRig(t)
	r.user("a", "first", "b", "first")
	r.rm("a", "b")
	r.end()
	h := r.history()
	h.Progress = func(int, int) { r.user("b", "mine") } // a is back, and b has passed the check with it
	actions, _, err := h.Undo(Choice{All: true}, "undo", nil)
	r.must(err)
	if len(actions) != 2 || actions[0].Obstacle != NoObstacle || actions[1].Obstacle != ChangedOutside {
		t.Errorf("undo did %+v", actions)
	}
	r.wantFiles("a", "first", "b", "mine")
	r.must(os.Remove(r.path("b")))
	r.undoCleanly(steps(1))
	r.wantFiles("a", "first", "b", "first")
}

func TestRoutineDeletionsSurviveAKillAtAnyPoint(t *testing.T) {
	for point, killed := 1, true; killed; point++ {
		r := newRig(t)
		r.user("a", "1", "b", "2", "c", "3", "d/e", "4", "d/f", "5")
		before := r.tree()
		r.rm("a", "b", "c", "d")
		r.end()
		after := r.tree()
		if killed = r.killUndoAt(point, Choice{All: true}); !killed && point < 15 {
			t.Errorf("there are only %d kill points", point)
		}
		if r.undoCleanly(Choice{All: true}); !maps.Equal(r.tree(), before) || r.damage() != nil {
			t.Fatalf("after a kill at point %d, the damage is %v and the tree %v", point, r.damage(), r.tree())
		}
		r.undoCleanly(steps(-1))
		r.wantTree(after)
	}
}
