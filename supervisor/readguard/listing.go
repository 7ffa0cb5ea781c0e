package readguard

import (
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// pieceSize holds about a hundred names, and never as many as monitor.MaxSiblings.
const pieceSize = 4096

// piece is a part of a folder's listing.
type piece struct {
	dir     []int    // the folder, if it was listed
	names   []string // of the files that can be marked, if they were asked for
	folders []string // the names of the subfolders on the same mount, if they were asked for
	allOpen bool     // the piece is the whole folder, and every process may read each file
	next    int64    // where the next piece begins, or listedWhole
}

// list goes through the twin, as an open on a watched mount would wait for this very thread.
func (g *Guard) list(at visit, offset int64) piece {
	listed := piece{next: listedWhole}
	dir, err := linux.OpenIn(g.Twin, at.folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return listed
	}
	listed.dir = []int{dir}
	if offset != 0 {
		if _, err := unix.Seek(dir, offset, unix.SEEK_SET); err != nil {
			return listed
		}
	}
	size, err := unix.Getdents(dir, g.listing[:])
	if err != nil {
		return listed
	}
	listed.allOpen = offset == 0
	prefix := strings.TrimSuffix(at.folder, "/") + "/"
	for entry := range linux.Dirents(g.listing[:size]) {
		switch listed.next = entry.Next; {
		case entry.Name == "." || entry.Name == "..":
		case entry.Type == unix.DT_DIR:
			if at.walk != noWalk && isOnSameMount(dir, entry.Name) {
				listed.folders = append(listed.folders, entry.Name)
			}
		case !g.IsOpen(prefix+entry.Name, false):
			listed.allOpen = false
		case at.walk != listsTree && entry.Type == unix.DT_REG && hasOneName(dir, entry.Name):
			listed.names = append(listed.names, entry.Name)
		}
	}
	if more, _ := unix.Getdents(dir, g.listing[:unix.NAME_MAX*2]); more == 0 {
		listed.next = listedWhole
	} else {
		listed.allOpen = false
	}
	return listed
}

// hasOneName rules out hard-linked files. A mark is on the inode, so it would also allow opens under a denied
// name.
func hasOneName(dir int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 1
}

// isOnSameMount keeps the Guard from waiting for a network file system that nobody has asked for.
func isOnSameMount(dir int, name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, 0, &stat)
	return err == nil && stat.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_AUTOMOUNT) == 0
}
