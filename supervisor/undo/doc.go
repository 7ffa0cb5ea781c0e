// Package undo saves each file before a step changes it, so that the change can be taken back.
// It covers files only: a push or a dropped table stays. docs/undo.md describes the stored format.
//
// A Journal writes while a run lives. It is the gate's last handler: it saves the file that a change
// would destroy (save.go), appends a record, and lets the change happen. The gate sees a file being
// opened but not written, so the Journal then follows each open file until the run has finished with
// it, and records who wrote to it and how the run left it (pending.go, watch.go, poll.go). It keeps the saved
// files within their limits (space.go), and treats the files of a SQLite database as one (database.go).
//
// A History reads and restores, during the run or after it. It replays the records into a model of the tree
// (model.go), works out what the chosen steps found there (baseline.go), compares that with the host (plan.go), and
// makes the changes, which it records like any step's (restore.go). Plainly deleted files skip the model (lone.go,
// moveback.go). When package floor stops a destructive step, it uses the same code to roll back only the destructive
// changes (rescue.go). A text file that was changed again later is merged (merge.go), from the versions that the
// journal has of it (timeline.go, results.go). Each undo notes what it took back (rewind.go), and a live run hears of
// it (tell.go).
//
// Both work as the user, and never follow a symlink.
package undo
