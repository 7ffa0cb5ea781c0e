package mappings

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func create(t *testing.T) (File, *os.File, *List) {
	t.Helper()
	file := FileOf(t.TempDir(), "run")
	server, err := file.Create()
	if err != nil {
		t.Fatal(err)
	}
	return file, server, NewList(int(server.Fd()))
}

func add(t *testing.T, list *List, paths ...string) {
	t.Helper()
	for handle, path := range paths {
		if _, err := list.Add(path, func() (int, error) { return handle, nil }); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheNoticeNamesWhatWasOpenOrFailed(t *testing.T) {
	file, server, list := create(t)
	add(t, list, "/p/closed/with/a/long/name", "/p/dir/db", "/p/dirt", "/p/full", "/p/dirt")
	list.Remove(0)
	list.Fail(3)
	list.Remove(3)
	add(t, list, "/p/\x1b[2J")
	list.Rename("/p/dir", "/p/moved")
	server.Close()
	if got, want := file.Take(), `: "/p/\x1b[2J", "/p/dirt", "/p/full", "/p/moved/db".`; !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want it to end with %s", got, want)
	}
	if again := file.Take(); again != "" {
		t.Errorf("it was reported again: %s", again)
	}
}

func TestAFailedFileIsNotWaitedFor(t *testing.T) {
	file, server, list := create(t)
	defer server.Close()
	if add(t, list, "/p/db"); !list.AnyOpen() || !file.AnyOpen() {
		t.Error("an open file does not count")
	}
	if list.Fail(0); list.AnyOpen() || file.AnyOpen() {
		t.Error("a failed file counts as open")
	}
}

func TestALongListIsCut(t *testing.T) {
	file, server, list := create(t)
	var paths []string
	for i := range 60 {
		paths = append(paths, fmt.Sprintf("/p/%02d", i))
	}
	add(t, list, paths...)
	server.Close()
	if got := file.Take(); !strings.HasSuffix(got, `"/p/49", and 10 more.`) {
		t.Errorf("got %s", got)
	}
}

func FuzzAListStaysText(f *testing.F) {
	f.Add("o/p/db\x00")
	f.Add("f\x1b[2J\n")
	f.Fuzz(func(t *testing.T, slots string) {
		notice := describe(parse(strings.NewReader(strings.Repeat("\x00", slotSize) + slots)))
		if strings.ContainsFunc(notice, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			t.Errorf("the notice has a control character: %q", notice)
		}
	})
}

func TestAFileIsOpenedOnlyOnceItIsListed(t *testing.T) {
	opened := false
	if _, err := NewList(-1).Add("/p/db", func() (int, error) { opened = true; return 3, nil }); err == nil || opened {
		t.Errorf("with a list that cannot be written: %v, opened %t", err, opened)
	}
	file, err := os.Create(t.TempDir() + "/list")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	list := NewList(int(file.Fd()))
	if _, err := list.Add("/p/db", func() (int, error) { return -1, os.ErrPermission }); !errors.Is(err, os.ErrPermission) || list.AnyOpen() {
		t.Errorf("after a failed open: %v, listed %t", err, list.AnyOpen())
	}
}
