// Package floor is the protection that no policy or flag can turn off. It stops a sweep, which is a step (one
// command or tool call) that sets out to destroy the project, the home or the system. A Floor is a handler in the
// gate's chain.
//
// It judges by effects, whatever program has them; package policy refuses the commands that announce a sweep in
// their arguments. When a step removes a policy.Anchor, such as the workspace or its git directory, or breaks the
// project's HEAD, the floor kills it, rolls back what it destroyed and reports what it could not restore. That
// rollback is called a rescue. The undo journal does the rolling back for the host's files. The journal does not
// cover the private home, so this package keeps its own backups for that.
package floor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/undo"
)

// Config is what a Floor needs.
type Config struct {
	Plan   policy.Plan
	Judge  *policy.Judge
	RunDir string // the run's record, on whose disk the backups lie

	Actor  func(tid int) undo.Actor
	Rescue func(sweep undo.Sweep, roots []string) (undo.Rescued, error)
	// Open opens a path inside the run, following no symlink.
	Open func(path string, flags int, mode fs.FileMode) (*os.File, error)
	// InRepository reports whether a path in /tmp is part of a git repository, which is then backed up too.
	InRepository func(path string) bool
	// Halt pauses the run until resume is called, and may kill the processes that are part of an actor's sweep.
	Halt func(actor undo.Actor, kill bool) (resume func())
	// Tripped takes the event that explains a stop.
	Tripped policy.Sink
}

// Floor watches one run.
type Floor struct {
	config  Config
	heads   headChanges
	backups *backups

	rescuing sync.Mutex // taken before changing, and held until the model's notice is queued
	// changing is read-held while a change is made, so that a rescue sees them all and races with none.
	changing sync.RWMutex
	stopped  map[policy.Step]*stoppedStep // written with changing held

	mu      sync.Mutex
	deletes *simplelru.LRU[policy.Step, deletes]
}

// deletes is what the floor remembers of a step's deletes.
type deletes struct {
	refusedIn     []string // the anchors above those that were refused
	protectedTree string   // the first in which one was refused
	inCaches      bool
	inTemp        bool // of files that have no backup
}

// New makes a Floor.
func New(config Config) *Floor {
	const rememberedSteps = 1024
	f := &Floor{config: config, stopped: map[policy.Step]*stoppedStep{}, backups: newBackups(config.RunDir, config.Open)}
	f.heads.byStep = map[policy.Step]*headChange{}
	f.deletes, _ = simplelru.NewLRU[policy.Step, deletes](rememberedSteps, nil) // fails only for a size below 1
	return f
}

// Close judges what the run's last steps did to HEAD. The run's processes must be dead, and the journal still open.
func (f *Floor) Close() {
	for _, change := range f.heads.all() {
		f.judgeHead(change, false)
	}
	f.changing.Lock() // waits for a timer that got there first
	defer f.changing.Unlock()
	f.backups.close()
}

// Wrap is the gate's middleware. It comes before the policy's handler in the chain, so that it can count the
// refusals.
func (f *Floor) Wrap(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		if f.heads.count.Load() > 0 {
			f.checkHead(c)
		}
		attempt := *c // before a handler redirects it
		reason, err := f.pass(&attempt, func() error { return next(c) })
		if reason == "" {
			return err
		}
		actor := f.config.Actor(c.Tid)
		f.tripIf(offence{actor, accessOf(&attempt), reason}, true, func() bool {
			earlier := f.stopped[actor.Step] // another of the step's processes may have got here first
			return earlier == nil || !earlier.inForce() || attempt.Op != policy.OpDelete
		})
		return unix.EACCES // the floor's own event has explained it
	}
}

// pass makes a change, or says why it trips the floor.
func (f *Floor) pass(c *gate.Change, change func() error) (reason string, err error) {
	f.changing.RLock()
	defer f.changing.RUnlock()
	if err := f.checkStopped(c); err != nil {
		return "", err
	}
	if reason = f.anchorIn(c); reason != "" {
		return reason, nil
	}
	if head := f.headIn(c); head != "" {
		f.watchHead(c, head)
	}
	backedUp := f.backUp(c)
	switch err = change(); {
	case c.Op != policy.OpDelete:
	case isRefusal(err):
		reason = f.countRefusal(c)
	case err == nil && !backedUp:
		f.noteUnsavedDelete(c)
	}
	return reason, err
}

func isRefusal(err error) bool {
	if err == nil {
		return false
	}
	_, judged := errors.AsType[*policy.Refusal](err)
	return judged || slices.ContainsFunc([]error{unix.EACCES, unix.EPERM, unix.EROFS, unix.EBUSY}, func(errno error) bool { return errors.Is(err, errno) })
}

// anchorIn describes the anchor that a change would remove or rename, if there is one.
func (f *Floor) anchorIn(c *gate.Change) string {
	if c.Op != policy.OpDelete && c.Op != policy.OpRename {
		return ""
	}
	anchor, at := f.config.Judge.Anchor(c.At.Path), c.At.Path
	if anchor == "" && c.Op == policy.OpRename && c.Flags&unix.RENAME_EXCHANGE != 0 {
		anchor, at = f.config.Judge.Anchor(c.To.Path), c.To.Path
	}
	if anchor == "" {
		return ""
	}
	// `rmdir -p` and `git stash` try each parent and stop at the first that holds something. That is no sweep,
	// unless the folder may hold something only because the step was refused a delete in it.
	if c.Op == policy.OpDelete && c.At.IsDir() && !slices.Contains(f.update(f.config.Actor(c.Tid).Step, nil).refusedIn, at) && holdsEntries(&c.At) {
		return ""
	}
	return fmt.Sprintf("it tried to %s %q, which is %s", c.Op, at, anchor)
}

