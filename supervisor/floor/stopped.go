package floor

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// quietPeriod is how long a stopped step that lives on must leave older files alone before it may delete them again.
const quietPeriod = 10 * time.Second

// stoppedStep restricts the processes of a step that survive its kill: the launched process, which is
// never killed, and whatever that starts later.
//
// A stopped tool call may change nothing more. Under a plain executable the step may be the whole run,
// which has to go on, so it may do anything except delete what existed when it was stopped.
type stoppedStep struct {
	toolCall  bool
	at        unix.Timespec // later than the birth of every file that existed then
	lastTry   atomic.Pointer[time.Time]
	explained atomic.Int64 // the last process that was told why
}

func newStoppedStep(toolCall bool) *stoppedStep {
	// The kernel stamps files with the coarse clock. Wait until that clock has passed the present, so that
	// every restored file counts as older than the stop.
	s := &stoppedStep{toolCall: toolCall}
	for now := time.Now(); s.at.Nano() <= now.UnixNano(); time.Sleep(time.Millisecond) {
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &s.at) != nil || time.Since(now) > time.Second {
			break
		}
	}
	s.noteAttempt()
	return s
}

func (s *stoppedStep) noteAttempt() { s.lastTry.Store(new(time.Now())) }

func (s *stoppedStep) inForce() bool {
	return s.toolCall || time.Since(*s.lastTry.Load()) < quietPeriod
}

// checkStopped refuses a change that a stopped step may not make. A sweep makes thousands, so only
// a process's first is explained.
func (f *Floor) checkStopped(c *gate.Change) error {
	if len(f.stopped) == 0 {
		return nil
	}
	actor := f.config.Actor(c.Tid)
	s := f.stopped[actor.Step]
	if s == nil || !s.inForce() {
		return nil
	}
	// A call that was on its way when its process was killed must not spoil what has come back, and is no refusal.
	if isKilled(c.Tid) {
		return unix.ESRCH
	}
	ended := s.toolCall
	if ended && actor.Harness { // which must go on writing its own records meanwhile
		mount, _ := f.config.Judge.MountAt(c.At.Path)
		ended = mount.Kind == policy.MountWritable
	}
	if !ended && (c.Op != policy.OpDelete || bornSince(&c.At, s.at)) {
		return nil
	}
	s.noteAttempt()
	if s.toolCall || s.explained.Swap(int64(actor.Pid)) == int64(actor.Pid) {
		return unix.EACCES
	}
	return policy.RefuseAfterSweep(c.At.Path, quietPeriod)
}

// isKilled reports whether a thread is gone, or has a SIGKILL pending. That stays pending while it exits.
func isKilled(tid int) bool {
	status := linux.ReadStatus(tid)
	return status.Field("State") == "" || status.IsPending(unix.SIGKILL)
}

// bornSince reports whether a file was created after a time. It uses the ctime where the file system keeps no
// birth time.
func bornSince(entry *gate.Entry, since unix.Timespec) bool {
	var stat unix.Statx_t
	err := unix.Statx(entry.Dir, entry.Name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	born, known := linux.BirthOf(&stat)
	if err != nil || !known {
		born = entry.Stat.Ctim.Nano()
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
