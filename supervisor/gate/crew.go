package gate

import (
	"sync/atomic"
	"time"
)

const (
	// soloAfter is how many calls in a row from one thread send the spare workers to rest.
	soloAfter = 32
	restTime  = 2 * time.Millisecond
)

// crew keeps workers from waiting for calls that one could serve. The kernel wakes every waiting
// worker for each call, which costs more than most calls do.
type crew struct {
	awake  atomic.Int32
	caller atomic.Uint32
	streak atomic.Int64 // calls in a row from caller
}

// served follows each call. A worker that rests is back within restTime once another thread calls,
// or once the one left on duty is held up.
func (c *crew) served(tid uint32) {
	if c.caller.Swap(tid) != tid {
		c.streak.Store(0)
		return
	}
	streak := c.streak.Add(1)
	if streak < soloAfter {
		return
	}
	defer c.awake.Add(1)
	if c.awake.Add(-1) == 0 {
		return
	}
	for before := int64(0); streak > before; before, streak = streak, c.streak.Load() {
		time.Sleep(restTime)
	}
}
