package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
)

// creator says who may make entries in a mount while the tree is built.
type creator int

const (
	byNobody creator = iota // no one: the host's folders. This is not the user "nobody"
	byRoot
	byCaller
)

// part is one mount of the tree.
type part struct {
	path  string
	tree  func() (int, error) // makes the detached mount
	owner creator
	temp  bool // starts empty in each run
	hides bool // covers its path with something empty

	mayVanish bool
}

// partAt returns the topmost attached mount that holds the entry at path.
func (b *Tree) partAt(path string) part {
	for _, p := range slices.Backward(b.parts) {
		if p.path != path && layout.Within(path, p.path) {
			return p
		}
	}
	return b.parts[0]
}

func (b *Tree) attach(p part) error {
	if p.hides {
		return b.hide(p.path)
	}
	tree, err := p.tree()
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return b.attachTree(p, tree)
}

func (b *Tree) attachTree(p part, tree int) error {
	target, err := b.ensure(p.path, isDir(tree))
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if err := move(tree, target); err != nil {
		return err
	}
	b.parts = append(b.parts, p)
	return nil
}

func (b *Tree) hide(path string) error {
	target, err := linux.OpenIn(b.root, path, unix.O_PATH, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	cover := emptyFile
	if isDir(target) {
		cover = emptyDir
	}
	tree, err := bind(unix.AT_FDCWD, cover, readOnly)
	if err != nil {
		return err
	}
	return move(tree, target)
}

// ensure opens the folder or file at path, making it and its parents where that is permitted.
func (b *Tree) ensure(path string, dir bool) (int, error) {
	fd, err := linux.OpenIn(b.root, path, unix.O_PATH, 0)
	if err == nil && isDir(fd) == dir {
		return fd, nil
	}
	// Root never removes an entry that is in the way: it would be a mount or contain one, and so lead to the
	// host's files.
	if owner := b.partAt(path).owner; owner == byNobody || owner == byRoot && !errors.Is(err, unix.ENOENT) {
		return -1, cmp.Or(err, error(unix.ENOTDIR))
	}
	missing := errors.Is(err, unix.ENOENT)
	err = b.create(path, func(parent int, name string) error {
		// What an earlier run left in the way: a symlink, or the wrong kind of entry. One that was missing
		// can by now be the mount point of a run that starts at the same time.
		if dir {
			_ = unix.Unlinkat(parent, name, 0)
			return unix.Mkdirat(parent, name, 0o755)
		} else if !missing {
			_ = os.RemoveAll(linux.FdPath(parent) + "/" + name)
		}
		return unix.Mknodat(parent, name, unix.S_IFREG|0o644, 0)
	})
	if err != nil && !errors.Is(err, unix.EEXIST) { // a run starting at the same time got there first
		return -1, err
	} else if err == nil && b.partAt(path).path == b.Home {
		b.notePlaceholder(path)
	}
	return linux.OpenIn(b.root, path, unix.O_PATH, 0)
}

// create calls build with the parent of path, acting as whoever makes entries there.
func (b *Tree) create(path string, build func(parent int, name string) error) error {
	parent, err := b.ensure(filepath.Dir(path), true)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	// The caller can rename a mount point in layout.RunDir, after which the path no longer says whose folder parent is.
	if b.partAt(path).owner == byCaller || layout.Within(filepath.Dir(path), layout.RunDir) {
		return b.Do(func() error { return build(parent, filepath.Base(path)) })
	}
	return build(parent, filepath.Base(path))
}

// writeEtc fills the layer that lies over the host's /etc, which must be done before it is mounted.
func (b *Tree) writeEtc() error {
	// os.Root, because one File may be a symlink on the way to another.
	layer, err := os.OpenRoot(etcAdditions)
	if err != nil {
		return err
	}
	defer layer.Close()
	for _, file := range b.Files {
		name, inEtc := strings.CutPrefix(file.Path, "/etc/")
		if !inEtc {
			continue
		}
		if err = layer.MkdirAll(filepath.Dir(name), 0o755); err == nil && file.Link != "" {
			err = layer.Symlink(file.Link, name)
		} else if err == nil {
			err = layer.WriteFile(name, file.Data, os.FileMode(modeOf(file)|0o444))
		}
		if err != nil {
			return fmt.Errorf("write %q: %w", file.Path, err)
		}
	}
	return nil
}

func modeOf(file layout.File) uint32 { return uint32(cmp.Or(file.Mode.Perm(), 0o644)) }

func (b *Tree) placeFiles() error {
	for _, file := range b.Files {
		if strings.HasPrefix(file.Path, "/etc/") {
			continue
		}
		if err := b.place(file); err != nil {
			return fmt.Errorf("write %q: %w", file.Path, err)
		}
	}
	return nil
}

func (b *Tree) place(file layout.File) error {
	holder := b.partAt(file.Path)
	switch {
	case file.Link != "" && holder.owner == byNobody:
		return nil // the host's own entry is there
	case file.Link != "":
		return b.create(file.Path, func(parent int, name string) error { return link(file.Link, parent, name) })
	case holder.temp:
		return b.create(file.Path, func(parent int, name string) error { return write(parent, name, file.Data, modeOf(file)) })
	case holder.owner == byRoot:
		return b.create(file.Path, func(parent int, name string) error { return write(parent, name, file.Data, modeOf(file)|0o444) })
	default:
		source := b.scratchName()
		if err := write(unix.AT_FDCWD, source, file.Data, modeOf(file)|0o444); err != nil {
			return err
		}
		err := b.attach(part{path: file.Path, tree: func() (int, error) { return bind(unix.AT_FDCWD, source, readOnly) }})
		if holder.owner == byNobody && errors.Is(err, unix.ENOENT) {
			return nil // the host has just removed what was to be covered
		}
		return err
	}
}

func link(target string, parent int, name string) error {
	path := linux.FdPath(parent) + "/" + name
	if current, err := os.Readlink(path); current == target {
		return nil
	} else if !errors.Is(err, unix.ENOENT) {
		_ = os.Remove(path) // a folder with content stays: it may be a mount's parent, or an earlier run's work
	}
	if err := unix.Symlinkat(target, parent, name); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// write makes a new file. It never opens one that exists, since that may be a mount of a host file.
func write(parent int, name string, data []byte, mode uint32) error {
	_ = unix.Unlinkat(parent, name, 0) // if something stays, the open fails
	fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
