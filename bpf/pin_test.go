//go:build e2e

package bpf

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"ack-run/scripts/testhost"
)

// emptyPins gives the test a bpf filesystem of its own, as after a boot.
func emptyPins(t *testing.T, fstype string) {
	t.Helper()
	if err := testhost.Require(); err != nil {
		t.Fatal(err)
	}
	if err := unix.Mount("none", systemMount, fstype, 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = unix.Unmount(systemMount, unix.MNT_DETACH)
		_ = unix.Unmount(ownMount+"/fs", unix.MNT_DETACH)
	})
}

// pinVersion pins the tracer's object with bytes added, which give it another hash.
func pinVersion(t *testing.T, version string) *pinned {
	t.Helper()
	object, err := pin("test", slices.Concat(_TraceBytes, []byte(version)), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(object.close)
	return object
}

func TestFirstLaunchesAtOnceLoadOnce(t *testing.T) {
	emptyPins(t, "bpf")
	if _, err := pin("test", _TraceBytes, func(*ebpf.Collection, string) error { return unix.EIO }); !errors.Is(err, unix.EIO) {
		t.Fatalf("a failed set-up gives %v", err)
	}
	var loads atomic.Int32
	var launches sync.WaitGroup
	for range 8 {
		launches.Go(func() {
			object, err := pin("test", _TraceBytes, func(*ebpf.Collection, string) error {
				loads.Add(1)
				return nil
			})
			if err == nil {
				defer object.close()
				_, err = os.Stat(object.path(traceMapRuns))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	if launches.Wait(); loads.Load() != 1 {
		t.Errorf("loaded %d times", loads.Load())
	}
}

func TestAnUpgradeUnloadsOnlyWhatIsUnused(t *testing.T) {
	emptyPins(t, "bpf")
	used, unused := pinVersion(t, "1"), pinVersion(t, "2")
	unused.close()
	want := []string{used.path(""), pinVersion(t, "3").path("")}
	slices.Sort(want)
	if got, _ := filepath.Glob(systemMount + "/ack-run/*"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPinsNeverGoInAFolderOfAUsers(t *testing.T) {
	for name, c := range map[string]struct {
		fstype string
		plant  func(dir string) error
	}{
		"no bpf filesystem": {"tmpfs", func(string) error { return nil }},
		"a user's folder":   {"bpf", func(dir string) error { return errors.Join(os.Mkdir(dir, 0o700), os.Chown(dir, 4242, 4242)) }},
		"a symlink":         {"bpf", func(dir string) error { return os.Symlink(systemMount, dir) }},
	} {
		t.Run(name, func(t *testing.T) {
			emptyPins(t, c.fstype)
			if err := c.plant(systemMount + "/ack-run"); err != nil {
				t.Fatal(err)
			}
			if dir := pinVersion(t, "").path(""); !strings.HasPrefix(dir, ownMount) {
				t.Errorf("pinned in %s", dir)
			}
		})
	}
}

func TestTheNextLaunchClearsWhatKilledRunsLeft(t *testing.T) {
	emptyPins(t, "bpf")
	watch := func() *Watch {
		dir, err := os.Open(t.TempDir()) // any inode will do for a cgroup with no tasks
		if err != nil {
			t.Fatal(err)
		}
		defer dir.Close()
		w, err := StartWatch(Watched{Cgroup: dir})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(w.release)
		return w
	}
	first, live, third := watch(), watch(), watch()
	first.release()
	third.release()
	next := watch()
	var run traceRun
	for w, want := range map[*Watch]bool{first: false, live: true, third: false, next: true} {
		if got := next.runs.Lookup(w.cgroup, &run) == nil; got != want {
			t.Errorf("a run is listed: %v, want %v", got, want)
		}
	}
	if slots, _ := filepath.Glob(systemMount + "/ack-run/*/slot-*"); len(slots) != 3 {
		t.Errorf("the slots are %q", slots)
	}
}
