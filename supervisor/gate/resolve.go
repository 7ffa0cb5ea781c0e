package gate

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	maxSymlinks = 40 // as in the kernel
	// scoped are the flags of openat2 that confine a lookup to the directory in which it starts.
	scoped = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT
	// failfs is the root or working directory, from Linux 7.3 on, of a process that wants every lookup there to fail.
	failfs = "failfs:"
)

// resolver turns the paths of one call into entries, as the kernel's path lookup would for the caller.
//
// It works on text: a descriptor or a magic link in /proc counts only for the path that it shows,
// which is looked up again from the run's root. So nothing outside that root can ever be reached.
type resolver struct {
	*Gate
	thread *thread
	chroot string // the caller's root directory, if it has changed it

	// With lockPath, an entry's path is locked from before its stat until release.
	lockPath bool
	locked   *sync.Mutex
}

// lookup is the state of resolving one path.
type lookup struct {
	*resolver
	operand
	top      string // where an absolute path starts and ".." stops
	mount    uint64 // for RESOLVE_NO_XDEV, the mount of the first directory
	symlinks int
}

// directory is an O_PATH descriptor with its absolute path, which has no symlink.
type directory struct {
	fd   int
	path string
}

// locate returns the entry that an operand names, which the caller must release. A file that has
// no path comes as a *pathless error.
func (r *resolver) locate(o operand) (Entry, error) {
	if o.byDescriptor {
		name, inode, err := r.pathOfDescriptor(o.dir)
		if err != nil {
			return Entry{}, err
		}
		entry, err := r.entryAt(name)
		if err == nil && linux.InodeOf(&entry.Stat) != inode { // it was deleted before the path was locked
			r.release(&entry)
			err = unix.ENOENT
		}
		return entry, either(errors.Is(err, unix.ENOENT), StaleError{}, err)
	}
	if o.path == "" {
		return Entry{}, unix.ENOENT
	}
	l := lookup{resolver: r, operand: o, top: "/"}
	if r.chroot != "" {
		l.top = r.chroot
	}
	if path.IsAbs(o.path) && o.resolve&unix.RESOLVE_IN_ROOT == 0 {
		return l.walk(l.top, o.path)
	}
	from, name, err := r.start(o)
	if err != nil {
		return Entry{}, err
	}
	if o.resolve&scoped != 0 {
		l.top = from
	}
	return l.walk(from, name)
}

// start returns the directory at which a relative operand starts, and the path from there.
func (r *resolver) start(o operand) (from, name string, err error) {
	if from, err = r.thread.pathOf(o.dir); err != nil {
		return "", "", err
	} else if !path.IsAbs(from) {
		return "", "", either(from == failfs+"/", unix.EOPNOTSUPP, unix.ENOTDIR)
	} else if !strings.HasSuffix(from, deletedMark) {
		return from, o.path, nil
	}
	_, _, err = r.pathOfDescriptor(o.dir)
	deleted, ok := errors.AsType[*pathless](err)
	if !ok {
		return from, o.path, err // the mark may be part of a real name
	}
	unix.Close(deleted.fd)
	// A deleted directory is empty, but keeps its parent.
	first, rest := cutComponent(o.path)
	switch {
	case deleted.kind() != unix.S_IFDIR:
		return "", "", unix.ENOTDIR
	case o.creates && isLast(rest) && strings.HasSuffix(o.path, "/"):
		return "", "", unix.EISDIR
	case first != ".." || o.resolve&scoped != 0:
		return "", "", unix.ENOENT
	}
	return path.Dir(from), "." + rest, nil
}

// cutComponent splits off the first component. The rest is empty or starts with a slash.
func cutComponent(name string) (first, rest string) {
	name = strings.TrimLeft(name, "/")
	if slash := strings.IndexByte(name, '/'); slash >= 0 {
		return name[:slash], name[slash:]
	}
	return name, ""
}

