// Package gate answers a run's seccomp notifications: every exec, and every call that changes a file. It runs in
// the supervisor, as the user. In this package, "the caller" is the thread in the sandbox that made the system
// call.
//
// Landlock gives the run no right to change files, so the gate makes each change on its behalf, with the same ids,
// on the directory descriptor that it checked. A thread that rewrites the arguments after the gate has read them
// therefore gains nothing.
//
// A change passes five stages. The decoder copies the arguments out of the caller. The resolver turns its paths
// into entries. The function screen answers a call that would fail anyway. The Handlers judge and record the
// Change, and Apply makes it.
package gate

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
)

// Entry is a name in a directory, with every symlink before it resolved.
type Entry struct {
	Dir    int    // O_PATH descriptor, through the run's own mount; valid until the Handler returns
	Name   string // one component
	Path   string // absolute, as the run sees it
	Exists bool
	Stat   unix.Stat_t // of the entry itself, when it exists

	slash   bool   // the caller wrote a trailing slash
	dots    string // "." or ".." if that was the caller's last component, or "/" if there was none
	mounted bool   // a mount point of the run, or a directory above one
}

// IsDir reports whether the entry exists and is a directory.
func (e *Entry) IsDir() bool { return e.Exists && e.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func (e *Entry) kind() uint32 { return e.Stat.Mode & unix.S_IFMT }

// mayHaveChanged reports whether the name may have been made, removed or replaced since the Entry was. A new file
// can get the old one's inode number, and within a tick of the clock its time too.
func (e *Entry) mayHaveChanged() bool {
	var now unix.Stat_t
	exists := e.Name != "" && unix.Fstatat(e.Dir, e.Name, &now, unix.AT_SYMLINK_NOFOLLOW) == nil
	if !exists || !e.Exists {
		return exists != e.Exists
	}
	return now.Ino != e.Stat.Ino || now.Ctim != e.Stat.Ctim || linux.JustChanged(&now)
}

// Change is a call that is about to change a file.
//
// Linking a file that was made with O_TMPFILE is an OpCreate with O_TRUNC, after which the file has its
// content at once. A handler that must see the content first clears O_TRUNC: Apply then makes an
// empty file, and the gate writes the content to Opened as a caller would.
type Change struct {
	Op  policy.Op
	Tid int   // the calling thread, as seen outside the sandbox
	At  Entry // what changes; the old name for OpRename and OpLink
	To  Entry // the new name for OpRename and OpLink

	Flags  int    // open flags, RENAME_* or AT_REMOVEDIR
	Mode   uint32 // for OpCreate, OpMkdir and OpMknod before Umask, and for OpChmod
	Umask  int
	Size   int64  // for OpTruncate
	Target string // for OpSymlink

	// Staged is set by a handler that gives the caller a stand-in for the file that an OpWrite opens. That
	// handler may replace the file later, although nothing is written through the descriptor.
	Staged bool

	// Opened is the descriptor that an OpCreate or OpWrite hands to the caller. Apply sets it,
	// and the gate closes it.
	Opened int

	touch       func(path string) error // makes an OpTouch or sets an ACL, on the magic link of a held descriptor
	tmpfile     *pathless               // the file to which an OpCreate gives a name
	regularOnly bool                    // the open has OPENAT2_REGULAR

	listener seccomp.Listener // with call, whom the change is for; zero for one that a handler has made up
	call     uint64
}

// isAbandoned reports whether the caller has stopped waiting for the answer.
func (c *Change) isAbandoned() bool { return c.listener != 0 && !c.listener.Waiting(c.call) }

// LostRace reports whether err may come from a process outside the run having just removed one of the Change's files, so that
// the call should start again. It is false for a Change that a handler has made up, which can be the last part of a call.
func (c *Change) LostRace(err error) bool {
	return errors.Is(err, unix.ENOENT) && c.listener != 0 && (c.At.mayHaveChanged() || c.To.mayHaveChanged())
}

func (c *Change) opensTmpfile() bool {
	return c.Op == policy.OpWrite && c.Flags&unix.O_TMPFILE == unix.O_TMPFILE
}

// Handler decides on a Change, and makes it by passing it on toward Apply. A unix.Errno in its error
// reaches the caller as it is; a *policy.Refusal, like any other error, becomes EACCES. EWOULDBLOCK has the
// call tried again later, unless it is an open with O_NONBLOCK.
//
// Handlers run on several threads at once, with the caller's credentials and the host's view of the
// files. No rename overlaps another change, and two changes to one path never overlap.
type Handler func(*Change) error

// StaleError has the call started again, even with O_NONBLOCK. It is for a Change whose file has been replaced or removed meanwhile.
type StaleError struct{}

func (StaleError) Error() string { return "the file has been replaced" }
