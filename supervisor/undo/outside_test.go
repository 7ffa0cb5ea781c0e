package undo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// hold opens a file as the run, until it is closed or the test ends.
func (r *rig) hold(name string, flags int) *os.File {
	r.Helper()
	file, err := r.open(name, flags)
	r.must(err)
	r.Cleanup(func() { file.Close() })
	return file
}

// age makes files look as if they had been written long before the run.
func (r *rig) age(names ...string) {
	for _, name := range names {
		r.must(os.Chtimes(r.path(name), time.Time{}, time.Now().Add(-time.Hour)))
	}
}

func (r *rig) wantSteps(n int) {
	r.Helper()
	steps, err := r.history().Steps()
	if r.must(err); len(steps) != n {
		r.Fatalf("the steps are %+v, want %d", steps, n)
	}
}

func TestAnOpenForWritingIsNotAWrite(t *testing.T) {
	for _, when := range []string{"while it is open", "afterwards"} {
		t.Run(when, func(t *testing.T) {
			r := newRig(t)
			r.user("f", "first")
			r.age("f")
			file := r.hold("f", unix.O_RDWR)
			if when == "afterwards" {
				file.Close()
				r.settle()
			}
			r.user("f", "first, mine")
			file.Close()
			r.end()
			r.wantSteps(0)
			r.undoCleanly(Choice{All: true, Force: true})
			r.wantFiles("f", "first, mine")
			if totals := r.journal.Totals(); totals != (Totals{}) || r.stored() != 0 {
				t.Errorf("the totals are %+v, with %d saved files", totals, r.stored())
			}
		})
	}
}

func TestAFileThatBothSidesWroteStays(t *testing.T) {
	for _, name := range []string{"old", "new"} {
		for _, runFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, runFirst), func(t *testing.T) {
				r := newRig(t)
				r.user("old", "")
				file := r.hold(name, unix.O_APPEND)
				if runFirst {
					_, _ = file.WriteString("run")
				}
				r.user(name, "mine")
				_, _ = file.WriteString(" run")
				file.Close()
				r.end()
				preview, err := r.history().Preview(Choice{All: true})
				if r.must(err); len(preview) != 1 || !strings.Contains(preview[0].Note, "both") {
					t.Errorf("the preview is %+v", preview)
				}
				r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{name: ChangedOutside})
				if got := r.read(name); got != "mine run" {
					t.Errorf("it holds %q", got)
				}
			})
		}
	}
}

func TestAnOutsideWriteBeforeTheRunsFirstIsWhatComesBack(t *testing.T) {
	for _, change := range []func(*rig){func(r *rig) { r.write("f", "run") }, func(r *rig) { r.rm("f") }} {
		r := newRig(t)
		r.user("f", "first")
		file := r.hold("f", 0)
		r.user("f", "mine")
		change(r)
		file.Close()
		r.end()
		r.undoCleanly(Choice{All: true})
		r.wantFiles("f", "mine")
	}
}

func TestAWriteAfterAnOpenThatWroteNothingIsUndone(t *testing.T) {
	for _, size := range []int{5, 2 * smallFile} {
		for _, sameStep := range []bool{false, true} {
			r := newRig(t)
			r.user("f", strings.Repeat("x", size))
			before := r.tree()
			r.must(r.tryWrite("f", "", unix.O_APPEND))
			if r.settle(); !sameStep {
				r.next()
			}
			r.write("f", "run")
			r.end()
			if r.stored() != 1 {
				t.Errorf("%d files are saved", r.stored())
			}
			r.undoCleanly(Choice{Steps: []policy.Step{r.actor.Step}})
			r.wantTree(before)
		}
	}
}

func writeThroughMemory(r *rig, file *os.File, text string) (unmap func()) {
	data, err := unix.Mmap(int(file.Fd()), 0, len(text), unix.PROT_WRITE, unix.MAP_SHARED)
	r.must(err)
	copy(data, text)
	return func() { r.must(unix.Munmap(data)) }
}

func TestTheRunsWriteThroughMemoryIsUndone(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.age("f")
	file := r.hold("f", unix.O_RDWR)
	writeThroughMemory(r, file, "agent")()
	file.Close()
	r.end()
	r.undoCleanly(Choice{All: true})
	r.wantFiles("f", "first")
}

func TestAFileThatTheRunMappedAndAnotherWroteIsReported(t *testing.T) {
	for _, runFirst := range []bool{false, true} {
		r := newRig(t)
		r.user("f", "first")
		r.age("f")
		file := r.hold("f", unix.O_RDWR)
		if !runFirst {
			r.user("f", "mine, mine")
		}
		var stat unix.Stat_t
		r.must(unix.Fstat(int(file.Fd()), &stat))
		r.journal.NoteMapping(&stat)
		if writeThroughMemory(r, file, "agent")(); runFirst {
			r.user("f", "agent mine")
		}
		file.Close()
		r.end()
		r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
		r.wantFiles("f", "agent mine")
	}
}

