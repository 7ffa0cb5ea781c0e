package undo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

func TestARunThatChangesNothingLeavesNoJournal(t *testing.T) {
	r := newRig(t)
	r.end()
	if _, err := Open(r.runDir, policy.Places{}); !errors.Is(err, ErrNoChanges) {
		t.Fatal(err)
	}
}

func TestAChangeFromOutsideIsLeftAloneUnlessForced(t *testing.T) {
	edits := map[string]func(*rig){
		"write":  func(r *rig) { r.write("f", "agent") },
		"delete": func(r *rig) { r.rm("f") },
		"sed -i": func(r *rig) { r.write("tmp", "agent"); r.mv("tmp", "f") },
	}
	saves := map[string]func(*rig){
		"in place":  func(r *rig) { r.user("f", "MINE!") },
		"by rename": func(r *rig) { r.user("f~", "MINE!"); r.must(os.Rename(r.path("f~"), r.path("f"))) },
		"between two steps": func(r *rig) {
			r.user("f", "MINE!")
			r.next()
			r.must(r.tryWrite("f", "", unix.O_APPEND))
		},
		"within a step": func(r *rig) { r.user("f", "MINE!"); r.must(r.tryWrite("f", "", unix.O_APPEND)) },
	}
	for editName, edit := range edits {
		for saveName, save := range saves {
			t.Run(editName+", "+saveName, func(t *testing.T) {
				r := newRig(t)
				r.user("f", "first", "g", "first")
				r.write("g", "agent")
				edit(r)
				r.settle()
				save(r)
				r.settle()
				r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"f": ChangedOutside})
				r.wantFiles("f", "MINE!", "g", "first")
				r.undoCleanly(Choice{All: true, Force: true})
				r.wantFiles("f", "first", "g", "first")
				r.undoCleanly(Choice{Steps: []policy.Step{-2}})
				r.wantFiles("f", "MINE!", "g", "first")
			})
		}
	}
}

func TestTheUsersFilesInTheRunsFolderStay(t *testing.T) {
	r := newRig(t)
	r.mkdir("new")
	r.write("new/agent", "agent")
	r.write("new/edited", "agent")
	r.end()
	r.user("new/mine", "mine", "new/edited", "mine")
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"new/edited": ChangedOutside})
	r.wantFiles("new/mine", "mine", "new/edited", "mine")
}

func TestAFolderThatTheUserHasPartlyRebuiltIsCompleted(t *testing.T) {
	r := newRig(t)
	r.user("src/tracked", "same", "src/untracked", "only copy")
	r.rm("src")
	r.end()
	r.user("src/tracked", "same")
	r.undoCleanly(Choice{Steps: []policy.Step{1}})
	r.wantFiles("src/tracked", "same", "src/untracked", "only copy")
}

func TestAnEarlierStepIsUndoneWhereItsFilesAreNow(t *testing.T) {
	r := newRig(t)
	r.user("d/edited", "first", "d/deleted", "first", "d/twice", "first")
	r.write("d/edited", "1")
	r.write("d/twice", "1")
	r.rm("d/deleted")
	r.next()
	r.mv("d", "e")
	r.write("e/twice", "\x00second") // text would conflict, and stop the whole undo
	r.end()
	r.wantLeft(r.undo(Choice{Steps: []policy.Step{1}}), map[string]Obstacle{"e/twice": ChangedLater})
	r.wantFiles("e/edited", "first", "e/deleted", "first", "e/twice", "\x00second")
}

func TestPathsChooseWhatComesBack(t *testing.T) {
	r := newRig(t)
	r.user("a", "a0", "b", "b0", "c", "c0", "d/x", "x0", "d/y", "y0", "m", "m0")
	r.write("a", "a1")
	r.write("b", "b1")
	r.rm("d", "c")
	r.mv("m", "n")
	r.next()
	r.write("tmp", "a22")
	r.mv("tmp", "a")
	r.end()
	a, b := r.path("a"), r.path("b")
	r.undoCleanly(Choice{Paths: []string{a, b}, LastSteps: map[string]policy.Step{a: 2, b: 1}})
	r.undoCleanly(Choice{Steps: []policy.Step{1}, Paths: []string{r.path("d/x"), r.path("m")}})
	r.wantFiles("a", "a1", "b", "b0", "d/x", "x0", "m", "m0")
}

func TestASymlinkIsNeverFollowed(t *testing.T) {
	for _, force := range []bool{false, true} {
		r := newRig(t)
		outside := t.TempDir()
		r.must(os.WriteFile(outside+"/f", []byte("secret"), 0o600))
		r.user("d/f", "first", "g", "first", "e/f", "first")
		r.rm("d/f", "e/f")
		r.write("g", "agent")
		r.next()
		r.rm("d", "g")
		r.do(gate.Change{Op: policy.OpSymlink, Target: outside}, "d", "")
		r.do(gate.Change{Op: policy.OpSymlink, Target: outside + "/f"}, "g", "")
		r.end()
		r.must(errors.Join(os.Remove(r.path("e")), os.Symlink(outside, r.path("e")))) // by a later run
		if left := r.undo(Choice{Steps: []policy.Step{1}, Force: force}); left["e/f"] != Blocked || !force && left["d/f"] != Blocked {
			t.Errorf("undo left %v", left)
		}
		entries, _ := os.ReadDir(outside)
		if data, _ := os.ReadFile(outside + "/f"); string(data) != "secret" || len(entries) != 1 {
			t.Fatalf("outside is now %q, %v", data, entries)
		}
	}
}

