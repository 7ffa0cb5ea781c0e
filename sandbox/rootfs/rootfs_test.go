package rootfs

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
)

func TestCheckRefusesPathsThatCouldMisleadRoot(t *testing.T) {
	for path, allowed := range map[string]bool{
		"/home/a": true, "/process": true, "/a b/\xff": true,
		"": false, "/": false, "a": false, "/a/": false, "/a/../b": false, "//a": false, "/proc": false, "/proc/1": false, "/a\x00": false,
	} {
		for _, spec := range []Spec{{Home: path}, {Home: "/h", Mounts: []layout.Mount{{Path: path, Source: "/s"}}}, {Home: "/h", Files: []layout.File{{Path: path}}}} {
			if err := spec.Check(); (err == nil) != allowed {
				t.Errorf("%+v: %v", spec, err)
			}
		}
	}
}

func TestEntriesAreMadeByTheOwnerOfTheTopmostMount(t *testing.T) {
	b := &Tree{parts: []part{{path: "/", owner: byRoot}, {path: "/home/a", owner: byCaller}, {path: "/home/a/project"}}}
	for path, want := range map[string]creator{
		"/home/ab": byRoot, "/home/a": byRoot, "/home/a/.cache": byCaller, "/home/a/project": byCaller, "/home/a/project/x": byNobody,
	} {
		if got := b.partAt(path).owner; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
}

func TestLaunchesThatMakeOneMountPointGetTheSameFile(t *testing.T) {
	root, err := unix.Open(t.TempDir(), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(root)
	b := &Tree{root: root, parts: []part{{path: "/", owner: byRoot}}}
	for round := range 2000 {
		var launches sync.WaitGroup
		var fds [4]int
		for i := range fds {
			launches.Go(func() { fds[i], _ = b.ensure("/"+strconv.Itoa(round), false) })
		}
		launches.Wait()
		for _, fd := range fds {
			var stat unix.Stat_t
			if err := errors.Join(unix.Fstat(fd, &stat), unix.Close(fd)); err != nil || stat.Nlink == 0 {
				t.Fatalf("round %d: a mount point was removed: %v", round, err)
			}
		}
	}
}

func TestWhichProjectsAreStale(t *testing.T) {
	here, gone := t.TempDir(), t.TempDir()+"/gone"
	for _, c := range []struct {
		workspace string
		idle      time.Duration
		want      bool
	}{
		{here, 89 * day, false}, {here, 91 * day, true}, {gone, 6 * day, false}, {gone, 8 * day, true}, {"", 8 * day, false}, {"", 91 * day, true},
	} {
		if got := (stored{workspace: c.workspace, used: time.Now().Add(-c.idle)}).isStale(); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
