// Package held keeps a run from planting code that would later run outside the sandbox: git's hooks and
// settings, and the project files that harnesses and editors run unasked. Such a change is "held": the
// call succeeds, and the change is stored until the user accepts it.
//
// A Tracker is a handler in the gate's chain. It classifies each path (rules.go, with the tables of
// policy/protect), judges the new content (decide.go), and records what is held as an Item in the run's
// folder. A change to one of git's files never reaches the host's file, and is mounted over it inside the
// run (cover.go). A project file changes in place, and is reverted at exit or after a crash (revert.go).
// review.go shows the Items and applies them.
//
// It covers files that run by being where they are. Code that the user chooses to run, or that a hook of
// theirs calls, is beyond it.
package held

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/overlay/gitconfig"
	"ack-run/overlay/harness"
	"ack-run/policy"
	"ack-run/policy/protect"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/hostgit"
	"ack-run/supervisor/record"
)

// Limits on the files that one run may have tracked.
const (
	maxTracked      = 5000
	maxTrackedBytes = 64 << 20
)

// Config is what a Tracker needs.
type Config struct {
	Plan *policy.Plan
	Env  policy.Env // the caller's
	Run  record.Run

	// Held is called when a change is held, with what the model should be told.
	Held func(path, text string)
	// Wrote, if set, is called when the Tracker itself has written a file of the project.
	Wrote func(path string)

	// Sandbox, if set, makes held hooks and settings take effect inside.
	Sandbox Sandbox
	// Masked, if set, reports whether the run may not see this content at this path. Such a file gets no cover.
	Masked func(path string, content []byte) bool
	// Moved, if set, refuses a path in a mount that the host no longer has at that path.
	Moved func(path string) error
}

// Tracker follows the protected files that one run changes.
type Tracker struct {
	config    Config
	places    policy.Places
	store     store
	roots     atomic.Pointer[[]string] // the mounts whose changes reach the host
	histories []string                 // those of them that are a harness's own

	mutex        sync.Mutex
	projectFiles protect.ProjectFiles
	rules        []rule // nil until the first change
	userGitFiles []string
	seen         folder
	folders      int
	history      history
	tracked      map[string]*tracked
	parents      map[*tracked]parent
	writers      map[*writer]bool
	staging      atomic.Int32 // how many staging files have not been judged yet
	covers       map[*tracked]*cover
	below        map[*tracked]fileVersion // of each host file that has or needs a cover. The kernel removes the mount when that is replaced.
	changed      map[*tracked]bool        // since their covers were last updated
	hasCovers    atomic.Bool
	sources      int // how many covers have been made
	polling      bool
	marked       bool
	failure      error
}

// tracked is a protected file that the run has touched. It is in the store while it is held.
type tracked struct {
	Item
	kind         kind
	usersVersion *content                           // the user's own last version, which may come back, as after `git stash pop`
	own          []gitconfig.Entry                  // the user's settings that a run could not have made
	lastHeld     []gitconfig.Entry                  // the settings that its latest change tried to add
	written      struct{ whole, filtered *content } // the settings file as the run last wrote it, and without what is held
	shownOver    fileVersion                        // of the host's file, when the run was last shown its held version
	deleted      *Item                              // as it was held when the file was last deleted, for the floor's rescue
	told         bool
	stored       bool
}

// New prepares a Tracker. It touches no file until the run does.
func New(config Config) *Tracker {
	tr := &Tracker{
		config: config, places: config.Plan.Places, store: storeOf(config.Run.Dir),
		tracked: map[string]*tracked{}, writers: map[*writer]bool{}, parents: map[*tracked]parent{},
		covers: map[*tracked]*cover{}, below: map[*tracked]fileVersion{}, changed: map[*tracked]bool{},
	}
	tr.history = history{
		places: tr.places, findGit: tr.findGit,
		tips: map[linux.Inode][]string{}, versions: map[fileInRepository]map[treeEntry]bool{},
	}
	for _, mount := range config.Plan.Mounts {
		if mount.Kind == policy.MountHistory {
			tr.histories = append(tr.histories, mount.Path)
		}
	}
	tr.setRoots(config.Plan.Mounts)
	return tr
}

// rootOf returns the deepest mount through which a change at path reaches the host, or "".
func (tr *Tracker) rootOf(path string) (root string) {
	for _, dir := range *tr.roots.Load() {
		if len(dir) > len(root) && policy.Within(path, dir) {
			root = dir
		}
	}
	return root
}

// findGit returns a git program that no run could have written, or "".
func (tr *Tracker) findGit() string {
	return hostgit.Find(tr.config.Env["PATH"], func(path string) bool { return tr.rootOf(path) != "" })
}

// Middleware is the Tracker's place in the gate's chain.
func (tr *Tracker) Middleware(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		if tr.rootOf(c.At.Path) == "" && tr.rootOf(c.To.Path) == "" {
			return next(c)
		}
		if strings.HasPrefix(strings.ToLower(c.At.Name), tempPrefix) {
			return unix.EPERM
		}
		if locked, isLock := strings.CutSuffix(c.At.Path, ".lock"); isLock && c.Op == policy.OpCreate {
			defer tr.RenewCover(locked) // git reads a file once it has its lock, and would write an outdated cover back
		}
		tr.mutex.Lock()
		err := tr.refresh(c)
		if err == nil && tr.isRoutine(c) {
			tr.mutex.Unlock()
			return next(c)
		}
		defer tr.mutex.Unlock()
		defer tr.updateCovers()
		if err != nil {
			return err
		}
		return call{tr, c, next}.serve()
	}
}

