package readguard

import (
	"encoding/binary"
	"path"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
)

// ahead finds the allowed files of a folder whose files are being read one after another, so that they get ignore
// marks before they are opened. A mark costs far less than a permission event, which wakes four threads in turn.
type ahead struct {
	folders *simplelru.LRU[string, int64] // those with an open so far, and where their listing goes on
	walkers *simplelru.LRU[int, walker]
	listing [4096]byte // about a hundred names, and never more than monitor.MaxSiblings
}

// walker counts the folders that a thread has listed, and those after which it opened a file.
type walker struct {
	listed, read int
	justListed   bool
}

const (
	listedWhole = -1
	maxWalkers  = 64
)

func newAhead() ahead {
	folders, _ := simplelru.NewLRU[string, int64](maxFolders, nil) // fails only for a size of 0
	walkers, _ := simplelru.NewLRU[int, walker](maxWalkers, nil)
	return ahead{folders: folders, walkers: walkers}
}

// siblings is one piece of a folder's listing.
type siblings struct {
	dir     []int    // the folder, if it was listed
	names   []string // of the files that can be marked
	allOpen bool     // the piece is the whole folder, and every process may read each entry
}

// siblingsOf follows an open that every process may make. If more opens are likely in that folder, it
// lists the next piece of it.
func (g *Guard) siblingsOf(tid int, open monitor.Open) (next siblings) {
	folder := open.Path
	if !open.IsDir {
		folder = path.Dir(open.Path)
	}
	offset, seen := g.ahead.folders.Get(folder)
	if g.ahead.expectsMore(tid, open.IsDir, seen) && offset != listedWhole && g.renames.watch(folder) {
		next, offset = g.listFrom(folder, offset)
	}
	g.ahead.folders.Add(folder, offset)
	return next
}

// expectsMore holds from the second open in a folder. For a thread that has read files in most of the folders
// that it has listed, as grep -r does and git status does not, it holds from the open of the folder itself.
func (a *ahead) expectsMore(tid int, isDir, seen bool) bool {
	const leastFolders = 4
	w, _ := a.walkers.Get(tid)
	if w.read >= leastFolders && 2*w.read >= w.listed {
		return isDir || seen
	}
	if isDir {
		w.listed++
	} else if w.justListed {
		w.read++
	}
	w.justListed = isDir
	a.walkers.Add(tid, w)
	return seen && !isDir
}

// listFrom reads one piece of a folder's listing, and returns where the next begins. It goes through the
// twin, as an open on a watched mount would wait for this very thread.
func (g *Guard) listFrom(folder string, offset int64) (piece siblings, next int64) {
	dir, err := linux.OpenIn(g.Twin, folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return piece, listedWhole
	}
	piece.dir = []int{dir}
	if _, err := unix.Seek(dir, offset, unix.SEEK_SET); err != nil {
		return piece, listedWhole
	}
	size, err := unix.Getdents(dir, g.ahead.listing[:])
	if err != nil {
		return piece, listedWhole
	}
	piece.allOpen = offset == 0
	var layout unix.Dirent
	for rest := g.ahead.listing[:size]; len(rest) > 0; {
		length := binary.NativeEndian.Uint16(rest[unsafe.Offsetof(layout.Reclen):])
		next = int64(binary.NativeEndian.Uint64(rest[unsafe.Offsetof(layout.Off):]))
		name := unix.ByteSliceToString(rest[unsafe.Offsetof(layout.Name):length])
		switch kind := rest[unsafe.Offsetof(layout.Type)]; {
		case kind == unix.DT_DIR:
		case !g.IsOpen(path.Join(folder, name), false):
			piece.allOpen = false
		case kind == unix.DT_REG && hasOneName(dir, name):
			piece.names = append(piece.names, name)
		}
		rest = rest[length:]
	}
	if more, _ := unix.Getdents(dir, g.ahead.listing[:unix.NAME_MAX*2]); more == 0 {
		return piece, listedWhole
	}
	piece.allOpen = false
	return piece, next
}

// hasOneName rules out hard-linked files. A mark is on the inode, so it would also allow opens under a denied
// name.
func hasOneName(dir int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 1
}
