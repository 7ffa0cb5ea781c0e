package rootfs

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
)

// AddMount shows another mount in a live run, and returns a new twin. It needs a thread from linux.OnThread that
// sees the host's mounts, and moves that thread to runMounts, the run's mount namespace. The run's mounts at the
// paths in kept move on top of the new one. watch gets the new mount before the run can see it, and again in its place.
func (b *Tree) AddMount(mount layout.Mount, kept []string, runMounts int, watch func(mount int) error) (twin int, err error) {
	b.live.Lock()
	defer b.live.Unlock()
	if err := checkMount(mount); err != nil {
		return -1, err
	}
	tree, err := b.liveTree(mount)
	if err != nil {
		return -1, err
	}
	defer unix.Close(tree)
	unix.Umask(0)
	// The copy of a shared mount is its peer. Unless it is made private, what is mounted in the run shows on the host.
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Propagation: unix.MS_PRIVATE}); err != nil {
		return -1, err
	}
	if err := watch(tree); err != nil {
		return -1, err
	}
	if err := unix.Setns(runMounts, unix.CLONE_NEWNS); err != nil {
		return -1, fmt.Errorf("enter the run's mount namespace: %w", err)
	}
	if err := b.placeLive(b.partFor(mount), tree, kept); err != nil {
		return -1, fmt.Errorf("mount %q: %w", mount.Path, err)
	}
	placed, err := linux.OpenIn(b.root, mount.Path, unix.O_PATH, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(placed)
	if err := watch(placed); err != nil {
		return -1, err
	}
	return b.copyMounts()
}

// liveTree returns a detached mount. The stage, from which a launch takes its empty folders, is out of reach by now.
func (b *Tree) liveTree(mount layout.Mount) (int, error) {
	switch mount.Kind {
	case layout.MountTemp:
		return newMount("tmpfs", writable, "mode=700", fmt.Sprint("uid=", b.UID), fmt.Sprint("gid=", b.GID))
	case layout.MountHidden:
		return newMount("tmpfs", readOnly, "mode=0")
	case layout.MountReadOnly, layout.MountWritable, layout.MountDevice:
	default:
		return -1, fmt.Errorf("a mount of kind %q cannot be added to a live run", mount.Kind)
	}
	if err := b.openSources([]layout.Mount{mount}); err != nil {
		return -1, err
	}
	source, found := b.sources[mount.HostPath()]
	if !found {
		return -1, fmt.Errorf("show %q: %w", mount.HostPath(), unix.ENOENT)
	}
	defer unix.Close(source)
	return b.partFor(mount).tree()
}

// placeLive keeps a mount that shows the same file already, since processes have their working folders in it. It only
// makes that as writable as the new one, which is never more than the host's.
func (b *Tree) placeLive(p part, tree int, kept []string) error {
	if err := b.uncover(p.path); err != nil {
		return err
	}
	if old, err := linux.OpenIn(b.root, p.path, unix.O_PATH, 0); err == nil {
		defer unix.Close(old)
		was, is := linux.Describe(old), linux.Describe(tree)
		switch {
		case was.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0:
		case was.Ino == is.Ino && was.Dev_major == is.Dev_major && was.Dev_minor == is.Dev_minor:
			return matchWritable(old, tree)
		case !isDir(old): // the host has replaced the file
			if err := unix.Unmount(linux.FdPath(old), unix.MNT_DETACH); err != nil {
				return err
			}
		}
	}
	return b.attachBeneath(p, tree, kept)
}

func matchWritable(mount, model int) error {
	var info unix.Statfs_t
	if err := unix.Fstatfs(model, &info); err != nil || info.Flags&unix.ST_RDONLY != 0 {
		return err
	}
	return makeWritable(mount)
}

