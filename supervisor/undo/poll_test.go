package undo

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// pollInStages does a poll's work on the one file that the run has closed, and calls the test between its stages.
func (r *rig) pollInStages(write, afterInspecting, afterConcluding func()) {
	j := r.journal
	j.polling.Lock()
	defer j.polling.Unlock()
	write()
	j.inBackground(func() {
		j.readEvents()
		for _, file := range j.pending {
			file.due = time.Now()
		}
		j.beginLooks()
	})
	if len(j.looks.get()) != 1 {
		r.Fatalf("%d files are being looked at", len(j.looks.get()))
	}
	for _, l := range j.looks.get() {
		l.unlessOutdated(l.inspect)
		afterInspecting()
		j.inBackground(func() { j.concludeLooks([]*look{l}) })
		afterConcluding()
		j.endLook(l)
	}
	j.looks.Store(nil)
}

func TestAWriteDuringALookIsInTheResult(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.pollInStages(func() { r.write("f", "run") }, func() { r.write("f", "run again") }, func() {})
	r.end()
	r.undoCleanly(Choice{All: true})
	r.wantFiles("f", "first")
}

func TestAFileThatIsOpenedAsItsLookEndsStaysWatched(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.pollInStages(func() { r.write("f", "run") }, func() {}, func() {
		file := r.hold("f", unix.O_APPEND)
		t.Cleanup(func() { file.Close() })
	})
	r.asOutsider(func() { r.user("f", "mine") })
	r.end()
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
	r.wantFiles("f", "mine")
}
