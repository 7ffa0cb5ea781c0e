package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/containers/mappings"
	"ack-run/supervisor/held"
	"ack-run/supervisor/record"
)

func runAccept(c *call) error {
	list := c.flags.Bool("list", false, "show the held changes, and make none")
	discard := c.flags.Bool("discard", false, "forget the held changes")
	words, err := c.parse(0, anyNumber)
	if err != nil {
		return err
	}
	if *list && *discard {
		return c.usageErrorf("--list and --discard exclude each other")
	}
	places, err := c.places()
	if err != nil {
		return err
	}
	run, items, err := chooseHeld(places, words)
	if len(items) == 0 && err == nil {
		say("run %s holds no change", run.ID)
		if ids := otherRuns(places, run, holdsChanges); len(ids) > 0 {
			say("hint: these runs of the project do: %s; see one with: ack-run accept %s --list", strings.Join(ids, ", "), ids[0])
		}
	}
	if !*list && !*discard {
		if failure := checkHeldProject(run, items); failure != nil {
			return errors.Join(failure, err)
		}
	}
	journal := held.OpenJournal(run)
	defer journal.Close()
	for _, item := range items {
		if *discard {
			err = errors.Join(err, held.Discard(run, item))
			continue
		}
		failure := item.Show(os.Stdout)
		if failure == nil && !*list {
			if failure = held.Accept(run, journal, item); failure == nil {
				say("accepted the change to %q", item.Path)
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}

func holdsChanges(run record.Run) bool {
	items, _ := held.List(run) // one that is damaged is reported when its run is named
	return len(items) > 0
}

// chooseHeld reads "[RUN] [PATH...]".
func chooseHeld(places policy.Places, words []string) (record.Run, []*held.Item, error) {
	run, words, err := findRunIn(places, words)
	if err != nil {
		return run, nil, err
	}
	if run.Live() {
		return run, nil, withHint(fmt.Errorf("run %s is still going", run.ID), "its changes can be accepted once it has ended")
	}
	_, recovery := revertKilled(places)
	items, err := held.List(run)
	err = errors.Join(recovery, err)
	if len(words) == 0 {
		return run, items, err
	}
	var chosen []*held.Item
	for _, word := range words {
		path, _ := absolutePath(word)
		under := held.Under(items, path)
		if len(under) == 0 {
			return run, nil, withHint(fmt.Errorf("%q is neither a run nor a path that run %s holds", word, run.ID),
				`"ack-run accept --list" shows what is held`)
		}
		chosen = append(chosen, slices.DeleteFunc(under, func(item *held.Item) bool { return slices.Contains(chosen, item) })...)
	}
	return run, chosen, err
}

// revertKilled is held.Recover, with a warning for each file that it did not find.
func revertKilled(places policy.Places) ([]held.Recovered, error) {
	runs, err := held.Recover(places)
	for _, run := range runs {
		for _, path := range run.Missing {
			warn("%q is not put back, as its folder was not found; if you moved that, check the file there", path)
		}
	}
	return runs, err
}

// recoverHeld does for killed runs what their exit would have done, and reports whether there were any.
func recoverHeld(places policy.Places) (bool, error) {
	notices := mappings.Recover(places)
	for _, notice := range notices {
		warn("%s", notice)
	}
	runs, err := revertKilled(places)
	for _, run := range runs {
		which := "files"
		if len(run.Missing) > 0 {
			which = "other files"
		}
		say("run %s was killed; the %s that it had planted are now put back", run.ID, which)
		err = errors.Join(err, held.Review(run.Run, os.Stderr, true))
	}
	return len(runs)+len(notices) > 0, err
}
