package supervisor

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// A run keeps its mount of a folder that is moved from outside, but undo, the floor and held changes reach the host's
// files by path. So changes in such a folder are refused until it is back.

// noteMovedFolders is called at followEvery, which spares the gate a look at the host for each change.
func (r *run) noteMovedFolders() {
	r.live.anyMoved.Store(slices.ContainsFunc(r.judge.Mounts(), r.hasMoved))
}

// hasMoved reports whether the run shows a writable folder at a path where the host no longer has it.
func (r *run) hasMoved(mount policy.Mount) bool {
	if mount.Kind != policy.MountWritable {
		return false
	}
	shown, err := r.box.Open(mount.Path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer shown.Close()
	host, err := linux.Open(mount.HostPath(), unix.O_PATH)
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	}
	defer unix.Close(host)
	var inside, outside unix.Stat_t
	return unix.Fstat(int(shown.Fd()), &inside) == nil && unix.Fstat(host, &outside) == nil && linux.InodeOf(&inside) != linux.InodeOf(&outside)
}

// judgeMoved refuses a change in a folder that has moved. It looks at the host.
func (r *run) judgeMoved(path string) error {
	if mount, _ := r.judge.MountAt(path); r.hasMoved(mount) {
		return policy.RefuseMovedFolder(path, mount.Path)
	}
	return nil
}
