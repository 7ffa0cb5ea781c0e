package floor

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// calm is how long a step that cannot be ended must leave old files alone before it may delete again.
const calm = 10 * time.Second

// stop holds back what is left of a stopped step: the launched process, which is never killed, and
// whatever that goes on to start.
//
// A tool call changes nothing more. But under a plain executable the step may be the whole run,
// which is to go on. It may do anything except delete what existed when it was stopped.
type stop struct {
	final     bool
	at        unix.Timespec // later than the birth of every file that existed then
	lastTry   atomic.Pointer[time.Time]
	explained atomic.Int64 // the last process that was told why
}

func newStop(final bool) *stop {
	// Files are stamped by the coarse clock, which must pass the time of the last one restored.
	s := &stop{final: final}
	for now := time.Now(); s.at.Nano() <= now.UnixNano(); time.Sleep(time.Millisecond) {
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &s.at) != nil || time.Since(now) > time.Second {
			break
		}
	}
	s.tried()
	return s
}

func (s *stop) tried() { s.lastTry.Store(new(time.Now())) }

func (s *stop) holds() bool { return s.final || time.Since(*s.lastTry.Load()) < calm }

// checkStopped refuses a change that a stopped step may not make. A sweep makes thousands, so only
// a process's first is explained.
func (f *Floor) checkStopped(c *gate.Change) error {
	if len(f.stops) == 0 {
		return nil
	}
	actor := f.config.Actor(c.Tid)
	s := f.stops[actor.Step]
	if s == nil || !s.holds() {
		return nil
	}
	// The harness must go on writing its own records meanwhile.
	mount, _ := f.config.Judge.MountAt(c.At.Path)
	ended := s.final && (!actor.Harness || mount.Kind == policy.MountWritable)
	if !ended && (c.Op != policy.OpDelete || bornSince(&c.At, s.at)) {
		return nil
	}
	s.tried()
	if s.final || s.explained.Swap(int64(actor.Pid)) == int64(actor.Pid) {
		return unix.EACCES
	}
	return &policy.Refusal{
		What: fmt.Sprintf("%s %q", c.Op, c.At.Path), Rule: "the floor has stopped a sweep by this step", Floor: true,
		Fix: fmt.Sprintf("It can delete older files again once it has not tried to for %v", calm),
	}
}

// bornSince falls back on the time of the last change where the file system keeps none of birth.
func bornSince(entry *gate.Entry, since unix.Timespec) bool {
	born := entry.Stat.Ctim.Nano()
	var stat unix.Statx_t
	if unix.Statx(entry.Dir, entry.Name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) == nil && stat.Mask&unix.STATX_BTIME != 0 {
		born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	return born >= since.Nano()
}

// holdsEntries reports whether a folder is known not to be empty.
func holdsEntries(folder *gate.Entry) bool {
	fd, err := unix.Openat(folder.Dir, folder.Name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), folder.Path)
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}
