package readguard

import (
	"errors"
	"os"
	"path"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

var errForget = errors.New("the marks cannot be cleared")

type failingMonitor struct{ Monitor }

func (failingMonitor) ForgetOpens() error { return errForget }

// watchedTree has the watched folder /a, which holds "file" and the folder "sub", and the unwatched /b.
func watchedTree(t *testing.T) (r *renames, top string) {
	t.Helper()
	top = t.TempDir()
	twin, twinErr := unix.Open(top, unix.O_PATH|unix.O_CLOEXEC, 0)
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err := errors.Join(twinErr, err, os.MkdirAll(top+"/a/sub", 0o700), os.Mkdir(top+"/b", 0o700), os.WriteFile(top+"/a/file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	r = newRenames(Config{Monitor: failingMonitor{}, Twin: twin, IsOpen: func(name string, _ bool) bool { return path.Base(name) != "denied" }}, inotify)
	t.Cleanup(r.close)
	if !r.watch("/a") {
		t.Fatal("cannot watch")
	}
	return r, top
}

// leavesMarks makes a rename, and reads its events.
func leavesMarks(t *testing.T, r *renames, from, to string) bool {
	t.Helper()
	if err := unix.Rename(from, to); err != nil {
		t.Fatal(err)
	}
	for buffer := make([]byte, 1024); ; {
		if harmless, err := r.takeNext(buffer); err != nil {
			t.Fatal(err)
		} else if !harmless || len(r.departed) == 0 {
			return harmless
		}
	}
}

func TestWhichRenamesLeaveTheMarksTrue(t *testing.T) {
	for _, row := range []struct {
		from, to, alsoWatched string
		want                  bool
	}{
		{"/a/file", "/a/other", "/", true}, {"/a/file", "/a/denied", "/", false},
		{"/a/file", "/b/file", "/b", true}, {"/a/file", "/b/file", "/", false},
		{"/a/sub", "/a/other", "/", true}, {"/a/sub", "/a/other", "/a/sub", false},
		{"/a/sub", "/a/denied", "/", false}, {"/a/sub", "/b/sub", "/", false}, {"/b", "/a/sub", "/a/sub", false},
	} {
		r, top := watchedTree(t)
		if !r.watch(row.alsoWatched) || leavesMarks(t, r, top+row.from, top+row.to) != row.want {
			t.Errorf("%+v: it is otherwise", row)
		}
	}
}

func TestAFolderIsNotJudgedByItsFormerPath(t *testing.T) {
	r, top := watchedTree(t)
	if !r.watch("/a/sub") || leavesMarks(t, r, top+"/a/sub", top+"/a/denied") {
		t.Fatal("the folder's rename leaves the marks")
	}
	clear(r.departed)
	if !r.watch("/a") || leavesMarks(t, r, top+"/a/file", top+"/a/denied/file") {
		t.Error("a move into the renamed folder leaves the marks")
	}
}

func TestAFolderThatIsMadeAgainIsWatchedAgain(t *testing.T) {
	r, top := watchedTree(t)
	held, err := os.Open(top + "/a/file")
	if err := errors.Join(err, os.RemoveAll(top+"/a"), os.Mkdir(top+"/a", 0o700), os.WriteFile(top+"/a/file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	if old := r.watched["/a"]; !r.watch("/a") || r.watched["/a"] == old {
		t.Fatal("the new folder has no watch")
	}
	if leavesMarks(t, r, top+"/a/file", top+"/a/denied") {
		t.Error("a rename in the new folder leaves the marks")
	}
}

func TestFollowingFailsClosed(t *testing.T) {
	r, top := watchedTree(t)
	if err := os.Rename(top+"/a/file", top+"/a/denied"); err != nil {
		t.Fatal(err)
	}
	if err := r.follow(); !errors.Is(err, errForget) {
		t.Errorf("when the marks stay: %v", err)
	}
	if r.close(); r.follow() == nil {
		t.Error("a lasting read error is not reported")
	}
}

// slowMonitor clears the marks when it is told to.
type slowMonitor struct {
	Monitor
	outcome chan error
}

func (m slowMonitor) ForgetOpens() error { return <-m.outcome }

func TestAtTheLimitTheMarksGoBeforeTheWatches(t *testing.T) {
	r, _ := watchedTree(t)
	monitor := slowMonitor{outcome: make(chan error)}
	r.Monitor, r.limit = monitor, 3
	watches := func() int {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return len(r.folders)
	}
	if !r.watch("/a/sub") || r.watch("/b") || r.watch("/a") || watches() != 3 {
		t.Fatalf("at the limit, new marks are allowed or old watches are gone: %d", watches())
	}
	for monitor.outcome <- nil; !r.watch("/b"); {
		runtime.Gosched()
	}
	if watches() != 1 || r.flushes.Load() != 1 {
		t.Errorf("afterwards there are %d watches, and the marks were cleared %d times", watches(), r.flushes.Load())
	}
}
