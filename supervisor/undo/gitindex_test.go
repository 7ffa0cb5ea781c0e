package undo

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// indexOf makes an index of version 2 with one entry, whose time is a digit.
func indexOf(name string, mtime byte) string {
	entry := make([]byte, (62+len(name)+8)&^7)
	entry[11], entry[26], entry[61] = mtime, 0x81, byte(len(name))
	copy(entry[62:], name)
	return "DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + string(entry) + strings.Repeat("\x00", 20)
}

func sumOf(data []byte) indexSum { return sumIndex(bytes.NewReader(data), int64(len(data))) }

func TestOnlyStagingChangesTheSumOfAnIndex(t *testing.T) {
	for _, setUp := range []string{
		"git init -q", "git init -q --object-format=sha256", "git init -q; git config feature.manyFiles true",
		"git init -q --object-format=sha256; git config index.version 4; git config index.threads 2",
	} {
		folder := t.TempDir()
		after := func(script string) (indexSum, []byte) {
			t.Helper()
			command := exec.CommandContext(t.Context(), "sh", "-ec", script)
			command.Dir, command.Env = folder, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + folder, "GIT_CONFIG_NOSYSTEM=1"}
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", script, err, output)
			}
			data, _ := os.ReadFile(folder + "/.git/index")
			return sumOf(data), data
		}
		long := strings.Repeat("n", 200)
		last, _ := after(setUp + "; mkdir d; touch -d 2001-01-01 a bb ccc dddd d/" + long + " e; git add -A")
		for _, stage := range []string{
			"git mv bb bc", "git rm -q --cached e", "git add -N e", "git add e", "git update-index --chmod=+x ccc",
			"echo 1 >ccc; git add ccc", "git update-index --skip-worktree dddd", "git update-index --assume-unchanged bc",
		} {
			staged, data := after(stage)
			refreshed, rewritten := after(`git write-tree; touch -d "$$ seconds ago" a new$$; git status`)
			if staged == "" || staged == last || refreshed != staged || bytes.Equal(data, rewritten) {
				t.Errorf("%s; %s: the sums are %x, %x and %x", setUp, stage, last, staged, refreshed)
			}
			last = staged
		}
		_, withOthers := after("echo 2 >sparse; echo 3 >plain; git add sparse plain; git update-index --skip-worktree sparse; git update-index --add --cacheinfo 160000,$(git write-tree),module")
		if got := stagedObjects(withOthers); len(got) != 3 {
			t.Errorf("%s: the objects are %v, and not those of ccc, plain and the empty files", setUp, got)
		}
		split, _ := after("git update-index --split-index")
		if removed, _ := after("git rm -q --cached a"); split == "" || removed == split {
			t.Errorf("%s: a removal from a split index has the sums %x and %x", setUp, split, removed)
		}
	}
}

func FuzzIndexSum(f *testing.F) {
	f.Add([]byte(indexOf("name", 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if (stagedObjects(data) == nil) != (sumOf(data) == "") {
			t.Errorf("only one of the sum and the objects is known for %q", data)
		}
		if sum := sumOf(data); sum != "" {
			if data[len(data)-1]++; sumOf(data) != sum {
				t.Errorf("the checksum counts in %q", data)
			}
		}
	})
}

func TestComparingStaging(t *testing.T) {
	for _, test := range []struct {
		name                  string
		chosen                []staging
		now                   indexSum
		onlyRefreshed, isBack bool
	}{
		{"refreshes between and after", []staging{{"a", "b"}, {"b", "c"}}, "c", true, false},
		{"staging after", []staging{{"a", "b"}}, "c", false, false},
		{"staging between", []staging{{"a", "b"}, {"c", "d"}}, "d", false, false},
		{"unstaged by hand", []staging{{"a", "b"}}, "a", false, true},
		{"only refreshes are chosen", []staging{{"a", "a"}, {"b", "b"}}, "c", false, true},
		{"an undo is chosen too", []staging{{"a", "b"}, {"b", "a"}}, "c", false, true},
		{"nothing is known", []staging{{"", ""}}, "", false, false},
		{"nothing is chosen", nil, "a", false, false},
	} {
		if onlyRefreshed, isBack := compareStaging(test.chosen, test.now); onlyRefreshed != test.onlyRefreshed || isBack != test.isBack {
			t.Errorf("%s: got %v and %v", test.name, onlyRefreshed, isBack)
		}
	}
}

func TestGitsIndexComesBackUnlessMoreThanARefreshFollowed(t *testing.T) {
	for _, test := range []struct {
		staged, alsoChanged string
		comesBack           bool
	}{
		{"agent", "unrelated", true},
		{"agent", ".git/FETCH_HEAD", true},
		{"agent", ".git/refs/remotes/origin/main", true},
		{"agent", ".git/modules/m/logs/HEAD", true},
		{"users", "unrelated", false},
		{"agent", ".git/logs/HEAD", false},
		{"agent", ".git/ORIG_HEAD", false},
	} {
		r := newRig(t)
		r.user(".git/HEAD", "head", ".git/index", indexOf("first", 1))
		r.write(".git/index.lock", indexOf("agent", 2))
		r.mv(".git/index.lock", ".git/index")
		r.must(os.Remove(r.path(".git/index"))) // before the result is taken
		r.user(".git/index", indexOf(test.staged, 3))
		r.end()
		time.Sleep(20 * time.Millisecond) // a folder's time is as coarse as the kernel's tick
		r.user(test.alsoChanged, "")
		r.undo(Choice{All: true})
		if got := r.read(".git/index"); got == indexOf("first", 1) != test.comesBack {
			t.Errorf("%+v: the index is %q", test, got)
		}
	}
}

func TestAStepWhoseIndexHasNoSumIsJudgedByItsObjects(t *testing.T) {
	for _, adds := range []bool{false, true} {
		r := newRig(t)
		r.user(".git/index", "first", ".git/objects/ab/old", "")
		r.write(".git/index.lock", "agent")
		if r.mv(".git/index.lock", ".git/index"); adds {
			r.write(".git/objects/ab/new", "")
		}
		r.end()
		steps, err := r.history().Steps()
		if r.must(err); steps[0].IsIncidental() == adds {
			t.Errorf("the step is %+v", steps[0])
		}
	}
}
