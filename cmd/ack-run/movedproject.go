package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ack-run/policy"
	"ack-run/supervisor/held"
	"ack-run/supervisor/record"
)

// checkProject fails if a run's project is gone from its path. A symlink left in its place does not help, as undo follows none.
func checkProject(run record.Run, workspace string) error {
	switch now, err := filepath.EvalSymlinks(workspace); {
	case errors.Is(err, os.ErrNotExist):
		return withHint(fmt.Errorf("the project of run %s, %q, has been moved or deleted", run.ID, workspace),
			"move it back first; or make an empty folder there, to get what the journal has")
	case err == nil && now != workspace:
		return withHint(fmt.Errorf("the project of run %s, %q, has been moved to %q", run.ID, workspace, now), "move it back first")
	}
	return nil
}

// checkHeldProject keeps accept from making a moved project again under its old name.
func checkHeldProject(run record.Run, items []*held.Item) error {
	header, _ := run.Header() // accept works without the log
	workspace := header.Places.Workspace
	if workspace == "" || !slices.ContainsFunc(items, func(item *held.Item) bool { return policy.Within(item.Path, workspace) }) {
		return nil
	}
	return checkProject(run, workspace)
}
