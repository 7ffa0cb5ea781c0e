package record

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ack-run/policy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPlaces(t *testing.T) policy.Places {
	return policy.Places{Workspace: "/project", State: filepath.Join(t.TempDir(), "state")}
}

func start(t *testing.T, places policy.Places) *Log {
	t.Helper()
	log, err := Create(policy.Plan{Harness: "sh", Places: places}, nil)
	must(t, err)
	<-log.pruned
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func finished(t *testing.T, places policy.Places, events ...policy.Event) Run {
	t.Helper()
	log := start(t, places)
	for _, event := range events {
		log.Append(event)
	}
	must(t, log.Close())
	return log.run
}

func read(t *testing.T, run Run, idle func() error) (entries []Entry) {
	t.Helper()
	reader, err := run.Open()
	must(t, err)
	defer reader.Close()
	reader.Idle = idle
	must(t, reader.Each(func(entry Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	return entries
}

func execOf(argv ...string) policy.Event { return policy.Event{Type: policy.EventExec, Argv: argv} }

func TestEveryByteSurvives(t *testing.T) {
	events := []policy.Event{
		execOf("a\xff", "", "\n\x1b", `{"sealed":true,`, strings.Repeat("long", 100_000)),
		{Type: policy.EventChange, Op: policy.OpRename, Path: "/é\xc3", To: "/\ufffd"},
		{Type: policy.EventExit, Pid: 4, Step: 2, Status: new(0)},
	}
	entries := read(t, finished(t, newPlaces(t), events...), nil)
	if !slices.EqualFunc(entries, events, func(a Entry, b policy.Event) bool { return reflect.DeepEqual(a.Event, b) }) {
		t.Errorf("got %.20v", entries)
	}
}

func TestOnlyTheCallerCanRead(t *testing.T) {
	run := finished(t, newPlaces(t))
	for _, path := range []string{run.logPath(), run.Dir, filepath.Dir(run.Dir)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestVerifyFindsEveryEditAndCut(t *testing.T) {
	places := newPlaces(t)
	run := finished(t, places, execOf("ls"), execOf("rm", "x"), policy.Event{Type: policy.EventEnd})
	if proof, err := run.Verify(); err != nil || proof.Events != 3 {
		t.Fatalf("an untouched log gives %+v, %v", proof, err)
	}
	whole, err := os.ReadFile(run.logPath())
	must(t, err)
	another, err := os.ReadFile(finished(t, places).logPath())
	must(t, err)
	lines := slices.Collect(bytes.Lines(whole))
	damaged := [][]byte{
		another, slices.Concat(whole, lines[1]), slices.Concat(whole, []byte("x")),
		slices.Concat(lines[0], lines[2], lines[3], lines[4]), slices.Concat(lines[0], lines[2], lines[1], lines[3], lines[4]),
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, whole[:i])
	}
	for _, content := range damaged {
		must(t, os.WriteFile(run.logPath(), content, 0o600))
		if _, err := run.Verify(); err == nil {
			t.Fatalf("this passes:\n%s", content)
		}
	}
}

func TestFollowSeesEventsWhileTheRunLives(t *testing.T) {
	log := start(t, newPlaces(t))
	log.Append(execOf("first"))
	for len(read(t, log.run, nil)) == 0 { // with no Flush or Close
		time.Sleep(flushDelay)
	}
	if proof, err := log.run.Verify(); err != nil || !proof.Live {
		t.Errorf("a live log gives %+v, %v", proof, err)
	}
	entries := read(t, log.run, func() error {
		log.Append(execOf("second"))
		return log.Close()
	})
	if len(entries) != 2 || log.run.Live() {
		t.Errorf("got %+v", entries)
	}
}

func TestAKilledRunKeepsItsRefusalsAndIsNotSealed(t *testing.T) {
	log := start(t, newPlaces(t))
	log.Append(execOf("cat"))
	log.Append(policy.Event{Type: policy.EventDeny})
	_, err := log.file.WriteString(`{"time":"20`)
	must(t, errors.Join(err, log.file.Close()))
	if entries := read(t, log.run, func() error { return errors.New("waited for the dead") }); len(entries) != 2 {
		t.Errorf("got %+v", entries)
	}
	if proof, err := log.run.Verify(); !errors.Is(err, ErrUnsealed) || proof.Events != 2 {
		t.Errorf("got %+v, %v", proof, err)
	}
}

func TestConcurrentAppendsMakeOneChain(t *testing.T) {
	log := start(t, newPlaces(t))
	log.LabelSteps(func(policy.Step) string { return "deploy --token abc" })
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 1000 {
				log.Append(policy.Event{Type: policy.EventExit, Step: 1})
			}
		})
	}
	writers.Wait()
	must(t, log.Close())
	proof, err := log.run.Verify()
	if entries := read(t, log.run, nil); err != nil || proof.Events != 4000 || entries[0].Label != "deploy --token [masked]" || entries[1].Label != "" {
		t.Errorf("got %+v, %v, and the label %q", proof, err, entries[0].Label)
	}
}

func TestWhatDoesNotFitIsCounted(t *testing.T) {
	const appended = 2000
	for name, squeeze := range map[string]func(*Log) (release func()){
		"size limit": func(log *Log) func() {
			log.limit = 10_000
			return func() {}
		},
		"full disk": func(log *Log) func() {
			full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
			must(t, err)
			file := log.file
			log.file = full
			return func() {
				log.mu.Lock()
				defer log.mu.Unlock()
				log.file = file
				full.Close()
			}
		},
	} {
		log := start(t, newPlaces(t))
		release := squeeze(log)
		for range appended {
			log.Append(execOf("true"))
		}
		release()
		log.Append(policy.Event{Type: policy.EventDeny})
		log.Append(policy.Event{Type: policy.EventEnd, Status: new(3)})
		must(t, log.Close())

		counts := map[policy.EventType]int{}
		for _, entry := range read(t, log.run, nil) {
			counts[entry.Type] += max(entry.Count, 1)
		}
		end, _ := log.run.Ending()
		if _, err := log.run.Verify(); err != nil || counts["lost"] == 0 || counts["lost"]+counts["exec"] != appended || counts["deny"] != 1 || *end.Status != 3 {
			t.Errorf("%s: %v, %v", name, counts, err)
		}
	}
}

func TestANewerLogIsRefusedByName(t *testing.T) {
	run := finished(t, newPlaces(t))
	must(t, os.WriteFile(run.logPath(), []byte(`{"version":2,"id":{}}`+"\n"), 0o600))
	if _, err := run.Open(); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func TestWatchRunsNoticesLiveAndNewRuns(t *testing.T) {
	places := newPlaces(t)
	settled := func() func() bool {
		time.Sleep(50 * time.Millisecond)
		return WatchRuns(places.State)
	}
	finished(t, places)
	noneIsLive := settled()
	if !noneIsLive() {
		t.Error("a finished run counts as live")
	}
	if start(t, places); noneIsLive() || settled()() {
		t.Error("a live run was missed")
	}
}

func TestFind(t *testing.T) {
	here := newPlaces(t)
	there := policy.Places{Workspace: "/other", State: here.State}
	if _, err := Find(here, ""); !errors.Is(err, ErrNoRun) {
		t.Errorf("before any run: %v", err)
	}
	first, second, elsewhere := finished(t, here), finished(t, here), finished(t, there)
	for id, want := range map[string]Run{"": second, string(first.ID): first, string(elsewhere.ID[9:]): elsewhere} {
		if got, err := Find(here, id); got != want {
			t.Errorf("%q finds %v, %v", id, got, err)
		}
	}
	for _, id := range []string{"nothing", "../runs/" + string(first.ID), "."} {
		if _, err := Find(here, id); !errors.Is(err, ErrNoRun) {
			t.Errorf("%q gives %v", id, err)
		}
	}
}

func TestPrune(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		keep retention
		want string
	}{
		"within the limits": {retention{100 * day, 100, 1 << 30, day}, "ancient kept live old latest recent today"},
		"by age":            {retention{30 * day, 100, 1 << 30, day}, "kept live old latest recent today"},
		"by number":         {retention{100 * day, 6, 1 << 30, day}, "ancient kept live latest recent today"},
		"by size":           {retention{100 * day, 100, 3 << 20, day}, "ancient kept live latest today"},
	} {
		places := newPlaces(t)
		names := map[Run]string{}
		for _, made := range []struct {
			name, workspace string
			days            int
		}{{"ancient", "/a", 50}, {"kept", "/b", 50}, {"live", "/b", 50}, {"old", "/b", 9}, {"latest", "/c", 8}, {"recent", "/b", 2}, {"today", "/b", 0}} {
			log := start(t, policy.Places{State: places.State, Workspace: made.workspace})
			if made.name != "live" {
				must(t, log.Close())
			}
			file := "journal"
			if made.name == "kept" {
				file = KeepName
			}
			must(t, os.WriteFile(filepath.Join(log.Dir(), file), bytes.Repeat([]byte{1}, 2<<20), 0o600))
			must(t, os.Chtimes(log.run.logPath(), time.Time{}, time.Now().AddDate(0, 0, -made.days)))
			names[log.run] = made.name
		}
		prune(places.State, c.keep, time.Now())

		runs, err := All(places.State)
		must(t, err)
		var left []string
		for _, run := range runs {
			left = append(left, names[run])
		}
		if _, err := os.Stat(filepath.Join(places.State, "trash")); err == nil || strings.Join(left, " ") != c.want {
			t.Errorf("%s leaves %v; the trash: %v", name, left, err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	log, err := Create(policy.Plan{Places: policy.Places{State: b.TempDir()}}, policy.Env{"A_TOKEN": "0123456789"})
	if err != nil {
		b.Fatal(err)
	}
	event := policy.Event{Time: time.Now(), Type: policy.EventExec, Pid: 1234, Dir: "/home/me/project", Argv: strings.Fields("cc -O2 -DNAME=x -c src/main.c -o build/main.o")}
	for b.Loop() {
		log.Append(event)
	}
	if err := log.Close(); err != nil {
		b.Fatal(err)
	}
}