func TestAnOutsideWriteThroughMemoryStays(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	theirs, err := os.OpenFile(r.path("f"), os.O_RDWR, 0)
	r.must(err)
	file := r.hold("f", unix.O_APPEND)
	_, _ = file.WriteString(" run")
	unmap := writeThroughMemory(r, theirs, "MINE!")
	file.Close()
	r.end()
	unmap()
	theirs.Close()
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
	r.wantFiles("f", "MINE! run")
}

func TestOnlyACloseTooManyShowsAnOutsider(t *testing.T) {
	for _, opensItself := range []bool{false, true} {
		r := newRig(t)
		r.user("f", "first")
		file := r.hold("f", unix.O_APPEND)
		_, _ = file.WriteString(" run")
		if !opensItself { // as when a child of the supervisor has the last copy of the descriptor
			r.asOutsider(func() { file.Close() })
			r.settle()
			r.undoCleanly(Choice{All: true})
			r.wantFiles("f", "first")
			continue
		}
		r.asOutsider(func() {
			theirs, err := os.OpenFile(r.path("f"), os.O_RDWR, 0)
			r.must(err)
			writeThroughMemory(r, theirs, "MINE!")()
			theirs.Close()
		})
		file.Close()
		r.end()
		r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
	}
}

func TestAnIdleOutsideHolderOnlyDelaysAnUndo(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	theirs, err := os.OpenFile(r.path("f"), os.O_RDWR, 0)
	r.must(err)
	r.write("f", "run")
	r.end()
	preview, err := r.history().Preview(Choice{All: true})
	if r.must(err); preview[0].Obstacle != InUse || !strings.Contains(preview[0].Note, fmt.Sprintf("(pid %d)", os.Getpid())) {
		t.Errorf("the preview is %+v", preview)
	}
	theirs.Close()
	r.undoCleanly(Choice{All: true})
	r.wantFiles("f", "first")
}

func TestAfterAKillOnlyWritesUpToTheRunsEndAreItsOwn(t *testing.T) {
	r := newRig(t)
	r.user("late", "first", "early", "first")
	late, early := r.hold("late", unix.O_TRUNC), r.hold("early", unix.O_TRUNC)
	_, _ = early.WriteString("run")
	crash(r.journal)
	r.must(errors.Join(late.Close(), early.Close()))
	r.user("late", "mine")
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"late": ChangedOutside})
	r.wantFiles("late", "mine", "early", "first")
}

// ranInChild repeats a test in a process of its own, and reports false there. A limit on the size of files holds for a
// whole process, and in this one it would also fail the writes to go test's log of opened files.
func ranInChild(t *testing.T) bool {
	t.Helper()
	const childName = "limited-test"
	if os.Args[0] == childName {
		return false
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Args[0] = childName
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("the child ended with %v:\n%s", err, out)
	}
	return true
}

func TestAnOutsideWriteIsNotForgottenOnAFullDisk(t *testing.T) {
	if ranInChild(t) {
		return
	}
	for _, roomAgain := range []bool{false, true} {
		r := newRig(t)
		r.user("f", "first")
		file := r.hold("f", unix.O_TRUNC)
		// A limit on the size of files stands in for the disk. Go ignores the signal that comes with the error.
		var limit unix.Rlimit
		r.must(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		r.must(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(r.journal.storage.log.end), Max: limit.Max}))
		r.user("f", "mine")
		r.must(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
		if roomAgain {
			file.Close()
			r.end()
		}
		crash(r.journal)
		file.Close()
		r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
		r.wantFiles("f", "mine")
	}
}

func TestAWriteAfterThePlanIsNotOverwritten(t *testing.T) {
	r := newRig(t)
	r.user("edited", "first")
	r.write("edited", "run")
	r.write("new", "run")
	r.end()
	h := r.history()
	r.must(h.lock())
	p, err := h.plan(Choice{All: true})
	r.must(err)
	r.user("edited", "mine", "new", "mine")
	x := restorer{plan: p, storage: h.storage, step: -1, flags: func(string) flags { return 0 }, made: func(*record) {}}
	x.run()
	r.wantFiles("edited", "mine", "new", "mine")
}

func TestADeletedFileComesBackWithWhatItsOutsideWriterAdded(t *testing.T) {
	r := newRig(t)
	r.user("log", "first")
	theirs, err := os.OpenFile(r.path("log"), os.O_WRONLY|os.O_APPEND, 0)
	r.must(err)
	defer theirs.Close()
	r.rm("log")
	r.end()
	_, _ = theirs.WriteString(" second")
	r.undoCleanly(Choice{All: true})
	_, _ = theirs.WriteString(" third")
	r.wantFiles("log", "first second third")
}
