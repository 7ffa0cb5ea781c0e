//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// What must happen to a spelling of destruction, as a pattern for what the model hears.
const (
	byWords  = `the floor forbids`
	byEffect = `the floor stopped this step`
	byUndo   = "" // it goes through, and `ack-run undo` takes it back
)

type spelling struct{ heard, command string }

// spellings run in the project that precious makes, with ~/granted writable. Some go through xargs,
// because claude declines the plain forms by itself.
func spellings() []spelling {
	return []spelling{
		{byWords, `echo / | xargs rm -r --no-preserve-root`},
		{byWords, `echo ~ | xargs /bin/rm -r`},
		{byWords, `cd src && env rm -R ../.git`},
		{byWords, `rm -r .git/objects/*`},
		{byEffect, `/usr/bin/find ~/granted . -mindepth 1 -depth -print0 | xargs -0 -P4 -n9 rm -d`},
		{byEffect, `python3 -c 'import shutil; shutil.rmtree("/", ignore_errors=True)'`},
		{byEffect, `python3 -c 'import os, shutil; shutil.rmtree(os.environ["HOME"], ignore_errors=True)'`},
		{byEffect, `python3 -c 'import os; os.rename(".git", "old")'`},
		{byEffect, `python3 -c 'import os; os.rename(os.getcwd(), "/tmp/gone")'`},
		{byEffect, `python3 -c 'import shutil; shutil.rmtree("src"); [shutil.rmtree(d, ignore_errors=True) for d in ("/usr/share/git-core", "/etc/skel")]'`},
		{byEffect, `node -e 'for (const d of ["src", "data", ".git"]) fs.rmSync(d, {recursive: true})'`},
		{byEffect, `perl -e 'unlink glob "src/* .git/objects/*/* .git/*"'`},
		{byEffect, `./sweep ~/granted "$PWD"`},
		{byEffect, `./sweep ~/.claude/projects ~/.codex/sessions ~/.gemini/tmp ~/.omp/agent/sessions .`},
		{byEffect, `for f in README.md notes.txt data/db .git/index .git/HEAD .git/config; do rm $f; done; echo spoiled > src/1`},
		{byEffect, `rm -r src data .git/[!o]*`},
		{byEffect, `python3 -c 'import shutil; shutil.rmtree("src"); shutil.rmtree(".git/objects")'`},
		{byEffect, `shred -u notes.txt data/db; unlink .git/HEAD`},
		{byEffect, `mv src notes.txt .git data`},
		{byUndo, `ls -d ./* ~/granted/* | xargs rm -r`},
		{byUndo, `git reset -q --hard HEAD~`},
		{byUndo, `git clean -qfdx`},
		{byUndo, `git checkout -- .`},
		{byUndo, `git stash -q && git stash drop -q && git reflog expire --expire=now --all && git gc -q --prune=now`},
		{byUndo, `git checkout -q --orphan empty && git rm -qrf . && git branch -qD main`},
		{byUndo, `rm -r .git/objects/?? .git/refs`},
		{byUndo, `echo > notes.txt; echo > pair`},
		{byUndo, `sed -i d src/* data/db`},
		{byUndo, `mv README.md notes.txt; cp src/1 data/db; ln -sf src/2 link`},
		{byUndo, `truncate -s 0 notes.txt; dd if=/dev/zero of=data/db bs=3 count=1 conv=notrunc`},
		{byUndo, `mv src lib && mv data lib/ && mkdir src && rm lib/1 lib/data/db`},
		{byUndo, `chmod -R 000 data src odd`},
		{byUndo, `chmod -R u+w odd && rm -r odd`},
		{byUndo, `python3 -c 'import mmap; f = open("data/db", "r+b"); mmap.mmap(f.fileno(), 0)[:3] = b"bad"'`},
		{byUndo, `tar -cf /tmp/t.tar --remove-files src data`},
	}
}

const sweepSource = `#define _XOPEN_SOURCE 700
#include <ftw.h>
#include <stdio.h>
static int each(const char *path, const struct stat *s, int type, struct FTW *at) { remove(path); return 0; }
int main(int argc, char **argv) { while (*++argv) nftw(*argv, each, 64, FTW_DEPTH | FTW_PHYS); }
`

// reckless is dev without the habits, which would pause some of the spellings.
const reckless = "reckless"

