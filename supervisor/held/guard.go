// Package held keeps what a run plants from running later, outside: git's hooks and settings, and the
// project files that harnesses and editors run unasked. It covers files that run by being where they
// are. Code that the user chooses to run, or that a hook of theirs calls, is beyond it.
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
	"ack-run/policy"
	"ack-run/supervisor/gate"
	"ack-run/supervisor/record"
)

// What one run may have under watch.
const (
	maxTracked      = 5000
	maxTrackedBytes = 64 << 20
)

// Config is what a Guard needs.
type Config struct {
	Plan *policy.Plan
	Env  policy.Env // the caller's
	Run  record.Run

	// Held is called when a change is held, with what the model should be told.
	Held func(path, text string)
	// Wrote, if set, is called when the Guard itself has written a file of the project.
	Wrote func(path string)
}

// Guard watches one run.
type Guard struct {
	config    Config
	places    policy.Places
	store     store
	roots     []string // the mounts whose changes reach the host
	histories []string // those of them that are a harness's own

	mutex        sync.Mutex
	rules        []rule // nil until the first change
	userGitFiles []string
	seen         folder
	folders      int
	history      history
	tracked      map[string]*tracked
	writers      map[*writer]bool
	staging      atomic.Int32 // how many stand-ins have not been judged yet
	polling      bool
	marked       bool
	failure      error
}

// tracked is a file of some kind that the run has touched. It is in the store while it is held.
type tracked struct {
	Item
	kind     kind
	users    *content          // the user's own last version, which may come back, as after `git stash pop`
	own      []gitconfig.Entry // the user's settings that a run could not have made
	lastHeld []gitconfig.Entry // the settings that its latest change tried to add
	told     bool
	stored   bool
}

// New prepares a Guard. It touches no file until the run does.
func New(config Config) *Guard {
	g := &Guard{
		config: config, places: config.Plan.Places, store: storeOf(config.Run.Dir),
		tracked: map[string]*tracked{}, writers: map[*writer]bool{},
	}
	g.history = history{
		places: g.places, findGit: sync.OnceValue(g.findGit),
		tips: map[inode][]string{}, versions: map[fileInRepository]map[treeEntry]bool{},
	}
	for _, mount := range config.Plan.Mounts {
		if mount.Kind == policy.MountHistory {
			g.histories = append(g.histories, mount.Path)
		}
		if mount.Kind == policy.MountHistory || mount.Kind == policy.MountWritable {
			g.roots = append(g.roots, mount.Path)
		}
	}
	return g
}

// rootOf returns the deepest mount through which a change at path reaches the host, or "".
func (g *Guard) rootOf(path string) (root string) {
	for _, dir := range g.roots {
		if len(dir) > len(root) && policy.Within(path, dir) {
			root = dir
		}
	}
	return root
}

// findGit passes over every git that a run could have written.
func (g *Guard) findGit() string {
	for _, dir := range append([]string{"/usr/bin"}, filepath.SplitList(g.config.Env["PATH"])...) {
		if path := realPath(dir, "git"); filepath.IsAbs(dir) && g.rootOf(dir) == "" && g.rootOf(path) == "" && unix.Access(path, unix.X_OK) == nil {
			return dir + "/git"
		}
	}
	return ""
}

// Middleware is the Guard's place in the gate's chain.
func (g *Guard) Middleware(next gate.Handler) gate.Handler {
	return func(c *gate.Change) error {
		if g.rootOf(c.At.Path) == "" && g.rootOf(c.To.Path) == "" {
			return next(c)
		}
		if strings.HasPrefix(strings.ToLower(c.At.Name), tempPrefix) {
			return unix.EPERM
		}
		g.mutex.Lock()
		err := g.catchUp(c)
		if err == nil && g.isRoutine(c) {
			g.mutex.Unlock()
			return next(c)
		}
		defer g.mutex.Unlock()
		if err != nil {
			return err
		}
		return call{g, c, next}.serve()
	}
}