// below is path.Join without the cost of cleaning.
func below(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

func isLast(rest string) bool { return strings.TrimLeft(rest, "/") == "" }

// walk resolves name, starting at the directory from.
func (l *lookup) walk(from, name string) (Entry, error) {
	if path.IsAbs(name) {
		if l.resolve&unix.RESOLVE_BENEATH != 0 {
			return Entry{}, unix.EXDEV
		} else if l.top == failfs {
			return Entry{}, unix.EOPNOTSUPP
		}
		if fd, rest, ok := ownDescriptor(name); ok && l.isUnrestricted() && (rest != "" || l.follow) {
			target, _, err := l.pathOfDescriptor(fd)
			if errors.Is(err, unix.EBADF) {
				err = unix.ENOENT
			}
			return l.jump(target, rest, err)
		}
		from = l.top
	}
	dir, name, err := l.descend(from, name)
	if err != nil {
		return Entry{}, err
	}
	first, rest := cutComponent(name)
	if !isLast(rest) {
		return l.followLink(dir, first, rest)
	}
	if first == "" || first == "." || first == ".." {
		return l.finishAtDots(dir, first)
	}
	entry, err := l.entry(dir, first)
	if err != nil {
		return Entry{}, err
	}
	entry.slash = rest != ""
	if entry.kind() == unix.S_IFLNK && l.follow && (!l.creates || !entry.slash) {
		l.unlock()
		return l.followLink(dir, first, rest)
	}
	if entry.Exists {
		if err := l.checkMount(dir.fd, first); err != nil {
			l.release(&entry)
			return Entry{}, err
		}
	}
	return entry, nil
}

func (l *lookup) isUnrestricted() bool { return l.resolve == 0 && l.top == "/" }

// descend opens the directories on the way to name's last component, and stops early at a symlink.
// It returns the part of name that is left.
func (l *lookup) descend(from, name string) (dir directory, left string, err error) {
	if l.isUnrestricted() { // most paths have no symlink, and take one call
		parents, _ := path.Split(strings.TrimRight(name, "/"))
		dir, err = l.openDirectory(below(from, strings.TrimLeft(parents, "/")))
		if !errors.Is(err, unix.ELOOP) && !errors.Is(err, unix.ENAMETOOLONG) {
			return dir, name[len(parents):], err
		}
	}
	if dir, err = l.openDirectory(from); errors.Is(err, unix.ELOOP) {
		return dir, "", unix.ENOTDIR // the caller's descriptor is a symlink's
	} else if err != nil {
		return dir, "", err
	}
	err = l.checkMount(dir.fd, "")
	for first, rest := cutComponent(name); err == nil && !isLast(rest); first, rest = cutComponent(name) {
		if err = l.step(&dir, first); errors.Is(err, unix.ELOOP) {
			return dir, name, nil
		}
		name = rest
	}
	if err != nil {
		unix.Close(dir.fd)
	}
	return dir, name, err
}

func (r *resolver) openDirectory(name string) (directory, error) {
	fd, err := linux.OpenIn(r.root, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	return directory{fd, path.Clean(name)}, err
}

// step moves dir by one component, and fails with ELOOP at a symlink. Dir stays open in any case.
func (l *lookup) step(dir *directory, name string) (err error) {
	atTop := name == ".." && dir.path == l.top
	if atTop {
		name = "."
	}
	next := directory{path: path.Join(dir.path, name)}
	if name == ".." {
		next, err = l.openDirectory(dir.path + "/..")
	} else {
		next.fd, err = linux.OpenAt(dir.fd, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	if err != nil {
		return err
	}
	unix.Close(dir.fd)
	switch *dir = next; {
	case atTop && l.resolve&unix.RESOLVE_BENEATH != 0:
		return unix.EXDEV
	case len(dir.path) >= unix.PathMax:
		return unix.ENAMETOOLONG
	}
	return l.checkMount(dir.fd, "")
}

// checkMount enforces RESOLVE_NO_XDEV on a name in a directory, or with no name on the directory itself.
func (l *lookup) checkMount(dir int, name string) error {
	if l.resolve&unix.RESOLVE_NO_XDEV == 0 {
		return nil
	}
	mount, err := mountOf(dir, name)
	if l.mount == 0 {
		l.mount = mount
	}
	if err == nil && mount != l.mount {
		return unix.EXDEV
	}
	return err
}

func mountOf(dir int, name string) (id uint64, err error) {
	var stat unix.Statx_t
	err = unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id, err
}

// finishAtDots serves a path that ends in "." or "..", or is the root. It closes dir.
func (l *lookup) finishAtDots(dir directory, last string) (entry Entry, err error) {
	if last != "" {
		err = l.step(&dir, last)
	} else {
		last = "/"
	}
	if unix.Close(dir.fd); err != nil {
		return Entry{}, err
	}
	entry, err = l.entryAt(dir.path)
	entry.dots = last
	return entry, err
}

// followLink resolves the symlink with that name in dir, and then the rest of the path. It closes dir.
func (l *lookup) followLink(dir directory, name, rest string) (Entry, error) {
	target, magic, err := l.readLink(dir, name)
	unix.Close(dir.fd)
	if magic || err != nil {
		return l.jump(target, rest, err)
	}
	return l.walk(dir.path, target+rest)
}

// jump goes on from the file that a magic link leads to, given the outcome of looking for its path.
func (l *lookup) jump(target, rest string, err error) (Entry, error) {
	if file, ok := errors.AsType[*pathless](err); ok && rest != "" {
		if unix.Close(file.fd); file.kind() != unix.S_IFDIR {
			return Entry{}, unix.ENOTDIR
		}
		return Entry{}, unix.ENOENT
	} else if err != nil {
		return Entry{}, err
	} else if !isLast(rest) {
		return l.walk(target, strings.TrimLeft(rest, "/"))
	}
	entry, err := l.entryAt(target)
	entry.slash = rest != ""
	return entry, err
}

// readLink returns a symlink's target. That of a magic link, such as /proc/PID/cwd, is the path of its file.
func (l *lookup) readLink(dir directory, name string) (target string, magic bool, err error) {
	if l.symlinks++; l.symlinks > maxSymlinks || l.resolve&unix.RESOLVE_NO_SYMLINKS != 0 {
		return "", false, unix.ELOOP
	}
	switch {
	case dir.path == "/proc" && name == "self":
		target, _, err = l.thread.selfInside()
	case dir.path == "/proc" && name == "thread-self":
		_, target, err = l.thread.selfInside()
	case !strings.HasPrefix(dir.path, "/proc/"):
		target, err = l.thread.readlink(dir.fd, name)
	case l.resolve&unix.RESOLVE_NO_MAGICLINKS != 0:
		err = unix.ELOOP
	case l.resolve&(scoped|unix.RESOLVE_NO_XDEV) != 0:
		err = unix.EXDEV
	default:
		held, err := unix.Openat(dir.fd, name, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", true, err
		}
		target, _, err = l.pathOfHeld(held)
		return target, true, err
	}
	return target, false, err
}

// ownDescriptor splits a path that leads through one of the caller's descriptors. The run's /proc
// would serve too, but not for a non-dumpable caller.
func ownDescriptor(name string) (fd int, rest string, ok bool) {
	for _, prefix := range []string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"} {
		if after, found := strings.CutPrefix(name, prefix); found {
			number, rest := cutComponent(after)
			parsed, err := strconv.ParseUint(number, 10, 31)
			return int(parsed), rest, err == nil
		}
	}
	return 0, "", false
}

// entryAt returns the entry for a clean absolute path whose directories are no symlinks.
func (r *resolver) entryAt(fullPath string) (Entry, error) {
	parent, name := path.Split(fullPath)
	dir, err := r.openDirectory(parent)
	if err != nil {
		return Entry{}, err
	}
	if name == "" {
		name = "."
	}
	return r.entry(dir, name)
}

// entry describes a name in dir, and takes over dir's descriptor.
func (r *resolver) entry(dir directory, name string) (Entry, error) {
	entry := Entry{Dir: dir.fd, Name: name, Path: dir.path}
	if name != "." {
		entry.Path = below(dir.path, name)
	}
	entry.mounted = (*r.mounted.Load())[entry.Path]
	if r.lockPath {
		r.locked = r.lockFor(entry.Path)
		r.locked.Lock()
	}
	err := unix.Fstatat(dir.fd, name, &entry.Stat, unix.AT_SYMLINK_NOFOLLOW)
	if entry.Exists = err == nil; err != nil && !errors.Is(err, unix.ENOENT) {
		r.release(&entry)
		return Entry{}, err
	}
	return entry, nil
}

func (r *resolver) release(entry *Entry) {
	unix.Close(entry.Dir)
	r.unlock()
}

func (r *resolver) unlock() {
	if r.locked != nil {
		r.locked.Unlock()
		r.locked = nil
	}
}
