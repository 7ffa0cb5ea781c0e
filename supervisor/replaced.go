package supervisor

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// A file that is granted by name is a mount of its own, which goes on showing the old file when an editor or git
// replaces it on the host. So it is mounted again: before each exec, tool call and change, and otherwise at followEvery.
const followEvery = 500 * time.Millisecond

// noteGrantedFiles starts to follow them once there is one.
func (r *run) noteGrantedFiles() {
	files := slices.DeleteFunc(r.judge.GrantedPaths(), func(m policy.Mount) bool {
		info, err := os.Lstat(m.Path)
		return err == nil && !info.Mode().IsRegular()
	})
	if len(files) > 0 || r.live.files.Load() != nil {
		r.live.files.Store(&files)
	}
}

// followHost looks for replaced files and moved folders until the run ends.
func (r *run) followHost() {
	for tick := time.Tick(followEvery); ; {
		select {
		case <-tick:
			r.followReplaced()
			r.noteMovedFolders()
		case <-r.live.ended:
			return
		}
	}
}

// followReplaced must not be called from the gate's chain.
func (r *run) followReplaced() {
	files := r.live.files.Load()
	if files == nil || !slices.ContainsFunc(*files, r.canFollow) {
		return
	}
	r.gate.Remount(func() []string {
		defer r.tracer.Freeze()() // the mount point is empty for a moment
		r.tracer.AwaitIdle()
		for _, file := range *files {
			if r.canFollow(file) && r.box.AddMount(policy.Addition{Mount: file}) != nil {
				r.live.unfollowed.Store(file.Path, inodeOnHost(file.Path))
			}
		}
		r.masker.Reconsider()
		return r.mountPoints
	})
}

// canFollow reports whether the host has another regular file at the path than the run.
func (r *run) canFollow(file policy.Mount) bool {
	shown, err := r.box.Open(file.Path, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer shown.Close()
	var stat unix.Stat_t
	host := inodeOnHost(file.Path)
	failed, _ := r.live.unfollowed.Load(file.Path)
	current, _ := r.judge.MountAt(file.Path)
	return unix.Fstat(int(shown.Fd()), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG &&
		host != linux.Inode{} && host != linux.InodeOf(&stat) && host != failed && current == file
}

// inodeOnHost is zero for anything but a regular file.
func inodeOnHost(path string) linux.Inode {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return linux.Inode{}
	}
	return linux.InodeOf(&stat)
}

// judgeReplaced keeps a change from being lost in a granted file that the host has replaced. The gate tries
// the call again after EWOULDBLOCK.
func (r *run) judgeReplaced(file *gate.Entry) error {
	var host unix.Stat_t
	mount, _ := r.judge.MountAt(file.Path)
	switch {
	case mount.Kind != policy.MountWritable || mount.Path != file.Path:
		return nil
	case unix.Lstat(mount.HostPath(), &host) == nil && linux.InodeOf(&host) == linux.InodeOf(&file.Stat):
		return nil
	case r.live.files.Load() != nil && slices.Contains(*r.live.files.Load(), mount) && r.canFollow(mount):
		go r.followReplaced()
		return unix.EWOULDBLOCK
	}
	return r.judge.RefuseReplacedFile(file.Path)
}