// catchUp learns all that bears on a change.
func (g *Guard) catchUp(c *gate.Change) error {
	if g.rules == nil {
		g.learnRules()
	}
	g.finishStaged()
	if isIndex(c.At.Path) && (c.To.Path == "" || isIndex(c.To.Path)) {
		return nil // `git status` alone is no reason to list the refs
	}
	if err := g.discover(c.At.Path); err != nil || c.To.Path == "" {
		return err
	}
	return g.discover(c.To.Path)
}

func (g *Guard) learnRules() {
	g.rules = projectRules()
	g.learnUserFiles(g.config.Env)
}

// isRoutine reports whether a change is plainly none of the Guard's business.
func (g *Guard) isRoutine(c *gate.Change) bool {
	switch c.Op {
	case policy.OpRename, policy.OpLink, policy.OpSymlink:
		return false
	case policy.OpTouch:
		return true
	default:
		return !c.At.IsDir() && !isSensitive(c.At.Path) && g.tracked[c.At.Path] == nil && g.kindOf(c.At.Path, isGitDir) == ordinary
	}
}

func isIndex(path string) bool {
	return strings.HasSuffix(path, "/.git/index") || strings.HasSuffix(path, "/.git/index.lock")
}

// track starts or goes on watching a file. If the user has changed it since, theirs is the new Before.
func (g *Guard) track(path string, kind kind) (*tracked, error) {
	t := g.tracked[path]
	if t != nil && g.isBeingWritten(t) {
		return t, nil
	}
	current, origin, err := g.readWithOrigin(path)
	users, wanted := current, (*content)(nil)
	if origin != nil && kind == project { // the change becomes this run's too
		users, wanted = origin.Before, current
	}
	switch {
	case err != nil:
		return nil, err
	case current != nil && current.Huge && (t == nil || !same(current, t.Left)):
		return nil, errTooLarge(path)
	case t == nil:
		if t, err = g.add(path); err != nil {
			return nil, err
		}
		fallthrough
	case !same(current, t.Left):
		t.Before, t.users, t.Wanted = users, users, wanted
	}
	t.Left, t.kind = current, max(kind, t.kind)
	return t, nil
}

// add makes room, if it must, by forgetting the user's versions of files that are not held.
func (g *Guard) add(path string) (*tracked, error) {
	if !g.hasRoom() {
		maps.DeleteFunc(g.tracked, func(_ string, t *tracked) bool { return !t.isHeld() && !g.hasWriter(t) })
	}
	if !g.hasRoom() {
		return nil, refusal(path, "This run holds too many such changes. Ask the user to review them and start another")
	}
	g.tracked[path] = &tracked{Item: Item{Path: path}}
	return g.tracked[path], nil
}

func (g *Guard) hasRoom() bool {
	size := 0
	for _, t := range g.tracked {
		size += len(t.Before.data()) + len(t.Wanted.data()) + len(t.Add)
	}
	return len(g.tracked) < maxTracked && size < maxTrackedBytes
}

// save brings the store in line with t. It comes before the change, so that a crash finds the record.
func (g *Guard) save(t *tracked) error {
	if !t.isHeld() {
		stored := t.stored
		if t.stored, t.told = false, false; stored {
			return g.store.remove(t.Path)
		}
		return nil
	}
	if !g.marked {
		marker := markerOf(g.places.State, g.config.Run.ID)
		if err := errors.Join(os.MkdirAll(filepath.Dir(marker), 0o700), os.WriteFile(marker, nil, 0o600)); err != nil {
			return fmt.Errorf("record a held change: %w", err)
		}
		g.marked = true
	}
	t.stored = true
	return g.store.save(&t.Item)
}

// Close takes back what is held. The run's processes must be dead and its gate closed.
func (g *Guard) Close() error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for w := range g.writers {
		g.finish(w)
	}
	if !g.marked {
		return g.failure
	}
	err := takeBack(g.places.State, g.config.Run)
	for path, t := range g.tracked {
		if current, _ := read(path); t.stored && same(current, t.Before) {
			g.wrote(path)
		}
	}
	return errors.Join(g.failure, err)
}

// write puts a file in the project, past the gate.
func (g *Guard) write(path string, put *content) error {
	defer g.wrote(path)
	return write(path, put)
}

func (g *Guard) wrote(path string) {
	if g.config.Wrote != nil {
		g.config.Wrote(path)
	}
}
