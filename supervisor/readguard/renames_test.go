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

func TestWhichRenamesLeaveTheMarksTrue(t *testing.T) {
	for names, want := range map[[2]string]bool{
		{"/a/file", "/a/other"}: true, {"/a/file", "/a/denied"}: false, {"/a/file", "/b/file"}: false, {"/a/sub", "/a/other"}: false,
	} {
		r, top := watchedTree(t)
		buffer := make([]byte, 1024)
		renameErr := os.Rename(top+names[0], top+names[1])
		size, err := r.inotify.Read(buffer)
		if err := errors.Join(renameErr, err); err != nil {
			t.Fatal(err)
		}
		if got := r.areHarmless(parseMoves(buffer[:size])); got != want {
			t.Errorf("%q: got %v", names, got)
		}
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
