package show

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const hostile = "</script><img src=x onerror=alert(1)><!--\x1b]0;title\a\r\n\u009b2J\u202e\x7f\xff\U000e0041"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func recorded(t *testing.T, plan policy.Plan, label string, events []policy.Event) record.Run {
	t.Helper()
	plan.Places.State = t.TempDir()
	log, err := record.Create(plan, nil)
	must(t, err)
	log.LabelSteps(func(policy.Step) string { return label })
	for _, event := range events {
		log.Append(event)
	}
	must(t, log.Close())
	return record.Run{ID: log.ID(), Dir: log.Dir()}
}

func open(t *testing.T, run record.Run) *record.Reader {
	t.Helper()
	log, err := run.Open()
	must(t, err)
	t.Cleanup(log.Close)
	return log
}

func texts(t *testing.T, run record.Run, style Style) (tree, report string) {
	t.Helper()
	var treeText, reportText strings.Builder
	log := open(t, run)
	must(t, log.Each(NewTree(&treeText, log.Header, style).Print))
	summary := NewReport(log.Header)
	must(t, open(t, run).Each(summary.Add))
	summary.Write(&reportText, style, false)
	return treeText.String(), reportText.String()
}

func hostileRun(t *testing.T) record.Run {
	t.Helper()
	var events []policy.Event
	for _, kind := range []policy.EventType{"start", "exec", "change", "connect", "deny", "floor", "habit", "lost", "exit", hostile, "end"} {
		events = append(events, policy.Event{
			Time: time.Now(), Type: kind, Step: 1, Pid: 2, Argv: []string{hostile}, Dir: hostile, Status: new(1), Op: hostile,
			Path: hostile, To: hostile, Host: hostile, Rule: hostile, Habit: hostile, Message: hostile,
		})
	}
	return recorded(t, policy.Plan{Harness: hostile, Persona: hostile, Places: policy.Places{Workspace: hostile}}, hostile, events)
}

func TestHostileTextCannotDriveATerminal(t *testing.T) {
	run := hostileRun(t)
	tree, report := texts(t, run, Style{Colour: true, Width: 60})
	encoded, err := JSON(hostile, "")
	must(t, err)
	for _, output := range []string{tree, report, string(encoded)} {
		text := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(output, "")
		if !strings.Contains(text, "onerror") || !utf8.ValidString(text) || strings.Contains(text, "\n\\u009b") ||
			strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsGraphic(r) }) {
			t.Errorf("unsafe: %q", output)
		}
	}
	var decoded string
	if must(t, json.Unmarshal(encoded, &decoded)); decoded != strings.ToValidUTF8(hostile, "\ufffd") {
		t.Errorf("JSON gives back %q", decoded)
	}
}

func TestHostileTextAddsNoMarkup(t *testing.T) {
	var page, empty bytes.Buffer
	must(t, Page(&page, open(t, hostileRun(t))))
	must(t, Page(&empty, open(t, recorded(t, policy.Plan{}, "", nil))))
	if got, want := bytes.Count(page.Bytes(), []byte("<")), bytes.Count(empty.Bytes(), []byte("<")); got != want || !bytes.Contains(page.Bytes(), []byte("onerror")) {
		t.Errorf("the page has %d angle brackets, and an empty one %d", got, want)
	}
}

