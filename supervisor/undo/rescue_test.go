package undo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

func TestARescueKeepsTheStepsOwnWork(t *testing.T) {
	r := newRig(t)
	r.user("edited", "first", "renamed", "first", "gone", "first", "history/old", "first")
	r.write("edited", "second")
	r.write("new", "new")
	r.write("history/new", "new")
	r.mv("renamed", "other")
	r.rm("gone")
	r.write("index.lock", "")
	r.write("scratch", "")
	r.rm("index.lock", "scratch")
	r.actor.Pid++
	r.write("db-journal", "hot")
	r.write("by sweeper", "new")
	r.rm("db-journal", "edited", "new", "other", "history/old", "history/new", "by sweeper")
	r.rescue()
	r.wantFiles("edited", "second", "new", "new", "other", "first", "gone", "first", "history/old", "first", "history/new", "new", "by sweeper", "new")
	r.end()
	r.undoCleanly(Choice{Steps: []policy.Step{1}})
	r.wantFiles("edited", "first", "renamed", "first", "gone", "first", "history/old", "first", "history/new", "new")
}

func TestARescueBringsBackWhatWasShredded(t *testing.T) {
	r := newRig(t)
	r.user("one", "first", "two", "second")
	for _, name := range []string{"one", "two"} {
		r.write(name, "noise")
		r.mv(name, "000")
		r.mv("000", "0")
		r.rm("0")
	}
	r.rescue()
	r.wantFiles("one", "first", "two", "second")
}

func TestARescueUntanglesShreddersThatShareAName(t *testing.T) {
	r := newRig(t)
	names := []string{"one", "two", "three", "four"}
	for _, name := range names {
		r.user(name, essay+name)
	}
	before := r.tree()
	for _, name := range names {
		r.another()
		r.write(name, "")
		if r.mv(name, "00"); name == "two" {
			r.another()
			r.mv("00", "0")
			r.rm("0")
		}
	}
	r.wantRescued(Sweep{}, nil, nil)
	r.wantTree(before)
}

const essay = "A first line of some length.\nA second line, which is longer still.\nAnd a third.\n"

// another goes on in the same step, in a new process.
func (r *rig) another() { r.actor.Pid++ }

func (r *rig) wantRescued(sweep Sweep, lost, edited []string) {
	r.Helper()
	sweep.Actor = r.actor
	got, err := r.journal.Rescue(sweep, []string{r.root})
	r.must(err)
	for _, paths := range [][]string{got.Lost, got.Edited} {
		for i := range paths {
			paths[i] = strings.TrimPrefix(paths[i], r.root+"/")
		}
	}
	if !slices.Equal(got.Lost, lost) || !slices.Equal(got.Edited, edited) {
		r.Errorf("lost %q and edited %q, want %q and %q", got.Lost, got.Edited, lost, edited)
	}
}

func TestARescueTakesBackWipesAndKeepsEdits(t *testing.T) {
	r := newRig(t)
	r.user("emptied", essay, "edited", essay, "both", essay, "gone", essay, "midway", essay, "rewritten", essay)
	r.write("edited", essay+"more")
	r.write("both", essay+"more")
	r.write("rewritten", "Quite another text, that shares no line with the old one.")
	r.write("new", essay)
	r.another()
	for _, name := range []string{"emptied", "both", "gone", "midway", "new"} {
		r.write(name, "")
	}
	r.mv("midway", "000")
	r.another()
	r.rm("gone")
	r.wantRescued(Sweep{}, nil, []string{"both", "edited", "rewritten"})
	r.wantFiles("emptied", essay, "edited", essay+"more", "both", essay+"more", "gone", essay, "midway", essay, "new", essay,
		"rewritten", "Quite another text, that shares no line with the old one.")
	r.end()
	r.undoCleanly(Choice{Steps: []policy.Step{1}})
	r.wantFiles("emptied", essay, "edited", essay, "both", essay, "gone", essay, "midway", essay, "rewritten", essay)
}

