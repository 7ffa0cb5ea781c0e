package linux

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func appendText(file, text string) error { return appendAfter(0, file, text) }

// appendAfter pauses between the open and the write.
func appendAfter(pause time.Duration, file, text string) error {
	open, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	time.Sleep(pause)
	_, err = open.WriteString(text)
	return errors.Join(err, open.Close())
}

// awaitOpener returns once an open of the file waits for a lease, which /proc/locks then lists as breaking.
func awaitOpener() {
	breaking := regexp.MustCompile(`BREAKING +\w+ +` + strconv.Itoa(os.Getpid()) + ` `)
	for start := time.Now(); time.Since(start) < 5*time.Second; time.Sleep(time.Millisecond) {
		if locks, _ := os.ReadFile("/proc/locks"); breaking.Match(locks) {
			return
		}
	}
}

const missing = "(missing)"

func contentOf(file string) string {
	if data, err := os.ReadFile(file); err == nil {
		return string(data)
	}
	return missing
}

// interference is what the user does to a file just after it has been checked.
type interference struct {
	before, after string // after is "" where the file is still to be replaced or removed
	waits         bool
	act           func(file string) error
}

func (i interference) test(t *testing.T, wanted string) {
	t.Helper()
	dir := t.TempDir()
	file, draft, change := filepath.Join(dir, "file"), filepath.Join(dir, "draft"), RemoveIf
	var err, acted error
	if i.before != missing {
		err = appendText(file, i.before)
	}
	if wanted != missing {
		change, err = ReplaceIf, errors.Join(err, appendText(draft, wanted))
	}
	if err != nil {
		t.Fatal(err)
	}
	var user sync.WaitGroup
	interfere := sync.OnceFunc(func() {
		if user.Go(func() { acted = i.act(file) }); i.waits {
			awaitOpener()
		} else {
			user.Wait()
		}
	})
	err = change(unix.AT_FDCWD, draft, file, func() bool {
		defer interfere()
		return contentOf(file) == i.before
	})
	user.Wait()
	want, wantErr := wanted, error(nil)
	if i.after != "" {
		want, wantErr = i.after, ErrChanged
	}
	if got := contentOf(file); got != want || !errors.Is(err, wantErr) || acted != nil {
		t.Errorf("the file has %q, want %q; errors %v and %v", got, want, err, acted)
	}
	if left := contentOf(draft); left != missing && (err == nil || left != wanted) {
		t.Errorf("the draft has %q", left)
	}
}

func TestAChangeJustAfterTheCheckStays(t *testing.T) {
	for name, user := range map[string]interference{
		"nothing":        {"old", "", false, func(string) error { return nil }},
		"a read":         {"old", "", false, func(file string) error { _, err := os.ReadFile(file); return err }},
		"an idle open":   {"old", "", true, func(file string) error { return appendText(file, "") }},
		"an append":      {"old", "old mine", true, func(file string) error { return appendText(file, " mine") }},
		"a slow append":  {"old", "old mine", true, func(file string) error { return appendAfter(200*time.Millisecond, file, " mine") }},
		"a rewrite":      {"old", "own", true, func(file string) error { return os.WriteFile(file, []byte("own"), 0o600) }},
		"a rename":       {"old", "own", false, func(file string) error { return WriteAtomic(unix.AT_FDCWD, file, []byte("own"), 0o600) }},
		"a first saving": {missing, "own", false, func(file string) error { return appendText(file, "own") }},
	} {
		t.Run(name+" and a replacement", func(t *testing.T) { user.test(t, "new") })
		if user.before != missing {
			t.Run(name+" and a removal", func(t *testing.T) { user.test(t, missing) })
		}
	}
}

func TestAnIdleWriterDoesNotKeepAFileInPlace(t *testing.T) {
	dir := t.TempDir()
	writer, err := os.Create(dir + "/file")
	if err := errors.Join(err, appendText(dir+"/draft", "new")); err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	err = ReplaceIf(unix.AT_FDCWD, dir+"/draft", dir+"/file", func() bool { return true })
	if got := contentOf(dir + "/file"); err != nil || got != "new" {
		t.Errorf("the file has %q; error %v", got, err)
	}
}
