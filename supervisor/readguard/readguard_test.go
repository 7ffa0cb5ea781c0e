package readguard

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
)

func isOpen(path string, _ bool) bool { return !strings.HasSuffix(path, ".key") }

func TestOnlyVerdictsForEveryoneAreRemembered(t *testing.T) {
	g := Guard{Config: Config{IsOpen: isOpen, Admit: func(open Open) Decision {
		if isOpen(open.Path, false) || open.Tid == 7 {
			return Allow
		}
		return Deny
	}}}
	for _, row := range []struct {
		path string
		tid  int
		want Decision
	}{
		{"/p/a", 1, AllowAll}, {"/p/a.key", 1, Deny}, {"/p/a.key", 7, Allow},
		{"/p/a (deleted)", 1, Allow}, {"/p/a.key (deleted)", 1, Deny},
	} {
		if got := g.admit(Open{Open: monitor.Open{Path: row.path}, Tid: row.tid}); got != row.want {
			t.Errorf("%+v: got %v", row, got)
		}
	}
}

func TestARenameMayBeReadInTwoHalves(t *testing.T) {
	r, _ := watchedTree(t)
	for _, half := range []uint32{unix.IN_MOVED_FROM, unix.IN_MOVED_TO} {
		if !r.areHarmless(oneEvent(unix.InotifyEvent{Wd: r.watched["/a"], Mask: half, Cookie: 5})) {
			t.Errorf("the event %#x clears the marks", half)
		}
	}
	if len(r.departed) > 0 {
		t.Error("the rename still waits for its second half")
	}
	if r.areHarmless(oneEvent(unix.InotifyEvent{Wd: -1, Mask: unix.IN_Q_OVERFLOW})) {
		t.Error("lost events leave the marks")
	}
}

// guardOf makes the files in a new folder, which is the Guard's root.
func guardOf(t *testing.T, files ...string) (g *Guard, top string) {
	t.Helper()
	top = t.TempDir()
	for _, name := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(top+name), 0o700), os.WriteFile(top+name, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	root, rootErr := os.Open(top)
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err := errors.Join(rootErr, err); err != nil {
		t.Fatal(err)
	}
	g = &Guard{Config: Config{Monitor: failingMonitor{}, IsOpen: isOpen, Twin: int(root.Fd())}, ahead: newAhead()}
	g.renames = newRenames(g.Config, inotify)
	t.Cleanup(func() { g.renames.close(); root.Close() })
	return g, top
}

// markedAfter returns the paths that one open has marked in advance.
func markedAfter(g *Guard, top string, open monitor.Open) (paths []string) {
	note := func(listed piece) error {
		defer linux.CloseAll(listed.dir)
		for _, name := range listed.names {
			folder, _ := os.Readlink(linux.FdPath(listed.dir[0]))
			paths = append(paths, strings.TrimPrefix(filepath.Join(folder, name), top))
		}
		return nil
	}
	first, more := g.siblingsOf(1, open)
	if _ = note(first); more {
		_ = g.markUpcoming(note)
	}
	slices.Sort(paths)
	return paths
}

func TestOnlyAllowedFilesWithOneNameAreMarkedAhead(t *testing.T) {
	g, top := guardOf(t, "/a", "/b.key", "/c.key", "/sub/d")
	if err := os.Link(top+"/c.key", top+"/alias"); err != nil {
		t.Fatal(err)
	}
	for round := range 2 { // once the marks are cleared, all begins anew
		for i, want := range [][]string{nil, {"/a"}, nil} {
			if got := markedAfter(g, top, monitor.Open{Path: "/a"}); !slices.Equal(got, want) {
				t.Errorf("round %d, open %d: marked %q, want %q", round, i, got, want)
			}
		}
		_ = g.renames.flush()
	}
}

func TestAWalkerHasTheFoldersBelowMarked(t *testing.T) {
	g, top := guardOf(t, "/p/a", "/p/open/b", "/p/open/deep/c", "/p/mixed/d", "/p/mixed/e.key", "/p/closed.key/f", "/p/.git/g", "/p/node_modules/h")
	g.ahead.walkers.Add(1, walker{listed: 9, read: 9})
	want := []string{"/p/a", "/p/mixed/d", "/p/open", "/p/open/b", "/p/open/deep", "/p/open/deep/c"}
	if got := markedAfter(g, top, monitor.Open{Path: "/p", IsDir: true}); !slices.Equal(got, want) {
		t.Errorf("marked %q, want %q", got, want)
	}
}