// attachBeneath attaches a tree, and moves the mounts at kept onto it, with their covers and fanotify marks.
func (b *Tree) attachBeneath(p part, tree int, kept []string) error {
	var pairs []int // each mount, and its place in the tree
	defer func() { linux.CloseAll(pairs) }()
	for _, path := range kept {
		inner, below := layout.Below(path, p.path)
		if !below || inner == "" || !isClean(path) {
			return fmt.Errorf("%q does not lie in it", path)
		}
		mount, err := linux.OpenIn(b.root, path, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		pairs = append(pairs, mount)
		place, err := linux.OpenIn(tree, inner, unix.O_PATH, 0)
		if err != nil {
			return fmt.Errorf("the run has a mount at %q, for which the host has no place: %w", path, err)
		}
		pairs = append(pairs, place)
	}
	// The root tmpfs holds the mount points. The run gains nothing while it is writable, as root owns it.
	err := makeWritable(b.root)
	if err == nil {
		err = errors.Join(b.attachTree(p, tree), makeReadOnly(b.root))
	}
	for pair := range slices.Chunk(pairs, 2) {
		if err == nil {
			err = move(pair[0], pair[1])
		}
	}
	return err
}

// Cover mounts the caller's file or symlink at source, a path below layout.RunDir, over the one at path.
// The twin does not see it. watch gets the mount before the run can reach it.
// With no source, it only removes an earlier cover. It needs a thread from linux.OnThread.
func (b *Tree) Cover(path, source string, watch func(mount int) error) error {
	b.live.Lock()
	defer b.live.Unlock()
	if err := checkPlace(path); err != nil {
		return err
	}
	if err := b.uncover(path); err != nil || source == "" {
		return err
	}
	tree, err := b.bindCover(source)
	if err != nil {
		return fmt.Errorf("open %q: %w", source, err)
	}
	defer unix.Close(tree)
	if err := watch(tree); err != nil {
		return fmt.Errorf("watch %q: %w", path, err)
	}
	target, err := b.openAsCaller(path)
	if err != nil {
		return fmt.Errorf("cover %q: %w", path, err)
	}
	defer unix.Close(target)
	if err := move(tree, target); err != nil {
		return fmt.Errorf("cover %q: %w", path, err)
	}
	return nil
}

func (b *Tree) bindCover(source string) (int, error) {
	file, err := b.openAsCaller(filepath.Join(layout.RunDir, source))
	if err != nil {
		return -1, err
	}
	defer unix.Close(file)
	if !b.isCoverFile(file) {
		return -1, unix.EPERM
	}
	tree, err := bind(file, "", writable)
	if err != nil {
		return -1, err
	}
	// Unbindable, so that a later twin leaves it out.
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_UNBINDABLE}); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

// isCoverFile reports whether a file is one that the supervisor has made in the run's own folder.
func (b *Tree) isCoverFile(file int) bool {
	var info, stage unix.Stat_t
	if unix.Fstat(file, &info) != nil || unix.Fstat(b.RunDir, &stage) != nil {
		return false
	}
	kind := info.Mode & unix.S_IFMT
	return info.Dev == stage.Dev && int(info.Uid) == b.UID && (kind == unix.S_IFREG || kind == unix.S_IFLNK)
}

// uncover finds nothing to do once the host has deleted or replaced the file, which detaches its cover.
func (b *Tree) uncover(path string) error {
	top, err := b.openAsCaller(path)
	if err != nil {
		return nil // where there is no file, there is no cover
	}
	defer unix.Close(top)
	if !b.isCoverFile(top) {
		return nil
	}
	if err := unix.Unmount(linux.FdPath(top), unix.MNT_DETACH); !errors.Is(err, unix.EINVAL) { // no mount, but a file in /tmp
		return err
	}
	return nil
}

// Root is an O_PATH descriptor of the run's root.
func (b *Tree) Root() int { return b.root }

// openAsCaller opens a path of the run with O_PATH and the caller's rights. Its last component may be a symlink.
func (b *Tree) openAsCaller(path string) (fd int, err error) {
	err = b.Do(func() (err error) {
		fd, err = linux.OpenIn(b.root, path, unix.O_PATH|unix.O_NOFOLLOW, 0)
		return err
	})
	return fd, err
}