func TestARescueOfAToolCallTakesBackRewritesToo(t *testing.T) {
	r := newRig(t)
	r.user("rewritten", essay, "edited", essay, "source", "a source", "target", essay)
	r.write("rewritten", "Quite another text, that shares no line with the old one.")
	r.write("edited", essay+"more")
	r.mv("source", "target")
	r.wantRescued(Sweep{ToolCall: true}, nil, []string{"edited"})
	r.wantFiles("rewritten", essay, "edited", essay+"more", "source", "a source", "target", essay)
}

func TestARescueLetsTheOwnerBackIn(t *testing.T) {
	r := newRig(t)
	r.user("closed/file", essay, "script", essay, "renamed", essay)
	before := r.tree()
	r.do(gate.Change{Op: policy.OpChmod}, "closed/file", "")
	r.do(gate.Change{Op: policy.OpChmod, Mode: 0o600}, "closed", "")
	r.do(gate.Change{Op: policy.OpChmod, Mode: 0o755}, "script", "")
	r.mv("renamed", "other")
	r.wantRescued(Sweep{}, nil, []string{"renamed", "script"})
	if now := r.tree(); now["closed"] != before["closed"] || now["closed/file"] != before["closed/file"] || now["script"] == before["script"] {
		r.Errorf("the modes are %q", now)
	}
}

func TestARescueTakesBackOneTextWrittenOverManyFiles(t *testing.T) {
	r := newRig(t)
	r.user("a", essay, "b", essay, "c", essay)
	for _, name := range []string{"a", "b", "c"} {
		r.write(name, "gone")
	}
	r.wantRescued(Sweep{}, nil, nil)
	r.wantFiles("a", essay, "b", essay, "c", essay)
}

func TestARescueTakesBackEmptyReplacements(t *testing.T) {
	r := newRig(t)
	r.user("renamed over", essay, "made anew", essay, "then removed", essay, "saved by an editor", essay)
	for name, text := range map[string]string{"renamed over": "", "then removed": "", "saved by an editor": essay + "more"} {
		r.write("draft", text)
		r.mv("draft", name)
	}
	r.rm("made anew")
	r.write("made anew", "")
	r.another()
	r.rm("then removed")
	r.wantRescued(Sweep{}, nil, []string{"saved by an editor"})
	r.wantFiles("renamed over", essay, "made anew", essay, "then removed", essay, "saved by an editor", essay+"more")
}

func TestARescueReportsWhatItCouldNotBringBack(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Exempt = func(path string) bool { return strings.HasSuffix(path, "exempt") } })
	r.user("exempt", essay, "damaged", essay, "sound", essay)
	r.write("damaged", "")
	copies, err := filepath.Glob(r.runDir + "/" + folderName + "/*.copy")
	r.must(err)
	r.must(os.WriteFile(copies[0], []byte(strings.ToUpper(essay)), 0o600))
	r.write("exempt", "")
	r.write("sound", "")
	r.wantRescued(Sweep{}, []string{"damaged", "exempt"}, nil)
	r.wantFiles("exempt", "", "damaged", "", "sound", essay)
}

func TestARescueLeavesAWriteFromOutside(t *testing.T) {
	r := newRig(t)
	r.user("notes", essay)
	r.write("notes", essay+"more")
	r.settle()
	r.user("notes", "What the user has typed since, in an editor outside.")
	_, err := r.journal.Rescue(Sweep{Actor: r.actor, ToolCall: true}, nil)
	r.must(err)
	r.wantFiles("notes", "What the user has typed since, in an editor outside.")
}

func TestARescueGivesAWriterItsFileBack(t *testing.T) {
	for _, name := range []string{"log", "history/log"} {
		r := newRig(t)
		r.user(name, "1")
		writer, err := r.open(name, unix.O_APPEND)
		r.must(err)
		defer writer.Close()
		r.next()
		r.rm(name)
		_, _ = writer.WriteString("2")
		r.rescue()
		_, _ = writer.WriteString("3")
		r.wantFiles(name, "123")
	}
}

