package readguard

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy/protect"
	"ack-run/sandbox/monitor"
)

// ahead chooses the files and folders that get ignore marks before they are opened. A mark costs far less than a
// permission event, which wakes four threads in turn.
type ahead struct {
	folders  *simplelru.LRU[string, progress] // those with an open or a listing so far
	walkers  *simplelru.LRU[int, walker]
	upcoming []visit // what the walkers are likely to reach, the soonest last
	flushes  uint64  // how often all marks had been cleared when these were noted
}

// progress is where the listing of a folder goes on, for each purpose.
type progress struct{ files, subfolders int64 }

// walk is what a thread does in a tree, and so what is worth marking for it.
type walk int

const (
	noWalk     walk = iota
	listsTree       // as find and git status do
	readsFiles      // as grep -r does
)

// visit is a folder that a walk has yet to reach, or to finish.
type visit struct {
	folder string
	walk   walk
}

// walker counts the folders that a thread has listed, and those after which it opened a file.
type walker struct {
	listed, read int
	justListed   bool
}

const (
	listedWhole = -1
	maxWalkers  = 64

	// One open has about this much marked after it, while other opens wait: a few milliseconds, if the folders are cached.
	foldersPerOpen = 32
	namesPerOpen   = 400
	maxUpcoming    = 4096
)

func newAhead() ahead {
	folders, _ := simplelru.NewLRU[string, progress](maxFolders, nil) // fails only for a size of 0
	walkers, _ := simplelru.NewLRU[int, walker](maxWalkers, nil)
	return ahead{folders: folders, walkers: walkers}
}

// siblingsOf follows an open that every process may make. If more opens are likely in that folder, it lists the next
// piece of it: from the second open there on, and for a walker from the open of the folder itself.
// more says that markUpcoming has work.
func (g *Guard) siblingsOf(tid int, open monitor.Open) (next piece, more bool) {
	if flushes := g.renames.flushes.Load(); flushes != g.ahead.flushes {
		g.ahead.folders.Purge()
		g.ahead.upcoming, g.ahead.flushes = nil, flushes
	}
	at := visit{open.Path, g.ahead.walkOf(tid, open.IsDir)}
	if !open.IsDir {
		if at.folder = path.Dir(open.Path); at.walk == listsTree {
			at.walk = noWalk
		}
	}
	done, seen := g.ahead.folders.Get(at.folder)
	if open.IsDir && at.walk == noWalk || !open.IsDir && !seen {
		g.ahead.folders.Add(at.folder, done)
		return piece{}, false
	} else if !seen {
		g.ahead.skipTo(at)
	}
	next = g.listOn(at)
	return next, at.walk != noWalk && len(g.ahead.upcoming) > 0
}

// walkOf counts an open. A thread reads files if it has done so in most of the folders that it has listed.
func (a *ahead) walkOf(tid int, isDir bool) walk {
	const leastRead, leastListed = 4, 16
	w, _ := a.walkers.Get(tid)
	if w.read >= leastRead && 2*w.read >= w.listed {
		return readsFiles
	}
	if isDir {
		w.listed++
	} else if w.justListed {
		w.read++
	}
	w.justListed = isDir
	if a.walkers.Add(tid, w); w.listed > leastListed {
		return listsTree
	}
	return noWalk
}

// skipTo forgets the folders that a walk has passed over, such as those that git ignores.
func (a *ahead) skipTo(reached visit) {
	for i, expected := range slices.Backward(a.upcoming) {
		if expected == reached {
			a.upcoming = a.upcoming[:i]
			return
		}
	}
}

// listOn lists the next piece of a folder, if it has one. For a walker, it notes what comes after that.
func (g *Guard) listOn(at visit) piece {
	done, _ := g.ahead.folders.Get(at.folder)
	offset, holdsMarks := &done.files, at.folder
	if at.walk == listsTree {
		offset, holdsMarks = &done.subfolders, path.Dir(at.folder)
	}
	if *offset == listedWhole || !g.renames.watch(holdsMarks) {
		return piece{}
	}
	listed := g.list(at, *offset)
	*offset = listed.next
	if g.ahead.folders.Add(at.folder, done); at.walk != noWalk {
		g.ahead.expect(at, listed)
	}
	return listed
}

// expect puts a piece's subfolders first, in their order, and then the rest of its folder. It leaves out those that most
// search tools skip.
func (a *ahead) expect(at visit, listed piece) {
	if listed.next != listedWhole {
		a.upcoming = append(a.upcoming, at)
	}
	for _, name := range slices.Backward(listed.folders) {
		if !strings.HasPrefix(name, ".") && !protect.IsVendored("/"+name+"/") {
			a.upcoming = append(a.upcoming, visit{path.Join(at.folder, name), at.walk})
		}
	}
	a.upcoming = a.upcoming[max(len(a.upcoming)-maxUpcoming, 0):]
}

// markUpcoming passes on pieces of the folders that a walker has yet to reach, while it reads the present one.
func (g *Guard) markUpcoming(send func(piece) error) error {
	for folders, names := 0, 0; folders < foldersPerOpen && names < namesPerOpen && len(g.ahead.upcoming) > 0; folders++ {
		last := len(g.ahead.upcoming) - 1
		at := g.ahead.upcoming[last]
		if g.ahead.upcoming = g.ahead.upcoming[:last]; !g.IsOpen(at.folder, true) {
			continue
		}
		next := g.listOn(at)
		if next.allOpen { // so BeforeListing has nothing to do
			next.names = slices.Insert(next.names, 0, ".")
		}
		if err := send(next); err != nil {
			return err
		}
		names += len(next.names)
	}
	return nil
}
