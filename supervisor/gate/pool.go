package gate

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// singleCallerAfter is how many calls in a row from one thread put the spare workers to sleep.
	singleCallerAfter = 32
	sleepTime         = 2 * time.Millisecond
)

// workerPool keeps several workers from waiting for calls that one could serve. The kernel wakes every
// waiting worker for each call, which costs more than most calls do.
type workerPool struct {
	awake  atomic.Int32
	caller atomic.Uint32
	streak atomic.Int64 // calls in a row from caller
}

// served is called after each system call that a worker has answered, and may put its worker to sleep. That worker
// is back within sleepTime once another thread calls, or once the worker that stayed awake is held up.
func (p *workerPool) served(tid uint32) {
	if p.caller.Swap(tid) != tid {
		p.streak.Store(0)
		return
	}
	streak := p.streak.Add(1)
	if streak < singleCallerAfter {
		return
	}
	defer p.awake.Add(1)
	if p.awake.Add(-1) == 0 {
		return
	}
	for before := int64(0); streak > before; before, streak = streak, p.streak.Load() {
		// With time.Sleep, another thread would have to wake this one, to which the worker is locked.
		_ = unix.Nanosleep(new(unix.NsecToTimespec(sleepTime.Nanoseconds())), nil) // waking early does no harm
	}
}
