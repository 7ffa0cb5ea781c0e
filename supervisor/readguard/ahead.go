package readguard

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy/protect"
	"ack-run/sandbox/monitor"
)

// ahead chooses the files that get ignore marks before they are opened. A mark costs far less than a permission event,
// which wakes four threads in turn.
type ahead struct {
	folders  *simplelru.LRU[string, int64] // those with an open so far, and where their listing goes on
	walkers  *simplelru.LRU[int, walker]
	upcoming []string // the folders that a walker is likely to read, the soonest last
	flushes  uint64   // how often all marks had been cleared when these were noted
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
	folders, _ := simplelru.NewLRU[string, int64](maxFolders, nil) // fails only for a size of 0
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
	folder := open.Path
	if !open.IsDir {
		folder = path.Dir(open.Path)
	}
	offset, seen := g.ahead.folders.Get(folder)
	walks := g.ahead.isWalker(tid, open.IsDir)
	if walks && open.IsDir || seen && !open.IsDir {
		next = g.listOn(folder, walks)
		return next, walks && len(g.ahead.upcoming) > 0
	}
	g.ahead.folders.Add(folder, offset)
	return piece{}, false
}

// isWalker reports whether a thread has read files in most of the folders that it has listed, as grep -r does and git
// status does not.
func (a *ahead) isWalker(tid int, isDir bool) bool {
	const leastFolders = 4
	w, _ := a.walkers.Get(tid)
	if w.read >= leastFolders && 2*w.read >= w.listed {
		return true
	}
	if isDir {
		w.listed++
	} else if w.justListed {
		w.read++
	}
	w.justListed = isDir
	a.walkers.Add(tid, w)
	return false
}

// listOn lists the next piece of a folder, if it has one. For a walker, it notes what comes after that.
func (g *Guard) listOn(folder string, walks bool) piece {
	offset, _ := g.ahead.folders.Get(folder)
	if offset == listedWhole || !g.renames.watch(folder) {
		return piece{}
	}
	listed := g.list(folder, offset, walks)
	if g.ahead.folders.Add(folder, listed.next); walks {
		g.ahead.expect(folder, listed)
	}
	return listed
}

// expect puts a piece's subfolders first, in their order, and then the rest of its folder. It leaves out those that most
// search tools skip.
func (a *ahead) expect(folder string, listed piece) {
	if listed.next != listedWhole {
		a.upcoming = append(a.upcoming, folder)
	}
	for _, name := range slices.Backward(listed.folders) {
		if !strings.HasPrefix(name, ".") && !protect.IsVendored("/"+name+"/") {
			a.upcoming = append(a.upcoming, path.Join(folder, name))
		}
	}
	a.upcoming = a.upcoming[max(len(a.upcoming)-maxUpcoming, 0):]
}

// markUpcoming passes on pieces of the folders that a walker has yet to reach, while it reads the present one.
func (g *Guard) markUpcoming(send func(piece) error) error {
	for folders, names := 0, 0; folders < foldersPerOpen && names < namesPerOpen && len(g.ahead.upcoming) > 0; folders++ {
		last := len(g.ahead.upcoming) - 1
		folder := g.ahead.upcoming[last]
		if g.ahead.upcoming = g.ahead.upcoming[:last]; !g.IsOpen(folder, true) {
			continue
		}
		next := g.listOn(folder, true)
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