func TestADeletedFileIsSafeFromItsWriter(t *testing.T) {
	r := newRig(t)
	r.user("log", "first")
	writer, err := r.open("log", unix.O_APPEND)
	r.must(err)
	defer writer.Close()
	_, _ = writer.WriteString(" second")
	r.next()
	r.rm("log")
	r.must(writer.Truncate(0))
	r.undoCleanly(Choice{Steps: []policy.Step{2}})
	_, _ = writer.WriteString("spoiled")
	r.wantFiles("log", "first second")
	r.undoCleanly(Choice{All: true})
	r.wantFiles("log", "first")
}

func TestARestoredFileIsSafeFromItsWriter(t *testing.T) {
	r := newRig(t)
	r.user("log", "first")
	writer, err := r.open("log", unix.O_TRUNC)
	r.must(err)
	defer writer.Close()
	r.wantLeft(r.undo(Choice{Steps: []policy.Step{1}}), map[string]Obstacle{"log": InUse})
	r.undoCleanly(Choice{Steps: []policy.Step{1}, Force: true})
	_, _ = writer.WriteString("spoiled")
	r.wantFiles("log", "first")
}

func TestADeletedFileIsSafeFromItsOtherName(t *testing.T) {
	r := newRig(t)
	r.user("a", "first")
	r.must(os.Link(r.path("a"), r.path("b")))
	r.rm("a")
	r.end()
	r.user("b", "mine")
	r.undoCleanly(Choice{Steps: []policy.Step{1}})
	r.wantFiles("a", "first", "b", "mine")
}

func TestAWriteThatKeepsSizeAndTimeIsUndone(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	info, err := os.Stat(r.path("f"))
	r.must(err)
	file, err := r.open("f", 0)
	r.must(err)
	_, _ = file.WriteString("agent")
	r.must(errors.Join(os.Chtimes(r.path("f"), time.Time{}, info.ModTime()), file.Close()))
	r.end()
	r.undoCleanly(Choice{All: true})
	r.wantFiles("f", "first")
}

func TestTwoRunsInOneProject(t *testing.T) {
	r := newRig(t)
	r.user("a", "first", "b", "first", "both", "first")
	other := &rig{TB: t, root: r.root, runDir: r.runDir + "2", apply: gate.Apply, actor: r.actor}
	other.launch()
	r.rm("a")
	r.write("both", "one")
	r.settle()
	other.rm("b")
	other.write("both", "other")
	other.settle()
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"both": ChangedOutside})
	other.undoCleanly(Choice{All: true})
	r.undoCleanly(Choice{All: true})
	r.wantFiles("a", "first", "b", "first", "both", "first")
}

func TestAJournalOnAnotherFileSystem(t *testing.T) {
	r := newRig(t)
	elsewhere, err := os.MkdirTemp("/dev/shm", "journal") //nolint:usetesting // it must be on another file system
	if err != nil {
		t.Skip(err)
	}
	defer func() { r.must(os.RemoveAll(elsewhere)) }()
	r.runDir = elsewhere
	r.launch()
	r.user("d/f", "first", "g", "first")
	before := r.tree()
	r.write("g", "agent")
	r.rm("d", "g")
	r.end()
	r.undoCleanly(Choice{All: true})
	r.wantTree(before)
}

func TestPathsBeyondTheKernelsLimit(t *testing.T) {
	r := newRig(t)
	deep := "."
	for len(deep) < 2*unix.PathMax {
		deep = filepath.Join(deep, strings.Repeat("d", 200))
		r.mkdir(deep)
	}
	r.write(deep+"/f", "deep")
	r.end()
	r.undoCleanly(Choice{All: true})
	if entries, _ := os.ReadDir(r.root); len(entries) > 0 {
		t.Fatal("the folder is still there")
	}
}

func TestGitObjectsStayWhileALaterCommitMayNeedThem(t *testing.T) {
	for _, commitOutside := range []bool{false, true} {
		r := newRig(t)
		r.user(".git/HEAD", "head", ".git/objects/aa/old", "old", ".git/lfs/objects/cc/dd/old", "old")
		r.write(".git/lfs/objects/cc/dd/large", "large")
		r.mkdir(".git/objects/bb")
		r.write(".git/objects/bb/new", "new")
		r.end()
		want := []string{".git/HEAD", "head", ".git/objects/aa/old", "old", ".git/lfs/objects/cc/dd/old", "old"}
		if commitOutside {
			r.user(".git/refs/heads/mine", "bbnew")
			want = append(want, ".git/refs/heads/mine", "bbnew", ".git/objects/bb/new", "new", ".git/lfs/objects/cc/dd/large", "large")
		}
		r.undoCleanly(Choice{All: true})
		r.wantFiles(want...)
	}
}

