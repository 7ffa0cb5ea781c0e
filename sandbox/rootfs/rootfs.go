// Package rootfs builds the file system that a run sees. It runs as root, in the monitor.
//
// Host paths are opened with the caller's rights and mounted by descriptor. Root never follows a
// symlink in the new tree, and nothing is created in a host folder. The descriptors used at launch
// are close-on-exec, and stay open until the monitor exits.
package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
)

// While it is built, everything private to the run is in one tmpfs, mounted at stage.
const (
	stage        = "/run/ack-run"
	newRoot      = stage + "/root"
	etcAdditions = stage + "/etc"
	emptyDir     = stage + "/empty"
	emptyFile    = stage + "/empty-file"
)

// Tree is a run's root.
type Tree struct {
	// Twin is a detached copy of all the mounts. It has the same paths, but no fanotify mark.
	Twin int
	// RunDir is layout.RunDir, writable for the caller; the run has it read-only.
	RunDir int

	Spec
	linux.User
	self        int // a detached mount of the ack-run binary
	sources     sources
	project     string // the project's folder in the store
	projectDir  int    // the same, for when the host's paths are out of reach
	layers      *layerSet
	engineStore string // the container engine's folder in it, once one is taken
	root        int
	parts       []part // attached so far, each after those that it lies on
	overlays    map[string]int
	scratch     int // counts the names used in the stage

	live sync.Mutex // held while a live run's mounts change
}

// Leave records that the run ended cleanly, so that its cache layers can be used again.
func (b *Tree) Leave() error {
	if b.layers == nil {
		return nil
	}
	return b.layers.end()
}

