package gate

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/seccomp"
)

// serve answers a call that changes a file. It reports false if the call must wait.
func (g *Gate) serve(t *thread, call *seccomp.Notification) bool {
	d := decoder{thread: t, args: call.Args}
	t.request = d.decode(call.Number)
	r := &t.request
	r.Tid, r.Opened, r.listener, r.call = t.tid, -1, g.listener, call.ID
	err, blocks := d.err, false
	if err == nil {
		blocks = r.Op != policy.OpWrite || r.Flags&unix.O_NONBLOCK == 0
		err = g.change(t, r)
	}
	if err == nil && r.Opened >= 0 {
		g.answerOpen(call.ID, &r.Change)
		return true
	} else if r.Opened >= 0 {
		unix.Close(r.Opened)
	}
	if blocks && errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, StaleError{}) {
		return false
	}
	if call.Number == unix.SYS_OPENAT2 && errors.Is(err, errLeftToKernel) && !landlockSeesTruncation() {
		go g.replaceOpenat2(*call)
	} else {
		g.answer(call.ID, err)
	}
	return true
}

// answerOpen gives the caller c.Opened. While the gate has a copy of that, the caller's close neither ends its
// flock nor gives a FIFO's reader the end of file. A new file that is only to be filled can go the faster way.
func (g *Gate) answerOpen(id uint64, c *Change) {
	if c.Op != policy.OpCreate || c.Flags&(unix.O_EXCL|unix.O_TRUNC) == 0 {
		g.handOver(id, c.Opened, c.Flags)
		return
	}
	g.lending.RLock()
	defer g.lending.RUnlock()
	g.answerWith(id, c.Opened, c.Flags)
}

// change resolves a request's paths, and has it made while they are locked.
func (g *Gate) change(t *thread, r *request) error {
	twoPaths := r.Op == policy.OpRename || r.Op == policy.OpLink
	if twoPaths {
		g.tree.Lock()
		defer g.tree.Unlock()
	} else {
		g.tree.RLock()
		defer g.tree.RUnlock()
	}
	resolver := g.resolverFor(t)
	resolver.lockPath = !twoPaths

	at, err := resolver.locate(r.at)
	if file, ok := errors.AsType[*pathless](err); ok {
		defer unix.Close(file.fd)
		return g.changePathless(&resolver, r, file)
	} else if err != nil {
		return err
	}
	defer resolver.release(&at) // a copy: handlers may redirect the Change
	if r.At = at; twoPaths {
		if err := screenExisting(&at); err != nil && r.Op == policy.OpLink {
			return err
		}
		if r.To, err = resolver.locate(r.to); err != nil {
			return err
		}
		defer unix.Close(r.To.Dir)
	}
	if err := screen(&r.Change); err != nil {
		return err
	}
	if err := applyCallersSettings(t, &r.Change); err != nil {
		return err
	}
	switch {
	case r.isAbandoned():
		return unix.ESRCH
	case r.opensTmpfile(): // which changes nothing until the file is linked
		return openTmpfile(&r.Change)
	}
	// An open with O_CREAT makes the file anew, and a descriptor still leads to it.
	if err = g.handle(&r.Change); (r.Op == policy.OpWrite || r.at.byDescriptor) && r.LostRace(err) {
		return StaleError{}
	}
	return err
}

func (g *Gate) changePathless(resolver *resolver, r *request, file *pathless) (err error) {
	if r.Op != policy.OpLink {
		if r.isAbandoned() {
			return unix.ESRCH
		}
		return applyPathless(&r.Change, file)
	}
	if r.To, err = resolver.locate(r.to); err != nil {
		return err
	}
	defer unix.Close(r.To.Dir)
	if r.isAbandoned() {
		return unix.ESRCH
	}
	if err := linkAsCreate(&r.Change, file); err != nil {
		return err
	}
	if err := g.handle(&r.Change); err != nil {
		return err
	}
	return file.finishLink(&r.Change)
}

func (g *Gate) resolverFor(t *thread) resolver {
	r := resolver{Gate: g, thread: t}
	if g.chrooted.Load() {
		root, _ := t.root()
		r.chroot = strings.TrimSuffix(root, "/")
	}
	return r
}
