// Package tracked lets git work on committed files that paths.deny covers, so that switching a branch or
// adding a worktree does not fail on them. git may read or delete such a file while its content is in a
// commit that existed at launch, and may create one with such content. That shows nothing new, since the
// run can read the repository, so it does not matter that any program can call itself git.
package tracked

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

const (
	maxSize = 4 << 20 // of a file that is compared with its commits
	maxOpen = 64      // files that git is writing at one time
)

// History answers questions about the commits that existed at launch.
type History interface {
	IsCommitted(path string, content []byte) bool
	WasTracked(path string) bool
}

// Config is what Files needs.
type Config struct {
	Judge   *policy.Judge
	History History
	Twin    int // the root of an unwatched copy of the run's mounts
	IsGit   func(tid int) bool
	Refused func(tid int, access policy.Access, refusal *policy.Refusal)
}

// Files serves one run. It is safe for concurrent use.
type Files struct {
	Config

	mutex   sync.Mutex
	drafts  []draft
	writing atomic.Bool
}

// draft is a file in memory that git writes in place of a denied one.
type draft struct {
	text, target *os.File
	undo         gate.Change // deletes the target; its Dir is the draft's own
	next         gate.Handler
	handed       int // the descriptor that the gate was given
}

// MayRead reports whether a thread's open of a file or folder that the policy refuses is allowed after all.
func (f *Files) MayRead(tid int, access policy.Access, opened linux.Inode) bool {
	f.Settle()
	return f.applies(tid, access) && f.isCommitted(access, opened)
}

func (f *Files) applies(tid int, access policy.Access) bool {
	return f.Judge.AccessTracked(access) == nil && f.IsGit(tid)
}

func (f *Files) isCommitted(access policy.Access, inode linux.Inode) bool {
	if access.IsDir {
		return f.History.WasTracked(access.Path)
	}
	fd, err := linux.OpenIn(f.Twin, access.Path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), access.Path)
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || linux.InodeOf(&stat) != inode {
		return false
	}
	data, err := read(file)
	return err == nil && f.History.IsCommitted(access.Path, data)
}

func read(file *os.File) ([]byte, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxSize+1))
	if len(data) > maxSize {
		return nil, unix.EFBIG
	}
	return data, err
}

// Change makes a change that the policy refuses, if it is one that git may make. Otherwise it returns the refusal.
func (f *Files) Change(c *gate.Change, access policy.Access, refusal *policy.Refusal, next gate.Handler) error {
	if !slices.Contains([]policy.Op{policy.OpDelete, policy.OpMkdir, policy.OpCreate}, c.Op) || !f.applies(c.Tid, access) {
		return refusal
	}
	switch {
	case c.Op == policy.OpCreate && f.History.WasTracked(c.At.Path):
		return f.create(c, next)
	case c.Op != policy.OpCreate && f.isCommitted(access, linux.InodeOf(&c.At.Stat)):
		return next(c)
	}
	return refusal
}

// create makes the file empty, and hands git a draft.
func (f *Files) create(c *gate.Change, next gate.Handler) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.drafts) >= maxOpen {
		return unix.EMFILE
	}
	memory, err := unix.MemfdCreate("draft", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	text, err := os.Open(linux.FdPath(memory))
	if err != nil {
		return err
	}
	creating := *c
	creating.Flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	if err := next(&creating); err != nil {
		text.Close()
		return err
	}
	d := draft{text: text, target: os.NewFile(uintptr(creating.Opened), c.At.Path), next: next}
	d.undo = gate.Change{Op: policy.OpDelete, Tid: c.Tid, At: c.At, Opened: -1}
	if d.undo.At.Dir, err = unix.FcntlInt(uintptr(c.At.Dir), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		c.Opened, err = unix.Open(linux.FdPath(memory), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	d.handed = c.Opened
	if f.drafts = append(f.drafts, d); !f.writing.Swap(true) {
		go f.poll()
	}
	return err
}

// poll is for a draft after which the run does nothing, as `git checkout-index` writes no index.
func (f *Files) poll() {
	for f.writing.Load() {
		time.Sleep(20 * time.Millisecond)
		f.Settle()
	}
}

// Settle finishes the drafts that git has closed. It comes before each change and exec.
func (f *Files) Settle() {
	if !f.writing.Load() {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.drafts = slices.DeleteFunc(f.drafts, func(d draft) bool {
		var stat unix.Stat_t
		if unix.Fstat(int(d.text.Fd()), &stat) == nil {
			gate.AwaitHandover(d.handed, linux.InodeOf(&stat))
		}
		closed := !linux.HasWriters(int(d.text.Fd()))
		if closed {
			f.finish(d)
		}
		return closed
	})
	f.writing.Store(len(f.drafts) > 0)
}

// Close finishes every draft. The run's processes must be dead.
func (f *Files) Close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, d := range f.drafts {
		f.finish(d)
	}
	f.drafts = nil
	f.writing.Store(false)
}

func (f *Files) finish(d draft) {
	at := &d.undo.At
	defer unix.Close(at.Dir)
	defer d.text.Close()
	data, err := read(d.text)
	if err == nil && !f.History.IsCommitted(at.Path, data) {
		err = unix.EACCES
	} else if err == nil {
		_, err = d.target.Write(data)
	}
	if errors.Join(err, d.target.Close()) == nil {
		return
	}
	f.Refused(d.undo.Tid, policy.Access{Op: policy.OpCreate, Path: at.Path}, f.Judge.RefuseUncommitted(at.Path))
	if at.Exists = unix.Fstatat(at.Dir, at.Name, &at.Stat, unix.AT_SYMLINK_NOFOLLOW) == nil; at.Exists && at.Stat.Size == 0 {
		_ = d.next(&d.undo) // failing that, an empty file is left, and the refusal says why
	}
}