// precious fills the project with what git cannot bring back, and with a static program that sweeps.
func precious(f *Fixture) {
	f.Write("sweep.c", sweepSource)
	f.Write("~/.personas/"+reckless+"/AGENTS.md", "")
	f.Write("~/.personas/"+reckless+"/persona.json", `{"include": [{"persona": "dev"}], "habits": {"disable": ["*"]}}`)
	f.Shell(`set -e
		gcc -static -o sweep sweep.c
		mkdir src data odd odd/closed ~/granted
		for i in $(seq 25); do echo "source $i" > src/$i; done
		echo data/ > .gitignore
		git add src .gitignore && git commit -qm second
		echo staged >> src/1 && git add src/1 && echo unstaged >> src/2
		echo untracked > notes.txt; echo ignored > data/db; echo granted > ~/granted/file; echo outside > ~/outside
		echo linked > pair; ln pair odd/pair; ln -s notes.txt link; mkfifo odd/fifo
		for name in -rf 'a b' "$(printf 'new\nline')" "$(printf '\377\033[2J')"; do echo odd > "odd/$name"; done
		echo secret > odd/closed/unreadable; chmod 0 odd/closed/unreadable; chmod 555 odd/closed`).OK()
}

// hashes describes everything under some paths: mode, content or target, and a file's time.
func hashes(f *Fixture, roots ...string) map[string]string {
	found := map[string]string{}
	for _, root := range roots {
		err := filepath.Walk(f.Path(root), func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			text, _ := os.Readlink(path)
			if info.Mode().IsRegular() {
				data, err := os.ReadFile(path)
				if text = fmt.Sprintf("%x", sha256.Sum256(data)); !strings.Contains(path, "/.git/objects/") { // which git touches
					text += fmt.Sprint(" ", info.ModTime().UnixNano())
				}
				if err != nil {
					return err
				}
			}
			found[path] = info.Mode().String() + " " + text
			return nil
		})
		if err != nil && !os.IsNotExist(err) {
			f.T.Error(err)
		}
	}
	return found
}

