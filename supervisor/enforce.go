package supervisor

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/tracer"
)

// changeChain lists what every file change passes through, outermost first.
func (r *run) changeChain() gate.Handler {
	handler := gate.Handler(gate.Apply)
	for _, wrap := range slices.Backward([]func(gate.Handler) gate.Handler{
		r.recordRefusals,
		r.safety.floor.Wrap,
		r.judgeChanges,
		r.dropSetID(),
		r.clearCaches,
		r.keepWorktrees,
		r.shareInstalls,
		r.guardPidFiles,
		r.safety.salvage.Wrap,
		r.masker.Wrap,
		r.held.Middleware,
		r.safety.journal.Wrap, // last: it records what is really done
	}) {
		handler = wrap(handler)
	}
	return handler
}

func (r *run) recordRefusals(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		access := accessOf(c) // before a handler redirects it
		err := next(c)
		if refusal, ok := errors.AsType[*policy.Refusal](err); ok && !access.IsOptional() {
			r.refuse(c.Tid, access, refusal)
		}
		return err
	}
}

func (r *run) refuse(tid int, access policy.Access, refusal *policy.Refusal) {
	event := refusal.Event()
	event.Pid, event.Op, event.Path, event.To = tid, access.Op, access.Path, access.To
	r.emit(event)
	r.events.Flush() // so that the explanation comes before the caller's own complaint
}

func accessOf(c *gate.Change) policy.Access {
	return policy.Access{Op: c.Op, Path: c.At.Path, To: c.To.Path, IsDir: c.At.IsDir() || c.Op == policy.OpMkdir}
}

func (r *run) judgeChanges(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		if r.live.anyMoved.Load() {
			if err := r.judgeMoved(cmp.Or(c.To.Path, c.At.Path)); err != nil {
				return err
			}
		}
		r.tracked.Settle()
		refusal := r.judgeAccess(c.Tid, accessOf(c))
		if refusal != nil {
			return r.tracked.Change(c, accessOf(c), refusal, next)
		}
		if c.Op == policy.OpRename {
			refusal = r.judgeRename(c)
		} else if c.At.Exists && !c.At.IsDir() {
			if err := r.judgeReplaced(&c.At); err != nil {
				return err
			}
		}
		if refusal != nil {
			return refusal
		}
		return next(c)
	}
}

// judgeAccess asks who the caller is only when that matters.
func (r *run) judgeAccess(tid int, access policy.Access) *policy.Refusal {
	refusal := r.judge.Access(access)
	if refusal != nil && r.isHarness(tid) {
		access.ByHarness = true
		return r.judge.Access(access)
	}
	return refusal
}

// judgeRename covers what moves along with a rename: a folder's content, and the other half of an exchange.
func (r *run) judgeRename(c *gate.Change) *policy.Refusal {
	if refusal := r.judgeContent(&c.At, c.To.Path); refusal != nil || c.Flags != unix.RENAME_EXCHANGE {
		return refusal
	}
	back := policy.Access{Op: policy.OpRename, Path: c.To.Path, To: c.At.Path, IsDir: c.To.IsDir()}
	if refusal := r.judgeAccess(c.Tid, back); refusal != nil {
		return refusal
	}
	return r.judgeContent(&c.To, c.At.Path)
}

func (r *run) judgeContent(moved *gate.Entry, to string) *policy.Refusal {
	if !moved.IsDir() {
		return nil
	}
	return r.judge.RenameTree(moved.Path, to, os.DirFS(linux.FdPath(moved.Dir)+"/"+moved.Name))
}

func (r *run) judgeExec(call gate.Exec) *policy.Refusal {
	process := r.tracer.Execing(call.Tid, call.Argv)
	call.ByHarness = process.IsHarness || process.ParentIsHarness
	call.InHelper = process.InHelper || r.judge.DeniesBash() && r.judge.StartsHelperTree(call.Exec)
	if process.ParentIsHarness && !process.HasExeced {
		call.Server = r.plan.ServerStartedBy(call.Exec)
	}
	if process.MayLaunch {
		call.Script = installedScript(call.Exec)
		call.Role = r.plan.RoleOf(call.Exec)
	}
	refusal := r.judge.Exec(call.Exec)
	if refusal == nil {
		r.followReplaced()
		r.tracked.Settle()
		r.masker.BeforeExec(call.Exec)
		r.held.BeforeExec()
		r.expectEngineClient(call.Path)
		r.beginCommand(&call, process)
		r.tracer.Judged(call.Tid, tracer.Filename(call.Dirfd, call.Name), call.Exec)
		if process.IsHarness && r.plan.Adapted || call.Role != policy.RoleNone {
			r.hideMemory(&call)
		} else {
			r.passVariables(&call)
		}
		if r.hooks.Intercept(&call) {
			return nil
		}
		r.events.Flush() // the habits must have seen all that came before
		return r.habits.Judge(&call, process)
	}
	event := refusal.Event()
	event.Pid, event.Argv, event.Dir = call.Tid, call.Argv, call.Dir
	r.emit(event)
	return refusal
}

// hideMemory makes the harness non-dumpable after its coming exec, so that its children cannot read its memory.
func (r *run) hideMemory(call *gate.Exec) {
	if dir, tid, err := call.OpenThread(); err == nil { // or it was killed
		defer unix.Close(dir)
		r.box.HideMemory(dir, tid, r.abort)
	}
}

func (r *run) recheckExec(_ int, exec policy.Exec) *policy.Refusal { return r.judge.Exec(exec) }

// admitSocket keeps the run from a host service whose socket lies in a folder that the run sees.
func (r *run) admitSocket(tid int, socket gate.Entry) bool {
	if mount, shown := r.judge.MountAt(socket.Path); !shown || mount.Kind == policy.MountTemp || mount.Kind == policy.MountCache {
		return true
	}
	if own, _ := r.box.Bound(socket.Stat.Dev, socket.Stat.Ino); own {
		return true
	}
	r.refuse(tid, policy.Access{Path: socket.Path}, policy.RefuseHostSocket(socket.Path))
	return false
}
