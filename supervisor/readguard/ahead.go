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

func (p *progress) of(w walk) *int64 {
	if w == listsTree {
		return &p.subfolders
	}
	return &p.files
}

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

// walker counts a thread's opens that had to be judged.
type walker struct {
	listed, read    int // of folders, and of a file just after one
	justListed      bool
	entered, stayed int // its other opens of files: the first in a folder, and further ones
}

// walk takes a thread for a reader of files if it has read in most of the folders that it has listed. Where it
// lists none, as git grep does, or they are marked already, it must have read several files in most.
func (w walker) walk() walk {
	const leastRead, leastStayed, leastListed = 4, 8, 16
	switch {
	case w.read >= leastRead && 2*w.read >= w.listed, w.stayed >= leastStayed && 2*w.stayed >= w.entered+w.listed:
		return readsFiles
	case w.listed > leastListed:
		return listsTree
	}
	return noWalk
}

// after counts an open. Reads among dependencies tell nothing: a program that loads some leaves most alone.
func (w walker) after(open monitor.Open, folderSeen bool) walker {
	switch {
	case open.IsDir:
		w.listed++
	case w.justListed:
		w.read++
	case protect.IsVendored(open.Path):
	case folderSeen:
		w.stayed++
	default:
		w.entered++
	}
	w.justListed = open.IsDir
	return w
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
	at := visit{folder: open.Path}
	if !open.IsDir {
		at.folder = path.Dir(open.Path)
	}
	done, seen := g.ahead.folders.Get(at.folder)
	w, _ := g.ahead.walkers.Get(tid)
	if at.walk = w.walk(); at.walk != readsFiles {
		g.ahead.walkers.Add(tid, w.after(open, seen))
	}
	if at.walk == listsTree && !open.IsDir {
		at.walk = noWalk
	}
	if at.walk == noWalk && (open.IsDir || !seen) {
		g.ahead.folders.Add(at.folder, done)
		return piece{}, false
	}
	if at.walk != noWalk && *done.of(at.walk) == 0 {
		g.ahead.skipTo(at, open.IsDir)
	}
	next = g.listOn(at)
	return next, at.walk != noWalk && len(g.ahead.upcoming) > 0
}

// skipTo forgets the folders that a walk has passed over, such as those that git ignores. A thread that turns up in
// an unexpected folder without listing it follows an order of its own, so none of them is worth marking.
func (a *ahead) skipTo(reached visit, lists bool) {
	if i := slices.Index(a.upcoming, reached); i >= 0 || !lists {
		a.upcoming = a.upcoming[:max(i, 0)]
	}
}

// listOn lists the next piece of a folder, if it has one. For a walker, it notes what comes after that.
func (g *Guard) listOn(at visit) piece {
	done, _ := g.ahead.folders.Get(at.folder)
	offset, holdsMarks := done.of(at.walk), at.folder
	if at.walk == listsTree {
		holdsMarks = path.Dir(at.folder)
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
