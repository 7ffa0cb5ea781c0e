package supervisor

import (
	"sync"

	"ack-run/sandbox"
)

// HeadStart is a sandbox that starts while the Plan is still being made, as making the namespaces and
// starting init take about as long.
type HeadStart struct {
	started func() (*sandbox.Sandbox, error)
	taken   bool
}

// Begin needs the process to have been lowered to the caller. Close must follow.
func Begin() *HeadStart {
	h := &HeadStart{started: sync.OnceValues(func() (*sandbox.Sandbox, error) { return sandbox.Start(0) })}
	go h.started() //nolint:errcheck // take gets the error
	return h
}

// take starts over for a memory limit, which decides where the cgroup goes.
func (h *HeadStart) take(memoryLimit int64) (*sandbox.Sandbox, error) {
	if memoryLimit > 0 {
		h.Close()
		return sandbox.Start(memoryLimit)
	}
	h.taken = true
	return h.started()
}

// Close removes the sandbox unless a run has taken it.
func (h *HeadStart) Close() {
	if box, err := h.started(); err == nil && !h.taken {
		h.taken = true
		_ = box.Close() // the next launch removes what stays
	}
}
