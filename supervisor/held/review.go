package held

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"ack-run/overlay/gitconfig"
	"ack-run/policy"
	"ack-run/supervisor/console/job"
	"ack-run/supervisor/record"
	"ack-run/supervisor/undo"
)

// Keep holds a change that was never made: the run's version of a host file that it had a copy of.
// A nil before is a missing file.
func Keep(runDir, path string, before, wanted []byte) error {
	item := &Item{Path: realPath("/", path), Wanted: &content{Data: wanted, Mode: 0o600}}
	if before != nil {
		item.Before = item.Wanted.with(before)
	}
	if info, err := os.Stat(path); err == nil {
		item.Wanted.Mode = info.Mode().Perm()
	}
	return storeOf(runDir).save(item)
}

// List returns a run's held changes, in path order.
func List(run record.Run) ([]*Item, error) { return storeOf(run.Dir).load() }

// Under returns the items at or below an absolute path.
func Under(items []*Item, path string) (under []*Item) {
	named := realPath(filepath.Dir(path), ".") + "/" + filepath.Base(path) // a held file may be a symlink itself
	for _, item := range items {
		if item.Path == named || policy.Within(item.Path, realPath("/", path)) {
			under = append(under, item)
		}
	}
	return under
}

// outcome returns what stands at the item's path, and what accepting it would put there.
func (i *Item) outcome() (current, accepted *content, err error) {
	if current, err = read(i.Path); err != nil {
		return nil, nil, err
	}
	if i.Wanted != nil {
		switch {
		case i.Wanted.Huge:
			return nil, nil, fmt.Errorf("the run's %q was too large to keep: it is now %q", i.Path, i.Path+hugeSuffix)
		case !same(current, i.Before) && !same(current, i.Wanted) && current != nil:
			return i.Before, i.Wanted, &policy.HintError{
				Err: fmt.Errorf("%q was changed from outside the run, and is left as it is. It may hold the run's change too", i.Path),
				Fix: "edit the file by hand if you want the change; `ack-run accept --discard` with its path then forgets it",
			}
		}
		return current, i.Wanted, nil
	}
	entries, err := gitconfig.Parse(current.data())
	if err != nil || current == nil || current.Link {
		return nil, nil, fmt.Errorf("%q is no longer a file of git settings", i.Path)
	}
	return current, current.with(i.applySettings(current.Data, entries)), nil
}

// applySettings returns a settings file, whose entries are given, with the held ones in force.
func (i *Item) applySettings(data []byte, entries []gitconfig.Entry) []byte {
	add, _ := gitconfig.Parse(i.Add)
	drop, _ := gitconfig.Parse(i.Drop)
	dropped := setOf(drop)
	return appendSettings(gitconfig.Without(data, filter(entries, func(e gitconfig.Entry) bool { return dropped[plain(e)] })), add)
}

// Show prints the change as a diff that cannot drive a terminal. Its error says why it cannot be accepted.
func (i *Item) Show(out io.Writer) error {
	current, accepted, err := i.outcome()
	if accepted == nil {
		return err
	}
	name := policy.Printable(i.Path)
	text := diff.Diff(name+describe(current), current.data(), name+describe(accepted), accepted.Data)
	if _, text, _ = bytes.Cut(text, []byte("\n")); len(text) == 0 {
		fmt.Fprintf(out, "--- %s%s\n+++ %s%s\n", name, describe(current), name, describe(accepted))
	}
	for line := range strings.Lines(string(text)) {
		fmt.Fprintln(out, policy.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
	return err
}

func describe(file *content) string {
	switch {
	case file == nil:
		return " (missing)"
	case file.Link:
		return " (symlink)"
	case file.isExecutable():
		return " (executable)"
	}
	return ""
}

// Accept makes a held change, unless the user has changed the file since. journal is the run's, or nil. With it
// the change counts as the run's, so that diff shows it and undo takes it back.
func Accept(run record.Run, journal *undo.History, item *Item) error {
	replaced, err := item.apply()
	if err != nil {
		return err
	}
	if journal != nil && same(replaced, item.Before) && !run.Live() {
		journal.Adopt(item.Path)
	}
	return Discard(run, item)
}

func (i *Item) apply() (replaced *content, err error) {
	if len(i.Add) > 0 {
		release, err := lockAsGit(i.Path)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	current, accepted, err := i.outcome()
	if err != nil {
		return nil, err
	}
	if dir := filepath.Dir(i.Path); realPath("/", dir) == dir {
		_ = os.MkdirAll(dir, 0o755) // write reports what is wrong
	}
	return current, writeOver(i.Path, current, accepted)
}

// lockAsGit keeps `git config` from changing a file. It fails only if the lock exists; whatever else is wrong shows at the write.
func lockAsGit(path string) (release func(), err error) {
	lock := path + ".lock"
	err = inParent("lock", lock, func(dir int, name string) error { return unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0) })
	if errors.Is(err, unix.EEXIST) {
		return nil, &policy.HintError{Err: fmt.Errorf("git's lock %q exists", lock), Fix: "try again; if no git is running, remove it first"}
	} else if err != nil {
		return func() {}, nil //nolint:nilerr // see above
	}
	return func() { _ = write(lock, nil) }, nil // git names a lock that stays
}

// Discard forgets a held change.
func Discard(run record.Run, item *Item) error { return storeOf(run.Dir).remove(item.Path) }

// Review tells the person what a finished run holds. If it may, and they are at the terminal, it shows
// each change and asks.
func Review(run record.Run, out *os.File, mayAsk bool) error {
	items, err := List(run)
	ask, waiting := mayAsk && isForeground(os.Stdin) && isForeground(out), false
	journal := OpenJournal(run)
	defer journal.Close()
	for _, item := range items {
		show := io.Discard
		if ask {
			show = out
		}
		switch failure := item.Show(show); {
		case failure != nil:
			fmt.Fprintln(out, "ack-run: warning:", policy.Printable(failure.Error()))
		case !ask:
			fmt.Fprintf(out, "ack-run: held back the run's change to %q\n", item.Path)
		case confirm(out, item.Path):
			if failure = Accept(run, journal, item); failure == nil {
				continue
			}
			fmt.Fprintln(out, "ack-run: warning:", policy.Printable(failure.Error()))
		}
		waiting = true
	}
	if waiting {
		fmt.Fprintf(out, "ack-run: \"ack-run accept %s --list\" shows what is held; without --list it makes the changes\n", run.ID)
	}
	return err
}

func isForeground(terminal *os.File) bool {
	return job.Current.Place(int(terminal.Fd())) == job.Foreground
}

// confirm discards what was typed before the question, which the run can have made the terminal send.
func confirm(out io.Writer, path string) bool {
	_ = unix.IoctlSetInt(unix.Stdin, unix.TCFLSH, unix.TCIFLUSH)
	fmt.Fprintf(out, "ack-run: %q can run programs outside the sandbox. Keep this change? [y/N] ", path)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
