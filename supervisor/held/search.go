package held

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// searchTime bounds the search for one killed run's folders, which is in vain if they were deleted.
const searchTime = 5 * time.Second

// folderID knows a folder again after a rename and a reboot, which may change its device number.
type folderID struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born,omitzero"` // in Unix nanoseconds, where the file system tells
}

// identify returns a zero ID for anything but a folder, and for a path with a symlink in it.
func identify(path string) (id folderID, device uint64) {
	fd, err := linux.Open(path, unix.O_PATH|unix.O_NOFOLLOW) // O_DIRECTORY would set off an automount
	if err != nil {
		return folderID{}, 0
	}
	defer unix.Close(fd)
	return identifyOpen(fd)
}

func identifyOpen(fd int) (id folderID, device uint64) {
	var stat unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &stat)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return folderID{}, 0
	}
	born, _ := linux.BirthOf(&stat)
	return folderID{stat.Ino, born}, unix.Mkdev(stat.Dev_major, stat.Dev_minor)
}

// findMoved records the present path of each file that a killed run left in place, and returns the last known paths
// of those whose folder is nowhere to be found. workspace is a further place to start from, or "".
func (s store) findMoved(workspace string) (missing []string, err error) {
	items, _ := s.load() // revert reports what cannot be read
	var starts []string
	var moved []*Item
	folders := map[folderID]string{}
	for _, item := range items {
		dir := filepath.Dir(item.Path)
		if id, _ := identify(dir); item.isInPlace() && item.Folder != (folderID{}) && id != item.Folder {
			moved, folders[item.Folder], starts = append(moved, item), "", append(starts, nearestFolder(dir))
		}
	}
	if workspace != "" {
		starts = append(starts, workspace)
	}
	searchFolders(starts, folders, time.Now().Add(searchTime))
	var copied []string
	newPaths := map[*Item]string{}
	for _, item := range moved {
		current, _ := read(item.Path)
		isCopy := current != nil && same(current, item.Left)
		switch dir, name := folders[item.Folder], filepath.Base(item.Path); {
		case dir == "" && !isCopy:
			missing = append(missing, item.Path)
		case dir != "" && exists(filepath.Join(dir, name)):
			if newPaths[item] = filepath.Join(dir, name); isCopy {
				copied = append(copied, item.Path)
			}
		}
	}
	return missing, s.move(newPaths, copied...)
}

func nearestFolder(dir string) string {
	for id, _ := identify(dir); id == (folderID{}) && dir != "/"; id, _ = identify(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

// searchFolders fills in the paths of the wanted folders. It goes outwards from the starts, both up and down, and stays on
// their file systems, as a rename does.
func searchFolders(starts []string, wanted map[folderID]string, deadline time.Time) {
	var queue []string
	queued, devices, left := map[string]bool{}, map[uint64]bool{}, len(wanted)
	reach := func(dir string) {
		if queued[dir] {
			return
		}
		queued[dir] = true
		if id, device := identify(dir); id != (folderID{}) && devices[device] {
			if path, isWanted := wanted[id]; isWanted && path == "" {
				wanted[id], left = dir, left-1
			}
			queue = append(queue, dir)
		}
	}
	for _, start := range starts {
		_, device := identify(start)
		devices[device] = true
		reach(start)
	}
	for ; left > 0 && len(queue) > 0 && time.Now().Before(deadline); queue = queue[1:] {
		reach(filepath.Dir(queue[0]))
		entries, _ := os.ReadDir(queue[0]) // the user cannot have moved it into a folder that is closed to them
		for _, entry := range entries {
			if entry.IsDir() {
				reach(filepath.Join(queue[0], entry.Name()))
			}
		}
	}
}
