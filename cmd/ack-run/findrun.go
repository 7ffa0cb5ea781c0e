package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay"
	"ack-run/policy"
	"ack-run/supervisor/record"
)

// places returns the folders of the project whose runs the caller means: the one that they are in or, if that has had
// no run, the nearest above it that has. So the commands work in a submodule, and below the top of a project without git.
func (c *call) places() (policy.Places, error) {
	options, err := overlay.ParseOptions(c.caller.Env)
	if err != nil {
		return policy.Places{}, err
	}
	if dir, deleted := workingFolder(); deleted && options.Root == "" {
		options.Root = nearestFolder(dir)
	}
	site, err := overlay.Locate(c.caller.Env, options)
	if err != nil {
		return policy.Places{}, err
	}
	for above := site.Places; above.Workspace != "/" && above.Workspace != "."; above.Workspace = filepath.Dir(above.Workspace) {
		if _, err := record.Find(above, ""); errors.Is(err, record.ErrNoRun) {
			continue
		} else if above.Workspace != site.Places.Workspace {
			above.GitDirs = nil // those are the inner project's, and a run's header has its own
		}
		return above, nil
	}
	return site.Places, nil
}

// workingFolder returns the current folder, even if it has been deleted. That is where a person is when an agent has
// removed the folder that their shell was in.
func workingFolder() (dir string, deleted bool) {
	dir, err := os.Getwd()
	if err == nil {
		return dir, false
	}
	dir, _ = os.Readlink("/proc/self/cwd") // without it, the caller meets the first error again
	return strings.CutSuffix(dir, " (deleted)")
}

func nearestFolder(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			break
		}
	}
	return dir
}

// absolutePath is filepath.Abs for a working folder that may have been deleted.
func absolutePath(word string) (string, error) {
	if dir, deleted := workingFolder(); deleted && !filepath.IsAbs(word) {
		return filepath.Join(dir, word), nil
	}
	return filepath.Abs(word)
}

// findRun reads "[RUN]".
func (c *call) findRun(words []string) (record.Run, error) {
	places, err := c.places()
	if err != nil {
		return record.Run{}, err
	}
	if len(words) > 0 {
		return record.Find(places, words[0])
	}
	return record.Find(places, "")
}

// findRunIn reads "[RUN] [PATH...]". It refuses an empty word, as from an unset shell variable, which would
// otherwise stand for all of the run's files.
func findRunIn(places policy.Places, words []string) (record.Run, []string, error) {
	if slices.Contains(words, "") {
		return record.Run{}, nil, withStatus(fmt.Errorf("%q is neither a run nor a path", ""), statusUsage)
	}
	if len(words) > 0 {
		if run, err := record.Find(places, words[0]); !errors.Is(err, record.ErrNoRun) || record.LooksLikeID(words[0]) {
			return run, words[1:], err
		}
	}
	run, err := record.Find(places, "")
	return run, words, err
}

// otherRuns returns the IDs of the newest few of a project's runs, besides one, that pass a test.
func otherRuns(places policy.Places, besides record.Run, passes func(record.Run) bool) (ids []string) {
	const most = 3
	runs, _ := record.All(places.State) // this is only for a hint
	for _, run := range slices.Backward(runs) {
		if run.ID == besides.ID || !passes(run) {
			continue
		}
		if header, err := run.Header(); err == nil && header.Places.Workspace == places.Workspace {
			if ids = append(ids, string(run.ID)); len(ids) == most {
				break
			}
		}
	}
	return ids
}
