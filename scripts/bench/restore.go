package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// restoreMany times bringing a large deleted tree back, by undo and by the floor, beside a tree of hard links.
func restoreMany(b *bench) ([]line, error) {
	const (
		files        = 200_000
		memoryTarget = 100 // MB
		// The shell outlives the process that trips the floor, and is paused for as long as the rescue takes.
		sweep = `rm -r tree; start=$(date +%s%N); perl -e 'rename ".git", "gone"'; echo $(($(date +%s%N) - start))`
	)
	if err := b.prepare("line-tree", strconv.Itoa(files)); err != nil {
		return nil, err
	}
	var peaks [2]int64 // in KiB
	restore := func(peak *int64, cmd *exec.Cmd) (stdout []byte, elapsed time.Duration, err error) {
		if stdout, elapsed, err = output(cmd); err != nil {
			return nil, 0, err
		} else if usage, known := cmd.ProcessState.SysUsage().(*syscall.Rusage); known {
			*peak = max(*peak, usage.Maxrss)
		}
		return stdout, elapsed, b.prepare("shell", fmt.Sprintf("test $(find tree -type f | wc -l) = %d", files))
	}
	times, err := b.interleave(func() ([]time.Duration, error) {
		if _, _, err := output(b.ackRun("rm", "dev", "-r", "tree")); err != nil {
			return nil, err
		}
		_, elapsed, err := restore(&peaks[0], b.asUser("ack-run", "undo", "--yes"))
		return []time.Duration{elapsed}, err
	}, func() ([]time.Duration, error) {
		stdout, _, err := restore(&peaks[1], b.ackRun("sh", "dev", "-c", sweep))
		if err != nil {
			return nil, err
		}
		elapsed, err := time.ParseDuration(strings.TrimSpace(string(stdout)) + "ns")
		return []time.Duration{elapsed}, err
	}, b.inside(native, "shell", "cp -al tree links", "rm -r links"), func() ([]time.Duration, error) {
		if err := b.prepare("move-out", strconv.Itoa(files)); err != nil {
			return nil, err
		}
		return b.inside(native, "move-back", strconv.Itoa(files))()
	})
	if err != nil {
		return nil, err
	}
	var lines []line
	for i, what := range []string{"undo of 200,000 deletions", "rescue of 200,000 files"} {
		lines = append(lines, ratio(what, times[i][0], "cp -al", times[2][0], 2),
			line{work: what + ", peak RSS", value: float64(peaks[i]) * 1024 / 1e6, target: memoryTarget, unit: " MB"})
	}
	return append(lines, ratio("  the same by the minimal restore", times[3][0], "cp -al", times[2][0], 0)), nil
}

// moveOut leaves the files of a tree in one folder, as deleting them in a run does.
func moveOut(files string) error {
	count, err := strconv.Atoi(files)
	err = errors.Join(err, os.MkdirAll("store", 0o700))
	for i := 0; i < count && err == nil; i++ {
		err = os.Rename(treeFile(i), "store/"+strconv.Itoa(i))
	}
	return errors.Join(err, os.RemoveAll("tree"))
}

// moveBack is the least that an undo must do: make each folder, and for each file write a record and rename it.
func moveBack(files string) error {
	count, countErr := strconv.Atoi(files)
	store, storeErr := os.Open("store")
	journal, err := os.Create("store/journal")
	if err = errors.Join(countErr, storeErr, err); err != nil {
		return err
	}
	defer store.Close()
	defer journal.Close()
	for first := 0; first < count && err == nil; first += filesPerFolder {
		err = moveFolderBack(store, journal, first, min(first+filesPerFolder, count))
	}
	return err
}

func moveFolderBack(store, journal *os.File, first, end int) error {
	path := filepath.Dir(treeFile(first))
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	for i := first; i < end && err == nil; i++ {
		file := treeFile(i)
		if _, err = journal.WriteString(file + "\n"); err == nil {
			err = unix.Renameat2(int(store.Fd()), strconv.Itoa(i), int(folder.Fd()), filepath.Base(file), unix.RENAME_NOREPLACE)
		}
	}
	return err
}
