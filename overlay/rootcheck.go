package overlay

import (
	"errors"
	"fmt"
	"os"

	"ack-run/overlay/habitfiles"
	"ack-run/policy"
)

// CheckRootPolicy finds what in root's files would stop every launch. Its doubts are about files that
// let the caller launch, but may not do what root meant.
func CheckRootPolicy() (doubts []error, err error) {
	root, files, err := ReadRootPolicy(RootConfig)
	if err != nil {
		return nil, err
	}
	if _, err := habitfiles.Check(root.forceHabits(policy.HabitSources{})); err != nil {
		return nil, err
	}
	layers := policy.Layers{Root: root.Policy}
	anyone := policy.Places{Home: "/home/USER", Workspace: "/home/USER/PROJECT", State: "/home/USER/.local/state/ack-run"}
	if err := layers.Check(anyone); err != nil {
		return nil, err
	}
	for _, warning := range layers.Lint(anyone, mayExist) {
		doubts = append(doubts, errors.New(warning))
	}
	for _, habit := range root.Habits {
		files = append(files, habit.Path)
	}
	for _, path := range append(files, RootConfig, RootConfig+"/policy.d", RootConfig+"/habits") {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 == 0 {
			doubts = append(doubts, withReadableHint(fmt.Errorf("a user who cannot read %s cannot launch", path), path))
		}
	}
	return doubts, nil
}