// Enter builds the tree and makes it the process's root. The process must have a mount namespace of
// its own. self is a detached mount of the ack-run binary.
func Enter(spec Spec, caller linux.User, self int) (*Tree, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	b := &Tree{Spec: spec, User: caller, self: self, overlays: map[string]int{}}
	return b, linux.OnThread(func() error {
		unix.Umask(0)
		for _, step := range []func() error{
			func() error { return b.openSources(b.Mounts) },
			mountStage, b.prepareRoot, b.writeEtc, b.attachAll, b.placeFiles, b.protectSkeleton, b.pivot,
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
}

// mountStage needs a mount namespace that is not the host's.
func mountStage() error {
	// Private first, so that nothing done here reaches the host, and no later host mount shows up writable.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	if err := errors.Join(os.MkdirAll(stage, 0o700), unix.Mount("ack-run", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	return nil
}

func (b *Tree) prepareRoot() (err error) {
	if b.project, err = openStore(b.Spec, b.User); err != nil {
		return fmt.Errorf("prepare the private home: %w", err)
	}
	if b.projectDir, err = unix.Open(b.project, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	err = errors.Join(os.MkdirAll(newRoot+layout.RunDir, 0o755), os.Lchown(newRoot+layout.RunDir, b.UID, b.GID),
		os.Mkdir(etcAdditions, 0o755), os.Mkdir(emptyDir, 0), os.WriteFile(emptyFile, nil, 0),
		unix.Mount(newRoot, newRoot, "", unix.MS_BIND, ""))
	if err != nil {
		return err
	}
	if b.root, err = unix.Open(newRoot, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	b.parts = []part{{path: "/", owner: byRoot}}
	b.RunDir, err = bind(b.root, "."+layout.RunDir, writable)
	return err
}

func (b *Tree) attachAll() error {
	parts := b.systemParts()
	for _, mount := range b.Mounts {
		part := b.partFor(mount)
		part.mayVanish = mayVanish(mount)
		if _, found := b.sources[mount.HostPath()]; found || !part.mayVanish {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(x, y part) int { return cmp.Compare(len(x.path), len(y.path)) })
	for _, part := range parts {
		if err := b.attach(part); err != nil && (!part.mayVanish || !errors.Is(err, unix.ENOENT)) {
			return fmt.Errorf("mount %q: %w", part.path, err)
		}
	}
	if b.UID == 0 {
		return b.guardProc()
	}
	return nil
}

func (b *Tree) partFor(mount layout.Mount) part {
	host := func(attributes uint64) func() (int, error) {
		return func() (int, error) { return bind(b.sources[mount.HostPath()], "", attributes) }
	}
	switch mount.Kind {
	case layout.MountWritable, layout.MountHistory:
		return part{path: mount.Path, tree: host(writable)}
	case layout.MountDevice:
		return part{path: mount.Path, tree: host(device | unix.MOUNT_ATTR_RDONLY)}
	case layout.MountCache:
		return part{path: mount.Path, owner: byCaller, tree: func() (int, error) { return b.cache(mount) }}
	case layout.MountTemp:
		return part{path: mount.Path, owner: byCaller, temp: true, tree: func() (int, error) { return b.scratchDir(b.UID, b.GID, 0o700) }}
	case layout.MountHidden:
		return part{path: mount.Path, hides: true}
	default:
		return part{path: mount.Path, tree: host(readOnly)}
	}
}

// scratchName returns a new name in the stage.
func (b *Tree) scratchName() string {
	b.scratch++
	return stage + "/" + strconv.Itoa(b.scratch)
}

func (b *Tree) scratchDir(uid, gid int, mode uint32) (int, error) {
	dir := b.scratchName()
	if err := errors.Join(unix.Mkdir(dir, mode), unix.Lchown(dir, uid, gid)); err != nil {
		return -1, err
	}
	return bind(unix.AT_FDCWD, dir, writable)
}

// canBeLower reports whether overlayfs takes a folder as a layer. It refuses FAT, other file systems that ignore
// case, and an overlay of an overlay.
func canBeLower(dir int) bool {
	probe, err := newMount("overlay", readOnly, "lowerdir="+linux.FdPath(dir)+":"+emptyDir)
	if err == nil {
		unix.Close(probe)
	}
	return err == nil
}

// cache returns a detached mount of one folder of an overlay. A folder that can have no overlay is read-only.
func (b *Tree) cache(mount layout.Mount) (int, error) {
	path, lower := mount.HostPath(), lowerOf(mount, b.Home)
	if !b.sources.sameMount(path, lower) || b.sources.ownedBy(lower, b.UID) != nil {
		lower = path
	}
	overlay, err := b.overlayOf(lower)
	if errors.Is(err, unix.EINVAL) && !canBeLower(b.sources[lower]) {
		return bind(b.sources[path], "", readOnly)
	} else if err != nil {
		return -1, err
	}
	inner, _ := filepath.Rel(lower, path)
	source, err := linux.OpenIn(overlay, inner, unix.O_PATH, 0)
	if err != nil {
		return -1, err
	}
	return bind(source, "", writable)
}

func (b *Tree) overlayOf(lower string) (mount int, err error) {
	if mount, ok := b.overlays[lower]; ok {
		return mount, nil
	}
	if err := b.sources.ownedBy(lower, b.UID); err != nil {
		return -1, err
	}
	if b.layers == nil {
		if b.layers, err = takeLayers(b.project, b.ResetCaches); err != nil {
			return -1, err
		}
	}
	if mount, err = b.layers.overlay(lower, b.sources[lower]); err != nil {
		return -1, err
	}
	b.overlays[lower] = mount
	// Before Linux 6.15 only an attached mount can be bound.
	dir := b.scratchName()
	return mount, errors.Join(unix.Mkdir(dir, 0o700), unix.MoveMount(mount, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// protectSkeleton makes the root tmpfs, which holds the mount points, read-only now that they all exist. To anyone but uid 0,
// /dev is closed by its mode, and `touch /dev/null` needs it writable.
func (b *Tree) protectSkeleton() error {
	if b.UID != 0 {
		return makeReadOnly(b.root)
	}
	dev, err := linux.OpenIn(b.root, "/dev", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	return errors.Join(makeReadOnly(b.root), unix.MountSetattr(dev, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

func (b *Tree) copyMounts() (int, error) {
	twin, err := bind(b.root, "", 0)
	if err != nil {
		return -1, fmt.Errorf("copy the mounts: %w", err)
	}
	return twin, nil
}

func (b *Tree) pivot() (err error) {
	if b.Twin, err = b.copyMounts(); err != nil {
		return err
	}
	if err := unix.Fchdir(b.root); err != nil {
		return err
	}
	if err := linux.PivotHere(); err != nil {
		return fmt.Errorf("enter the new root: %w", err)
	}
	return nil
}