func TestAStalePreviewChangesNothing(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.write("f", "agent")
	r.end()
	h := r.history()
	preview, err := h.Preview(Choice{All: true, Force: true})
	r.must(err)
	r.user("f", "mine")
	if _, _, err := h.Undo(Choice{All: true, Force: true}, "", preview); !errors.Is(err, ErrStale) {
		t.Fatal(err)
	}
	r.wantFiles("f", "mine")
}

func TestStepsAndTotalsShowNetChanges(t *testing.T) {
	r := newRig(t)
	r.user("edited", "0", "sed", "0", "checkout", "0", "deleted", "0", "d/f", "0", "opened", "0", ".git/index", "0")
	r.write("edited", "11")
	r.write("tmp", "1")
	r.mv("tmp", "sed")
	r.rm("checkout", "deleted")
	r.write("checkout", "1")
	r.write("scratch", "1")
	r.rm("scratch")
	r.write("new", "1")
	r.next()
	r.mv("d", "e")
	r.next()
	r.write(".git/index.lock", "1")
	r.mv(".git/index.lock", ".git/index")
	r.next()
	r.must(r.tryWrite("opened", "", 0))
	r.end()
	steps, err := r.history().Steps()
	r.must(err)
	var got []string
	for _, step := range steps {
		for _, c := range step.Changes {
			got = append(got, strings.ReplaceAll(fmt.Sprint(step.Label, " ", step.IsIncidental(), " ", c.Outcome, c.From, c.Path), r.root+"/", " "))
		}
	}
	want := []string{
		"command 1 false changed checkout", "command 1 false deleted deleted", "command 1 false changed edited", "command 1 false created new",
		"command 1 false changed sed", "command 2 false moved d e", "command 3 true changed .git/index",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the steps are %q", got)
	}
	if totals := r.journal.Totals(); totals != (Totals{Changed: 4, Deleted: 1, Created: 1}) {
		t.Errorf("the totals are %+v", totals)
	}
}

func TestOnlyManyOfTheUsersFilesRaiseTheAlarm(t *testing.T) {
	r := newRig(t)
	r.mkdir("build")
	for i := range 2 * ManyFiles {
		r.user(fmt.Sprint("src/", i), "", fmt.Sprint(".git/objects/", i), "")
		r.write(fmt.Sprint("build/", i), "")
	}
	for _, folder := range []string{"build", ".git/objects", "src"} {
		r.next()
		r.rm(folder)
	}
	if !slices.Equal(r.alarms, []policy.Step{4}) {
		t.Fatalf("alarms for %v", r.alarms)
	}
}

func TestAFileThatLosesOneNameIsStillTheRunsToChange(t *testing.T) {
	for _, opened := range [][]string{{"kept"}, {"kept", "lost"}} {
		r := newRig(t)
		r.user("kept", "before")
		r.must(os.Link(r.path("kept"), r.path("lost")))
		first := r.tree()
		var files []*os.File
		for _, name := range opened {
			file, err := r.open(name, unix.O_APPEND)
			r.must(err)
			files = append(files, file)
		}
		r.rm("lost")
		_, err := files[len(files)-1].WriteString(" and after")
		r.must(err)
		crash(r.journal)
		for _, file := range files {
			file.Close()
		}
		r.undoCleanly(Choice{All: true})
		r.wantTree(first)
	}
}

func TestAWriteAfterTheOnlyKnownNameIsGoneIsUndoneUnderTheOther(t *testing.T) {
	for _, finish := range []func(*rig){(*rig).end, func(r *rig) { crash(r.journal) }} {
		r := newRig(t)
		r.user("unknown", "before")
		r.must(os.Link(r.path("unknown"), r.path("used")))
		first := r.tree()
		file := r.hold("used", unix.O_APPEND)
		r.rm("used")
		_, _ = file.WriteString(" and after")
		finish(r)
		file.Close()
		r.undoCleanly(Choice{All: true})
		r.wantTree(first)
	}
}

func TestALateResultRecreatesNoFolder(t *testing.T) {
	r := newRig(t)
	r.do(gate.Change{Op: policy.OpMkdir, Mode: 0o700}, "private", "")
	file, err := r.open("private/open", 0)
	r.must(err)
	defer file.Close()
	made := r.tree()
	r.undoCleanly(Choice{All: true, Force: true})
	r.end()
	r.undoCleanly(Choice{Steps: []policy.Step{-1}})
	r.wantTree(made)
}

func TestAFileThatLosesItsLastNameIsNotFollowedToAnOldOne(t *testing.T) {
	r := newRig(t)
	r.user("old", "before")
	file, err := r.open("old", unix.O_APPEND)
	r.must(err)
	defer file.Close()
	r.must(os.Rename(r.path("old"), r.path("new")))
	r.write("new", "after")
	r.rm("new")
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	if len(r.journal.pending) > 0 {
		t.Error("its inode number still waits for a result, and the next file may get that number")
	}
}
