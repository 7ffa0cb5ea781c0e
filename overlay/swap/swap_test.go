package swap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe says all that a restore must bring back.
func describe(path string) string {
	if target, err := os.Readlink(path); err == nil {
		return "link to " + target
	}
	info, err := os.Stat(path)
	if err != nil {
		return "absent"
	}
	data, _ := os.ReadFile(path)
	return info.Mode().String() + info.ModTime().String() + string(data)
}

func content(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// eachStore tests with the store on the project's file system, and on another.
func eachStore(t *testing.T, test func(t *testing.T, store Store, path string)) {
	for name, parent := range map[string]string{"same": "", "other": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			project, err := filepath.EvalSymlinks(t.TempDir())
			check(t, err)
			dir, err := os.MkdirTemp(parent, "swaps") //nolint:usetesting // the file system matters
			check(t, err)
			t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
			test(t, Store(dir), filepath.Join(project, "AGENTS.md"))
		})
	}
}

func writeOriginal(path string) error {
	if err := os.WriteFile(path, []byte("original"), 0o640); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Unix(1e9, 0))
}

func TestEveryKindOfTargetComesBack(t *testing.T) {
	for name, prepare := range map[string]func(path string) error{
		"file":     writeOriginal,
		"missing":  func(string) error { return nil },
		"dangling": func(path string) error { return os.Symlink("other.md", path) },
		"link": func(path string) error {
			if err := writeOriginal(filepath.Join(filepath.Dir(path), "other.md")); err != nil {
				return err
			}
			return os.Symlink("other.md", path)
		},
	} {
		for _, ending := range []string{"exit", "kill"} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				eachStore(t, func(t *testing.T, store Store, path string) {
					check(t, prepare(path))
					roundTrip(t, store, path, ending == "kill")
				})
			})
		}
	}
}

func roundTrip(t *testing.T, store Store, path string, killed bool) {
	other := filepath.Join(filepath.Dir(path), "other.md")
	before, otherBefore := describe(path), describe(other)
	w, err := store.Begin(path, []byte("persona"))
	check(t, err)
	if content(path) != "persona" || describe(other) != otherBefore {
		t.Errorf("while swapped, the file is %q and its neighbour %q", describe(path), describe(other))
	}
	if killed {
		w.folder.Close()
		if orphans, _ := store.Orphans(); len(orphans) != 1 || orphans[0] != path {
			t.Errorf("the orphans are %q", orphans)
		}
		_, err = store.Recover()
	} else {
		_, err = w.Restore()
	}
	check(t, err)
	if after := describe(path); after != before {
		t.Errorf("%q came back as %q", before, after)
	}
	if again, err := store.Recover(); len(again) > 0 || err != nil {
		t.Errorf("something was left to recover: %v, %v", again, err)
	}
}

func TestOverlappingRunsKeepTheOriginal(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, path string) {
		check(t, writeOriginal(path))
		first, err := store.Begin(path, []byte("first"))
		check(t, err)
		if _, err := store.Begin(path, []byte("second")); err == nil || !strings.Contains(err.Error(), "another run") {
			t.Errorf("the second swap gives %v", err)
		}
		if outcomes, err := store.Recover(); len(outcomes) > 0 || err != nil || content(path) != "first" {
			t.Errorf("recovery disturbed a live run: %v, %v", outcomes, err)
		}
		first.folder.Close()
		if _, err := store.Begin(path, []byte("third")); err == nil {
			t.Error("a swap began on top of one that was never undone")
		}
		_, err = store.Recover()
		check(t, err)
		if content(path) != "original" {
			t.Errorf("the file is %q", content(path))
		}
	})
}

func TestAnEditIsKeptBesideTheOriginal(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, path string) {
		check(t, writeOriginal(path))
		w, err := store.Begin(path, []byte("persona"))
		check(t, err)
		check(t, os.WriteFile(path, []byte("persona, edited"), 0o600))
		outcome, err := w.Restore()
		check(t, err)
		if content(path) != "original" || content(outcome.Kept) != "persona, edited" {
			t.Errorf("the file is %q, and %q holds %q", content(path), outcome.Kept, content(outcome.Kept))
		}
	})
}

func TestACrashAtAnyStepLosesNothing(t *testing.T) {
	for name, rewind := range map[string]func(w *Swap, target entry) error{
		"before the original left": func(w *Swap, target entry) error {
			check(t, target.remove())
			return move(w.held(originalName), target)
		},
		"before the text arrived": func(_ *Swap, target entry) error { return target.remove() },
		"after the text left":     func(w *Swap, target entry) error { return move(target, w.held(leftoverName)) },
		"amid a copy": func(w *Swap, target entry) error {
			check(t, target.remove())
			return w.held(originalName).copyTo(target)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, store Store, path string) {
				check(t, writeOriginal(path))
				before := describe(path)
				w, err := store.Begin(path, []byte("persona"))
				check(t, err)
				target, err := openTarget(path)
				check(t, err)
				defer target.dir.Close()
				check(t, rewind(w, target))
				w.folder.Close()
				_, err = store.Recover()
				check(t, err)
				if describe(path) != before {
					t.Errorf("the file is %q", describe(path))
				}
			})
		})
	}
}

func TestAFolderIsRefused(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, path string) {
		check(t, os.Mkdir(path, 0o700))
		if _, err := store.Begin(path, []byte("persona")); err == nil {
			t.Error("a folder was swapped")
		}
		check(t, os.Remove(path)) // so it is still there, and empty
	})
}

func TestRestoreFollowsNoPlantedLink(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, path string) {
		dir, elsewhere := filepath.Join(filepath.Dir(path), "sub"), t.TempDir()
		path = filepath.Join(dir, "AGENTS.md")
		check(t, os.Mkdir(dir, 0o700))
		check(t, writeOriginal(path))
		w, err := store.Begin(path, []byte("persona"))
		check(t, err)
		check(t, os.Rename(dir, dir+".moved"))
		check(t, os.Symlink(elsewhere, dir))
		if _, err := w.Restore(); err == nil || describe(path) != "absent" {
			t.Errorf("the restore went through the link: %v", err)
		}
		check(t, os.Remove(dir))
		check(t, os.Rename(dir+".moved", dir))
		_, err = store.Recover()
		check(t, err)
		if content(path) != "original" {
			t.Errorf("the file is %q", content(path))
		}
	})
}