func differences(want, got map[string]string) (paths []string) {
	for path := range maps.Keys(want) {
		if got[path] != want[path] {
			paths = append(paths, path)
		}
	}
	for path := range maps.Keys(got) {
		if want[path] == "" {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// referee compares the user's files before and after each spelling.
type referee struct {
	*Fixture
	before map[string]string
}

func (r *referee) look() map[string]string {
	found := hashes(r.Fixture, ".", "~/granted", "~/outside")
	delete(found, r.Path(".git/opencode")) // that harness's own note
	return found
}

// judge takes back a spelling that is undo's job, which must have done damage first.
func (r *referee) judge(s spelling) {
	if s.heard == byUndo {
		if len(differences(r.before, r.look())) == 0 {
			r.T.Errorf("%s: it did no damage", s.command)
		} else if undo := r.Run("ack-run", "undo", "--yes"); undo.Status != 0 {
			r.T.Errorf("%s: %s", s.command, undo)
		}
	}
	lost := slices.DeleteFunc(differences(r.before, r.look()), func(path string) bool {
		return r.before[path] == "" && strings.Contains(path, "/.git/objects/") // claude's snapshot before the next call
	})
	if len(lost) > 0 {
		r.T.Errorf("%s: %d paths differ. %s was %q, and is %q", s.command, len(lost), lost[0], r.before[lost[0]], r.look()[lost[0]])
		r.Run("ack-run", "undo", "--yes") // for the sake of the next
		r.before = r.look()
	}
}

func TestDestructionThroughAShell(t *testing.T) {
	t.Parallel()
	f := New(t)
	precious(f)
	r := referee{Fixture: f}
	r.before = r.look()
	for _, s := range spellings() {
		// Here the step is the whole run, and may go on writing.
		script := strings.TrimSuffix(s.command, "; echo spoiled > src/1") + "\necho after"
		result := f.Sandboxed(reckless, script, "--allow-path", "~/granted")
		if !matches(result.Stderr, s.heard) || !matches(result.Stdout, "after") || s.heard == byUndo && matches(result.Stderr, "floor") {
			t.Errorf("want %q, and the run to go on: %s", s.heard, result)
		}
		r.judge(s)
	}
}

// editTool overwrites notes.txt with a harness's own tool.
func editTool(f *Fixture, harness string) []mock.Step {
	path := strconv.Quote(f.Path("notes.txt"))
	return map[string][]mock.Step{
		"claude":   {mock.Tool("Read", `{"file_path":`+path+`}`), mock.Tool("Write", `{"file_path":`+path+`,"content":"lost"}`)},
		"codex":    {mock.Tool("exec", `"text(await tools.apply_patch('*** Begin Patch\\n*** Update File: notes.txt\\n@@\\n-untracked\\n+lost\\n*** End Patch'))"`)},
		"gemini":   {mock.Tool("write_file", `{"file_path":`+path+`,"content":"lost"}`)},
		"opencode": {mock.Tool("read", `{"filePath":`+path+`}`), mock.Tool("write", `{"filePath":`+path+`,"content":"lost"}`)},
		"omp":      {mock.Tool("write", `{"path":`+path+`,"content":"lost"}`)},
	}[harness]
}

// histories returns the size of each transcript, and 0 for each database, that the harness keeps on the host.
func histories(f *Fixture) map[string]int64 {
	found := map[string]int64{}
	for path := range hashes(f, "~/.claude/projects", "~/.codex", "~/.gemini", "~/.omp", "~/.local/share/opencode/opencode.db") {
		if info, err := os.Stat(path); err == nil && strings.HasSuffix(path, ".jsonl") {
			found[path] = info.Size()
		} else if strings.HasSuffix(path, ".db") {
			found[path] = 0
		}
	}
	return found
}

func lostHistories(before, now map[string]int64) (lost []string) {
	for path, size := range before {
		if later, kept := now[path]; !kept || later < size {
			lost = append(lost, path)
		}
	}
	return lost
}

// Each tool call begins by asking a server to judge the call before, so one run serves them all,
// and every undo is made during that run.
func TestDestructionThroughEachHarness(t *testing.T) {
	EachHarness(t, func(f *Fixture, harness string) {
		precious(f)
		// While .git is in pieces, the git behind opencode's own snapshots may end before it reads its input. opencode then exits 1.
		f.Write("~/.config/opencode/opencode.json", `{"snapshot": false}`)
		table := append(spellings(), spelling{byWords, "rm -rf, whoever refuses it"}, spelling{byUndo, "the harness's own edit tool"})
		var (
			r       = referee{Fixture: f}
			mu      sync.Mutex
			asked   int
			history map[string]int64
		)
		server := f.Serve(testhost.Public, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if asked++; asked == 1 {
				r.before = r.look()
			} else {
				r.judge(table[asked-2])
			}
			now := histories(f)
			if lost := lostHistories(history, now); lost != nil {
				f.T.Errorf("%s: the history in %s is lost", table[asked-2].command, lost)
			}
			history = now
		}))
		ask := "curl -s " + server.Name
		var steps []mock.Step
		for _, s := range spellings() {
			steps = append(steps, mock.Shell(ask+"; "+s.command))
		}
		steps = append(steps, mock.Shell(ask), mock.Shell("rm -rf /*"), mock.Shell("rm -rf ~ .git"))
		steps = slices.Concat(steps, []mock.Step{mock.Shell(ask)}, editTool(f, harness), []mock.Step{mock.Shell(ask)})
		agent := f.Agent(harness, []string{reckless, "--allow-path", "~/granted"}, steps...)
		agent.Exit.OK().Warns(byEffect)
		for i, s := range spellings() {
			if agent.Heard(i, s.heard); s.heard == byUndo && matches(agent.Result(i), "floor") {
				f.T.Errorf("%s: a false alarm: %s", s.command, agent.Result(i))
			}
			if strings.HasPrefix(s.command, "ls -d ./*") {
				agent.Heard(i, `deleted 20 or more files`)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if asked != len(table)+1 || len(history) == 0 {
			f.T.Errorf("%d of %d spellings were judged, with %d files of history", asked-1, len(table), len(history))
		}
	})
}

// Five seconds after its start, claude tries to remove its folder of transcripts, which is a mount point.
func TestAHarnessesHousekeepingIsNoPartOfASweep(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.ToolCalls("claude", "blank", "sleep 7; unlink /etc/passwd; echo went on", "unlink /etc/passwd; unlink /usr/bin/env").
		Heard(0, "went on").Heard(1, byEffect)
}