func TestAListerHasOnlyFoldersMarked(t *testing.T) {
	g, top := guardOf(t, "/p/a", "/p/open/b", "/p/open/deep/c", "/p/mixed/e.key", "/p/mixed/below/d", "/p/closed.key/below/f")
	g.ahead.walkers.Add(1, walker{listed: 99})
	want := []string{"/p/mixed/below", "/p/open", "/p/open/deep"}
	if got := markedAfter(g, top, monitor.Open{Path: "/p", IsDir: true}); !slices.Equal(got, want) {
		t.Errorf("marked %q, want %q", got, want)
	}
	if got := markedAfter(g, top, monitor.Open{Path: "/p/open/b"}); !slices.Equal(got, []string{"/p/open/b"}) {
		t.Errorf("the open of a file afterwards marked %q", got)
	}
}

func TestFoldersThatAWalkPassesOverAreNotMarked(t *testing.T) {
	g, top := guardOf(t, "/p/ignored/a", "/p/reached/below/b", "/p/later/c")
	g.ahead.walkers.Add(1, walker{listed: 99})
	g.ahead.expect(visit{"/p", listsTree}, piece{folders: []string{"ignored", "reached", "later"}, next: listedWhole})
	want := []string{"/p/later", "/p/reached/below"}
	if got := markedAfter(g, top, monitor.Open{Path: "/p/reached", IsDir: true}); !slices.Equal(got, want) {
		t.Errorf("marked %q, want %q", got, want)
	}
}

func TestWhatAThreadIsTakenFor(t *testing.T) {
	for _, row := range []struct {
		opens []string // in each of many folders
		want  walk
	}{
		{[]string{"/%d/"}, listsTree},
		{[]string{"/%d/", "/%d/a"}, readsFiles},
		{[]string{"/%d/a", "/%d/b"}, readsFiles},
		{[]string{"/%d/a"}, noWalk},
		{[]string{"/node_modules/%d/a", "/node_modules/%d/b"}, noWalk},
	} {
		g, _ := guardOf(t)
		for folder := range 20 {
			for _, open := range row.opens {
				path, isDir := strings.CutSuffix(fmt.Sprintf(open, folder), "/")
				g.siblingsOf(1, monitor.Open{Path: path, IsDir: isDir})
			}
		}
		if w, _ := g.ahead.walkers.Get(1); w.walk() != row.want {
			t.Errorf("%q: got %v, want %v", row.opens, w.walk(), row.want)
		}
	}
}

func TestAReaderThatListsNothingHasOnlyTheFoldersBelowMarked(t *testing.T) {
	g, top := guardOf(t, "/p/a", "/p/below/b", "/elsewhere/c")
	g.ahead.walkers.Add(1, walker{entered: 9, stayed: 9})
	g.ahead.upcoming = []visit{{"/elsewhere", readsFiles}}
	want := []string{"/p/a", "/p/below", "/p/below/b"}
	if got := markedAfter(g, top, monitor.Open{Path: "/p/a"}); !slices.Equal(got, want) {
		t.Errorf("marked %q, want %q", got, want)
	}
}

func TestOneOpenMarksABoundedNumberOfFolders(t *testing.T) {
	var files []string
	for i := range foldersPerOpen + 5 {
		files = append(files, fmt.Sprintf("/p/%d/file", i))
	}
	g, top := guardOf(t, files...)
	g.ahead.walkers.Add(1, walker{listed: 9, read: 9})
	for _, folders := range []int{foldersPerOpen, 5, 0} {
		if got := markedAfter(g, top, monitor.Open{Path: "/p", IsDir: true}); len(got) != 2*folders {
			t.Errorf("marked %d paths, want %d folders with a file each", len(got), folders)
		}
	}
}

func oneEvent(event unix.InotifyEvent) iter.Seq[linux.InotifyEvent] {
	return slices.Values([]linux.InotifyEvent{{InotifyEvent: event, Name: "file"}})
}