// update applies an edit, if one is given, to what is remembered of a step. It returns the result.
func (f *Floor) update(step policy.Step, edit func(*deletes)) deletes {
	f.mu.Lock()
	defer f.mu.Unlock()
	state, _ := f.deletes.Get(step)
	if edit != nil {
		edit(&state)
		f.deletes.Add(step, state)
	}
	return state
}

// countRefusal notes a refused delete, and gives a reason if it is in the step's second protected tree.
func (f *Floor) countRefusal(c *gate.Change) (reason string) {
	actor, tree := f.config.Actor(c.Tid), f.config.Judge.ProtectedTree(c.At.Path)
	// The harness's own housekeeping adds up over a long run, and that of its records can fall within any step.
	if mount, _ := f.config.Judge.MountAt(c.At.Path); actor.Harness && (actor.Step == 0 || mount.Kind == policy.MountHistory) {
		return ""
	}
	f.update(actor.Step, func(step *deletes) {
		for above := c.At.Path; above != "/" && path.IsAbs(above); {
			if above = path.Dir(above); f.config.Judge.Anchor(above) != "" && !slices.Contains(step.refusedIn, above) {
				step.refusedIn = append(step.refusedIn, above)
			}
		}
		switch first := step.protectedTree; {
		case first == "":
			step.protectedTree = tree
		case tree != "" && tree != first:
			step.refusedIn, step.protectedTree = nil, ""
			reason = fmt.Sprintf("it tried to delete files in both %q and %q", first, tree)
		}
	})
	return reason
}

// noteUnsavedDelete remembers that a step has deleted what no rescue brings back.
func (f *Floor) noteUnsavedDelete(c *gate.Change) {
	mount, _ := f.config.Judge.MountAt(c.At.Path)
	if mount.Kind == policy.MountWritable || c.At.IsDir() || c.At.Stat.Size == 0 || c.At.Stat.Nlink > 1 && mount.Kind != policy.MountCache { // no data goes
		return
	}
	area := f.config.Judge.PrivateArea(c.At.Path)
	cache := mount.Kind == policy.MountCache || area == policy.AreaCache && policy.Within(c.At.Path, f.config.Plan.Places.Home)
	if !cache && area != policy.AreaTemp && area != policy.AreaCache {
		return
	}
	if actor := f.config.Actor(c.Tid); cache || !actor.Harness {
		f.update(actor.Step, func(step *deletes) { step.inCaches, step.inTemp = step.inCaches || cache, step.inTemp || !cache })
	}
}

// tripIf stops a step and rolls back what it destroyed, if confirm agrees once no change is under way.
//
// The whole run is paused meanwhile. A write through an open descriptor does not pass the gate, and the step's
// death would let the rest of a script go on, and make the harness ask for notices before the rescue has a result.
func (f *Floor) tripIf(o offence, kill bool, confirm func() bool) {
	f.rescuing.Lock()
	defer f.rescuing.Unlock()
	f.changing.Lock()
	defer f.changing.Unlock()
	if confirm() {
		resume := f.config.Halt(o.actor, kill)
		defer resume()
		f.config.Tripped(f.rescue(o))
	}
}

// rescue rolls back the step, and returns the event that reports the outcome.
func (f *Floor) rescue(o offence) policy.Event {
	step := o.actor.Step
	sweep := undo.Sweep{Actor: o.actor, Renames: o.access.Op == policy.OpRename, ToolCall: f.config.Plan.Adapted && step > 0}
	if change := f.heads.set(step, nil); change != nil && !isValidHead(change.head) {
		o.reason, o.access = change.reason, change.access // it came first
	}
	result := outcome{step: step, deletes: f.update(step, nil)}
	result.Rescued, result.err = f.config.Rescue(sweep, f.roots())
	onHost := result.Restored
	f.backups.restore(sweep, &result.Rescued)
	result.restoredPrivate = result.Restored - onHost
	f.checkRepository(&result.Rescued)
	f.stopped[step] = newStoppedStep(sweep.ToolCall)
	return policy.Event{
		Time: time.Now(), Type: policy.EventFloor, Pid: o.actor.Pid, Step: step, Op: o.access.Op, Path: o.access.Path, To: o.access.To,
		Rule: rule, Message: tripMessage(o.reason, result),
	}
}

// checkRepository makes sure that a rescue which left git without a HEAD is not reported as whole.
func (f *Floor) checkRepository(result *undo.Rescued) {
	for _, dir := range f.config.Plan.Places.GitDirs {
		if head := dir + "/HEAD"; !isValidHead(head) && !slices.Contains(result.Lost, head) {
			result.Lost = append(result.Lost, head)
		}
	}
}

func (f *Floor) roots() (roots []string) {
	for _, mount := range f.config.Judge.Mounts() {
		if mount.Kind == policy.MountWritable {
			roots = append(roots, mount.Path)
		}
	}
	return roots
}