// refresh judges the staging files that have been closed, and discovers the repositories above the changed paths.
func (tr *Tracker) refresh(c *gate.Change) error {
	if tr.rules == nil {
		tr.learnRules()
	}
	tr.finishStaged()
	if isIndex(c.At.Path) && (c.To.Path == "" || isIndex(c.To.Path)) {
		return nil // `git status` alone is no reason to list the refs
	}
	if err := tr.discover(c.At.Path); err != nil || c.To.Path == "" {
		return err
	}
	return tr.discover(c.To.Path)
}

func (tr *Tracker) learnRules() {
	tr.projectFiles = protect.Common().With(harness.ProjectFiles()).With(tr.config.Plan.ProjectFiles)
	tr.rules = projectRules(tr.projectFiles)
	tr.learnUserFiles(tr.config.Env)
}

// isRoutine reports whether a change is to an ordinary file, and needs no further look.
func (tr *Tracker) isRoutine(c *gate.Change) bool {
	switch c.Op {
	case policy.OpRename, policy.OpLink, policy.OpSymlink:
		return false
	case policy.OpTouch:
		return true
	default:
		return !c.At.IsDir() && !isSensitive(c.At.Path) && tr.tracked[c.At.Path] == nil && tr.kindOf(c.At.Path, isGitDir) == ordinary
	}
}

func isIndex(path string) bool {
	return strings.HasSuffix(path, "/.git/index") || strings.HasSuffix(path, "/.git/index.lock")
}

// track starts or goes on watching a file. If the user has changed it since, theirs is the new Before.
func (tr *Tracker) track(path string, kind kind) (*tracked, error) {
	t := tr.tracked[path]
	if t != nil && tr.isBeingWritten(t) {
		return t, nil
	}
	current, origin, err := tr.readWithOrigin(path)
	usersVersion, wanted := current, (*content)(nil)
	if origin != nil && kind == project { // the change becomes this run's too
		usersVersion, wanted = origin.Before, current
	}
	switch {
	case err != nil:
		return nil, err
	case current != nil && current.Huge && (t == nil || !same(current, t.Left)):
		return nil, policy.HeldTooLarge(path, maxSize)
	case t == nil:
		if t, err = tr.add(path); err != nil {
			return nil, err
		}
		fallthrough
	case !same(current, t.Left):
		t.Before, t.usersVersion, t.Wanted = usersVersion, usersVersion, wanted
	}
	t.Left, t.kind = current, max(kind, t.kind)
	tr.changed[t] = true
	return t, nil
}

// add makes room, if it must, by forgetting the user's versions of files that are not held.
func (tr *Tracker) add(path string) (*tracked, error) {
	if !tr.hasRoom() {
		maps.DeleteFunc(tr.tracked, func(_ string, t *tracked) bool { return !t.isHeld() && !tr.hasWriter(t) })
	}
	if !tr.hasRoom() {
		return nil, policy.HeldTooMany(path)
	}
	tr.tracked[path] = &tracked{Item: Item{Path: path}}
	return tr.tracked[path], nil
}

func (tr *Tracker) hasRoom() bool {
	size := 0
	for _, t := range tr.tracked {
		size += len(t.Before.data()) + len(t.Wanted.data()) + len(t.Add) + len(t.written.whole.data())
		if t.deleted != nil {
			size += len(t.deleted.Wanted.data()) + len(t.deleted.Add)
		}
	}
	return uint64(len(tr.tracked)) < min(maxTracked, maxParents()) && size < maxTrackedBytes
}

// save brings the store in line with t. It comes before the change, so that a crash finds the record.
func (tr *Tracker) save(t *tracked) error {
	tr.changed[t] = true
	if !t.isHeld() {
		stored := t.stored
		tr.dropParent(t)
		if t.stored, t.told = false, false; stored {
			return tr.store.remove(t.Path)
		}
		return nil
	}
	if !tr.marked {
		marker := markerOf(tr.places.State, tr.config.Run.ID)
		if err := errors.Join(os.MkdirAll(filepath.Dir(marker), 0o700), os.WriteFile(marker, nil, 0o600)); err != nil {
			return fmt.Errorf("record a held change: %w", err)
		}
		tr.marked = true
	}
	t.stored = true
	tr.keepParent(t)
	t.Folder = tr.parents[t].id
	return tr.store.save(&t.Item)
}

// Close reverts the held changes that are in place. The run's processes must be dead and its gate closed.
func (tr *Tracker) Close() error {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	defer tr.history.close()
	tr.config.Sandbox = nil
	for w := range tr.writers {
		tr.finish(w)
	}
	if !tr.marked {
		return tr.failure
	}
	err := revert(tr.places.State, tr.config.Run, tr.followMoves)
	for path, t := range tr.tracked {
		tr.dropParent(t)
		if current, _ := read(path); t.stored && same(current, t.Before) {
			tr.wrote(path)
		}
	}
	return errors.Join(tr.failure, err)
}

// write writes a file of the project directly, without passing the gate.
func (tr *Tracker) write(path string, put *content) error {
	defer tr.wrote(path)
	return write(path, put)
}

func (tr *Tracker) wrote(path string) {
	if tr.config.Wrote != nil {
		tr.config.Wrote(path)
	}
}
