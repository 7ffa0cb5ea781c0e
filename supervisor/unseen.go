package supervisor

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/notice"
)

// lacks reports whether the run has nothing at a path.
func (r *run) lacks(path string) bool {
	file, err := r.box.Open(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// toolCalls explains a file tool's failure, which no process's exit shows.
type toolCalls struct {
	notice.Steps
	run *run
}

func (c toolCalls) BeginStep(call, label string) policy.Step {
	step := c.Steps.BeginStep(call, label)
	for _, refusal := range c.run.unseen.Call(step, label, c.run.plan.Command.Dir) {
		c.run.publish(refusal)
	}
	return step
}
