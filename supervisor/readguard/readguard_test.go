package readguard

import (
	"errors"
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

func TestWhichMovesClearTheMarks(t *testing.T) {
	from := move{watch: 1, mask: unix.IN_MOVED_FROM, cookie: 5, name: "a"}
	to := func(name string) move { return move{watch: 1, mask: unix.IN_MOVED_TO, cookie: 5, name: name} }
	for name, row := range map[string]struct {
		moves    []move
		harmless bool
	}{
		"to an allowed name":     {[]move{from, to("b")}, true},
		"to a denied name":       {[]move{from, to("b.key")}, false},
		"to an unwatched folder": {[]move{from}, false},
		"of a folder":            {[]move{{watch: 1, mask: unix.IN_MOVED_TO | unix.IN_ISDIR, name: "d"}}, false},
		"too many":               {[]move{{watch: -1, mask: unix.IN_Q_OVERFLOW}}, false},
	} {
		r := renames{Config: Config{IsOpen: isOpen}, watched: map[string]bool{"/p": true}, folders: map[int32]string{1: "/p"}}
		if r.areHarmless(row.moves) != row.harmless {
			t.Errorf("a move %s: harmless is not %v", name, row.harmless)
		}
	}
}

func TestOnlyAllowedFilesWithOneNameAreMarkedAhead(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b.key", "c.key"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	root, err := os.Open(dir)
	if err != nil || os.Link(dir+"/c.key", dir+"/alias") != nil {
		t.Fatal("cannot prepare the folder", err)
	}
	defer root.Close()
	g := Guard{Config: Config{IsOpen: isOpen, Twin: int(root.Fd())}, ahead: newAhead()}
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	g.renames = newRenames(g.Config, inotify)
	defer g.renames.close()
	if first := g.siblingsOf(1, monitor.Open{Path: "/a"}); first.dir != nil {
		t.Error("the first open listed the folder")
	}
	listed := g.siblingsOf(1, monitor.Open{Path: "/a"})
	if linux.CloseAll(listed.dir); !slices.Equal(listed.names, []string{"a"}) || listed.allOpen {
		t.Errorf("listed %+v", listed)
	}
	if err := errors.Join(os.Remove(dir+"/b.key"), os.Remove(dir+"/c.key")); err != nil {
		t.Fatal(err)
	}
	listed, next := g.listFrom("/", 0)
	if linux.CloseAll(listed.dir); !listed.allOpen || next != listedWhole {
		t.Errorf("without the keys, listed %+v up to %d", listed, next)
	}
}