func TestARescueJoinsATranscriptThatTheHarnessBeganAgain(t *testing.T) {
	r := newRig(t)
	r.user("history/log", "1", "history/twice", "1", "history/rewritten", "1")
	r.rm("history/log", "history/twice", "history/rewritten")
	sweeper := r.actor
	r.actor = Actor{Pid: 2, Step: sweeper.Step, Harness: true}
	writer, err := r.open("history/log", unix.O_APPEND)
	r.must(err)
	defer writer.Close()
	_, _ = writer.WriteString("2")
	r.must(r.tryWrite("history/twice", "2", unix.O_APPEND))
	r.write("history/rewritten", "12")
	r.actor = sweeper
	r.rm("history/twice")
	r.rescue()
	_, _ = writer.WriteString("3")
	r.rescue()
	r.wantFiles("history/log", "123", "history/twice", "12", "history/rewritten", "12")
}

func TestARescueReportsATranscriptThatIsTooLargeToJoin(t *testing.T) {
	r := newRig(t)
	r.user("history/log", "1")
	r.rm("history/log")
	r.must(r.tryWrite("history/log", "2", unix.O_APPEND))
	r.must(os.Truncate(r.path("history/log"), maxNewLog+1))
	if got, err := r.journal.Rescue(Sweep{Actor: r.actor}, nil); err != nil || !slices.Equal(got.Lost, []string{r.path("history/log")}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestARescueKeepsBothPartsOfATranscriptOnAFullDisk(t *testing.T) {
	if ranInChild(t) {
		return
	}
	r := newRig(t)
	old, later := strings.Repeat("1", 1<<20), strings.Repeat("2", 1<<20)
	r.user("history/log", old)
	r.rm("history/log")
	r.must(r.tryWrite("history/log", later, unix.O_APPEND))
	var limit unix.Rlimit
	r.must(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	r.must(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 3 << 19, Max: limit.Max}))
	got, err := r.journal.Rescue(Sweep{Actor: r.actor}, nil)
	r.must(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
	if err != nil || !slices.Equal(got.Lost, []string{r.path("history/log")}) {
		t.Errorf("got %+v, %v", got, err)
	}
	r.wantFiles("history/log", later)
	r.rescue()
	r.wantFiles("history/log", old+later)
}

func TestARescueOverwritesNothingAndLeavesOtherStepsAlone(t *testing.T) {
	r := newRig(t)
	r.user("earlier", "first", "remade", "first", "mine", "first", "d/f", "first")
	r.rm("earlier")
	r.next()
	r.rm("remade", "mine", "d")
	r.write("remade", "second")
	r.do(gate.Change{Op: policy.OpMkdir, Mode: 0o755}, "d", "")
	r.write("d/g", "second")
	r.user("mine", "mine")
	_, err := r.journal.Rescue(Sweep{Actor: r.actor}, nil)
	r.must(err)
	r.wantFiles("remade", "second", "mine", "mine", "d/f", "first", "d/g", "second")
}

func TestARescueReversesASweepByRenames(t *testing.T) {
	r := newRig(t)
	r.user("a", "first", "d/f", "first")
	r.mkdir("trash")
	r.mv("a", "trash/a")
	r.mv("d", "trash/d")
	_, err := r.journal.Rescue(Sweep{Actor: r.actor, Renames: true}, nil)
	r.must(err)
	r.wantFiles("a", "first", "d/f", "first")
}

func TestARescueNamesAFileThatTheUserHasMadeAnew(t *testing.T) {
	r := newRig(t)
	r.user("notes", "first", "same", "first", "other", "first")
	r.rm("notes", "same", "other")
	r.user("notes", "one more line", "same", "first")
	rescued, err := r.journal.Rescue(Sweep{Actor: r.actor}, []string{r.root})
	if r.must(err); !slices.Equal(rescued.Lost, []string{r.path("notes")}) {
		t.Errorf("not back: %q", rescued.Lost)
	}
	r.wantFiles("notes", "one more line", "same", "first", "other", "first")
}
