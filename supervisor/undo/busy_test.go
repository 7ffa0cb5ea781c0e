package undo

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// atEachPointOfUndo takes back a run once for each kill point, at which it lets the user act. act reports whether they did.
func atEachPointOfUndo(t *testing.T, run func(*rig), act func(*rig) bool, check func(*rig)) {
	t.Helper()
	defer func() { killPoint = func() {} }()
	times := 0
	for point, left := 1, 0; left <= 0; point++ {
		r := newRig(t)
		r.user("f", "first")
		run(r)
		r.end()
		acted := false
		left, killPoint = point, func() {
			if left--; left == 0 {
				acted = act(r)
			}
		}
		h := r.history()
		h.WatchRuns = func() func() bool { return func() bool { return true } }
		_, _, err := h.Undo(Choice{Steps: []policy.Step{1}}, "undo", nil)
		r.must(err)
		if killPoint = func() {}; acted {
			times++
			check(r)
		}
	}
	if times == 0 {
		t.Fatal("the user never acted")
	}
}

func TestUndoKeepsWhatTheUserAppendsMeanwhile(t *testing.T) {
	var user sync.WaitGroup
	var failure error
	atEachPointOfUndo(t, func(r *rig) { r.write("f", "second") }, func(r *rig) bool {
		done := make(chan struct{})
		user.Go(func() {
			defer close(done)
			file, err := os.OpenFile(r.path("f"), os.O_WRONLY|os.O_APPEND, 0)
			_, written := file.WriteString(", mine")
			failure = errors.Join(err, written, file.Close())
		})
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond): // it waits for undo's lease
		}
		return true
	}, func(r *rig) {
		user.Wait()
		if text := r.read("f"); failure != nil || text != "first, mine" && text != "second, mine" {
			t.Errorf("the file has %q; error %v", text, failure)
		} else if text == "first, mine" {
			r.wantLeft(r.undo(Choice{Steps: []policy.Step{-1}, SkipConflicts: true}), map[string]Obstacle{"f": ChangedOutside})
		}
	})
}

func TestUndoKeepsWhatTheUserSavesOverAFileThatItRemoves(t *testing.T) {
	atEachPointOfUndo(t, func(r *rig) { r.write("new", "run") }, func(r *rig) bool {
		r.must(linux.WriteAtomic(unix.AT_FDCWD, r.path("new"), []byte("mine"), 0o644))
		return true
	}, func(r *rig) { r.wantFiles("f", "first", "new", "mine") })
}

// ext4 gives a new file the inode number that has just become free.
func TestAFileThatTheUserMakesAnewAtOnceIsNotTheRuns(t *testing.T) {
	for range 20 {
		r := newRig(t)
		r.write("f", "run")
		r.must(os.Remove(r.path("f"))) // before the result is taken
		r.user("f", "mine")
		r.end()
		r.wantLeft(r.undo(Choice{All: true, SkipConflicts: true}), map[string]Obstacle{"f": ChangedOutside})
		r.wantFiles("f", "mine")
	}
}

func TestAFileThatTheUserReplacesAtOnceStaysTheirsAfterAnotherWrite(t *testing.T) {
	for name, replace := range map[string]func(*rig){
		"by rename": func(r *rig) {
			r.user("g", "mine")
			r.must(os.Rename(r.path("g"), r.path("f")))
		},
		"anew": func(r *rig) {
			r.must(os.Remove(r.path("f")))
			r.user("f", "mine")
		},
	} {
		for _, pause := range []time.Duration{0, 5 * minPollInterval} {
			t.Run(fmt.Sprint(name, " ", pause), func(t *testing.T) {
				r := newRig(t)
				r.write("f", "run")
				replace(r)
				time.Sleep(pause)
				file := r.hold("f", unix.O_APPEND)
				_, err := file.WriteString(", more")
				r.must(errors.Join(err, file.Close()))
				r.end()
				r.undo(Choice{All: true, SkipConflicts: true})
				if text := r.read("f"); !strings.HasPrefix(text, "mine") {
					t.Errorf("the file has %q", text)
				}
			})
		}
	}
}

func TestASymlinkThatTheUserMakesAnewAtOnceIsNotTheRuns(t *testing.T) {
	r := newRig(t)
	r.do(gate.Change{Op: policy.OpSymlink, Target: "run"}, "f", "")
	r.must(errors.Join(os.Remove(r.path("f")), os.Symlink("mine", r.path("f"))))
	r.end()
	r.wantLeft(r.undo(Choice{All: true, SkipConflicts: true}), map[string]Obstacle{"f": ChangedOutside})
}