func TestTreeAndReport(t *testing.T) {
	run := recorded(t, policy.Plan{Places: policy.Places{Workspace: "/p", GitDirs: []string{"/p/.git"}}}, "make", []policy.Event{
		{Type: "start", Argv: []string{"claude"}, Dir: "/p"},
		{Type: "exec", Pid: 1, Argv: []string{"claude"}, Path: "/bin/claude", Dir: "/p"},
		{Type: "exec", Step: 1, Pid: 2, Ppid: 1, Argv: []string{"make"}, Path: "/bin/make", Dir: "/p"},
		{Type: "exec", Step: 1, Pid: 3, Ppid: 2, Argv: []string{"cc", "a b.c"}, Path: "/bin/cc", Dir: "/p/src"},
		{Type: "change", Step: 1, Pid: 3, Op: "rename", Path: "/p/src/t", To: "/p/a.o"},
		{Type: "exit", Step: 1, Pid: 3, Ppid: 2, Status: new(0)},
		{Type: "connect", Step: 1, Pid: 2, Host: "example.com:443"},
		{Type: "connect", Step: 1, Pid: 2, Host: "example.com:443"},
		{Type: "deny", Step: 1, Pid: 2, Message: "refused to read"},
		{Type: "exit", Step: 1, Pid: 2, Ppid: 1, Status: new(2)},
		{Type: "end", Status: new(0)},
	})
	tree, report := texts(t, run, Style{})
	const wantTree = `
start claude
$ claude
step 1  make
│ $ make
│ │ $ cc 'a b.c'  in src
│ │ │ rename src/t → a.o
│ │ connect example.com:443
│ │ connect example.com:443
│ │ refused to read
│ │ exit 2  make
end, status 0
`
	const wantReport = `
3 commands, 1 file change, 2 connections, 1 refusal, 0 habits

step 1  make
  commands  make  exit 2
            cc 'a b.c'
  files     rename src/t → a.o
  hosts     example.com:443  ×2
  refusals  refused to read

outside any step
  commands  claude
`
	if !strings.HasSuffix(withoutTimes(tree), wantTree) {
		t.Errorf("the tree is\n%s", tree)
	}
	if !strings.HasSuffix(report, wantReport) {
		t.Errorf("the report is\n%s", report)
	}
}

func TestTheHarnesssOwnCommandsFoldUnlessTheyAreAllThatAStepRan(t *testing.T) {
	own := func(step policy.Step, pid int, argv ...string) policy.Event {
		return policy.Event{Type: "exec", Step: step, Pid: pid, Ppid: 1, Argv: argv, Path: argv[0], Incidental: step != 0}
	}
	tree, _ := texts(t, recorded(t, policy.Plan{}, "work", []policy.Event{
		own(0, 2, "git", "status"), own(0, 3, policy.SelfPath, "hook", "Stop"),
		own(1, 4, "git", "diff"), own(1, 5, "rg"), {Type: "exec", Step: 1, Pid: 6, Ppid: 1, Argv: []string{"work"}},
		own(2, 7, "rm", "x"), {Type: "end", Status: new(0)},
	}), Style{})
	const want = `
│ … 1 command of the harness's own: git
step 1  work
│ … 2 commands of the harness's own: git, rg
│ $ work
step 2  work
│ $ rm x
end, status 0
`
	if !strings.HasSuffix(withoutTimes(tree), want) {
		t.Errorf("the tree is\n%s", tree)
	}
}

func TestGitsOwnFilesAndTheHarnesssRefusalsFold(t *testing.T) {
	run := recorded(t, policy.Plan{Places: policy.Places{Workspace: "/p", GitDirs: []string{"/p/.git"}}}, "git", []policy.Event{
		{Type: "exec", Step: 1, Pid: 2, Ppid: 1, Argv: []string{"git"}, Path: "/bin/git"},
		{Type: "change", Step: 1, Pid: 2, Op: "create", Path: "/p/.git/index.lock"},
		{Type: "change", Step: 1, Pid: 2, Op: "delete", Path: "/p/.git/index.lock"},
		{Type: "change", Step: 1, Pid: 2, Op: "write", Path: "/p/.git/config", Rule: "held"},
		{Type: "deny", Step: 1, Pid: 9, Message: "refused to read", Incidental: true},
		{Type: "habit", Step: 1, Pid: 3, Ppid: 2, Argv: []string{"rm", "x"}, Habit: "h", Rule: "pause", Message: "Habit h: one\ntwo"},
	})
	tree, report := texts(t, run, Style{})
	const want = "│ $ git\n│ │ 2 changes in .git\n│ │ write .git/config\n│ … 1 refusal of the harness's own\n│ │ habit h (pause) at rm x: one two\n"
	if !strings.HasSuffix(withoutTimes(tree), want) || !strings.Contains(report, "the harness itself was refused to read") {
		t.Errorf("got\n%s\n%s", tree, report)
	}
}

func withoutTimes(tree string) string {
	return regexp.MustCompile(`\d\d:\d\d:\d\d  `).ReplaceAllString(tree, "")
}
