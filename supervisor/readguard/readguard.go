// Package readguard keeps a run from opening files that are denied or masked, wherever and whenever they appear.
// The monitor watches the run's own mounts with fanotify, and asks this package about each open. So launch does
// not depend on the size of the project, and opens by the host's processes are not affected.
//
// A verdict that holds for every process is remembered in the kernel, as an ignore mark on the file. renames.go
// clears the marks when a rename could make one wrong. When a program reads many files of one folder, or walks
// a tree, ahead.go marks the rest in advance.
package readguard

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/wire"
)

// Monitor is the part of *sandbox.Sandbox that a Guard uses.
type Monitor interface {
	WatchOpens(mountPoints []string) (opens wire.Channel, inotify int, err error)
	ForgetOpens() error
}

// Config is what a Guard needs.
type Config struct {
	Monitor Monitor
	Twin    int      // the root of an unwatched copy of the run's mounts
	Mounts  []string // the mount points to watch

	// IsOpen reports whether every process of the run may read a path.
	IsOpen func(path string, isDir bool) bool
	// Admit decides on one thread's open of any other path.
	Admit func(Open) Decision
	// BeforeListing is called while the first open of a folder waits, unless all that it holds is known to be open.
	BeforeListing func(folder string)
}

// Open is one thread's attempt to open a file or folder.
type Open struct {
	monitor.Open
	Tid     int
	Deleted bool // the file may have been deleted, and Path is the last that it had
}

// Decision answers an Open.
type Decision int

// The decisions.
const (
	Deny Decision = iota
	Allow
	AllowAll // allow it for every process, until the file is written or renamed
	Restart  // deny it, and have the thread try again
)

func (d Decision) allows() bool { return d == Allow || d == AllowAll }

// Guard watches one run.
type Guard struct {
	Config
	opens   wire.Channel
	renames *renames
	ahead   ahead
	listing [pieceSize]byte
	closed  atomic.Bool
}

// Start has the mounts watched, and begins to answer. If it cannot go on, it calls failed, and the run must end.
func Start(config Config, failed func(error)) (*Guard, error) {
	opens, inotify, err := config.Monitor.WatchOpens(config.Mounts)
	if err != nil {
		return nil, err
	}
	g := &Guard{Config: config, opens: opens, renames: newRenames(config, inotify), ahead: newAhead()}
	for _, loop := range []func() error{g.serve, g.renames.follow} {
		go func() {
			if err := loop(); err != nil && !g.closed.Load() {
				failed(fmt.Errorf("enforce the rules on reading: %w", err))
			}
		}()
	}
	return g, nil
}

// Reconsider has every file judged again, after the rules or the mounts have changed. If it fails, the run must end.
func (g *Guard) Reconsider() error {
	g.renames.mutex.Lock()
	g.renames.forgetPaths()
	g.renames.mutex.Unlock()
	return g.renames.flush()
}

// Close is for after the run's processes have ended.
func (g *Guard) Close() {
	g.closed.Store(true)
	g.opens.Shutdown()
	g.renames.close()
}

func (g *Guard) serve() error {
	for {
		var open monitor.Open
		opener, err := g.opens.Receive(&open, 2*unix.PathMax)
		if err == nil {
			err = g.answer(opener.Pid, open)
		}
		if errors.Is(err, io.EOF) {
			return monitor.ErrGone
		} else if err != nil {
			return err
		}
	}
}

func (g *Guard) answer(tid int, open monitor.Open) error {
	decision := g.admit(Open{Open: open, Tid: tid})
	// A mark is set only where a rename would be seen.
	verdict := monitor.Verdict{Allow: decision.allows(), Restart: decision == Restart, Remember: decision == AllowAll && g.renames.watch(path.Dir(open.Path))}
	var next piece
	if verdict.Remember {
		next, verdict.More = g.siblingsOf(tid, open)
	}
	if decision.allows() && open.IsDir && !next.allOpen {
		g.BeforeListing(open.Path)
	}
	if err := g.send(verdict, next); err != nil || !verdict.More {
		return err
	}
	if err := g.markUpcoming(func(next piece) error { return g.send(monitor.Verdict{More: true}, next) }); err != nil {
		return err
	}
	return g.opens.Send(&monitor.Verdict{})
}

// send adds a piece to a Verdict, and closes its folder.
func (g *Guard) send(verdict monitor.Verdict, next piece) error {
	defer linux.CloseAll(next.dir)
	verdict.Siblings = next.names
	return g.opens.Send(&verdict, next.dir...)
}

func (g *Guard) admit(open Open) Decision {
	// A file that was replaced during the open gets this suffix, which may also be a real name's.
	if former, deleted := strings.CutSuffix(open.Path, " (deleted)"); deleted {
		if decision := g.Admit(open); !decision.allows() {
			return decision
		}
		open.Path, open.Deleted = former, true
		if decision := g.Admit(open); !decision.allows() {
			return decision
		}
		return Allow
	}
	if g.IsOpen(open.Path, open.IsDir) {
		return AllowAll
	}
	return g.Admit(open)
}
