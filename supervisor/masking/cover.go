package masking

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// maxCovers bounds the files that are covered at one time. Each costs a mount and two descriptors.
const maxCovers = 2000

// copyPrefix starts the name of each masked copy in policy.RunDir.
const copyPrefix = "masked-"

// cover is a masked copy that is mounted over a real file. The kernel moves the mount along when the
// file is renamed, and removes it when the file is deleted or replaced.
type cover struct {
	version
	path  string
	real  int // O_PATH
	inode linux.Inode
	seen  stamp // of the real file, when it was last read

	name      string   // of the copy, in Config.Copies
	copy      *os.File // read-only
	copyInode linux.Inode

	mirroredMode uint32 // the real file's permissions, when the copy was last given them

	isHeld   bool // what was last read is the run's version, of which the host lacks a part
	outdated bool // the rules have changed since it was rendered

	// unexposed is set for a real file that has been covered since it was made, so that the run can have no descriptor for it.
	unexposed bool

	// While the run has the copy open for writing, target is the real file as the chain opened it for thread tid.
	target *os.File
	tid    int
	handed int // the descriptor of the copy that the gate was last given
}

// stamp changes whenever a file does.
type stamp struct {
	size    int64
	changed unix.Timespec
}

// stampOf is the zero stamp for a file that has only just changed.
func stampOf(stat *unix.Stat_t) stamp {
	if linux.JustChanged(stat) {
		return stamp{}
	}
	return stamp{stat.Size, stat.Ctim}
}

func (s stamp) matches(stat *unix.Stat_t) bool { return s == stamp{stat.Size, stat.Ctim} }

// coverRule says whether a file without secrets gets a cover.
type coverRule func(*cover) bool

func always(*cover) bool { return true }
func never(*cover) bool  { return false }

// look returns a file's current version, its inode and its cover, if it has or needs one.
func (m *Masker) look(file string, ifClean coverRule) (version, linux.Inode, *cover, error) {
	held, stat, err := m.hold(file)
	if err != nil {
		return version{}, linux.Inode{}, nil, err
	}
	inode := linux.InodeOf(&stat)
	if c := m.coverOf(file, inode); c != nil {
		unix.Close(held)
		err := m.refresh(c)
		return c.version, inode, c, err
	}
	c := &cover{path: file, real: held, inode: inode, seen: stampOf(&stat)}
	if c.content, err = m.contentOf(c); err == nil {
		c.version, err = m.render(file, c.content)
	}
	if err == nil && (len(c.secrets) > 0 || ifClean(c)) {
		if err = m.mount(c); err == nil {
			return c.version, inode, c, nil
		}
	}
	unix.Close(held)
	return c.version, inode, nil, err
}

// contentOf returns what a cover is rendered from: the real file, with any changes of the run's that are held.
func (m *Masker) contentOf(c *cover) (string, error) {
	content, isHeld := m.HeldVersion(c.path)
	if c.isHeld = isHeld; isHeld {
		return string(content), nil
	}
	return readHeld(c.real)
}

// coverOf returns the cover that is mounted on a file, or nil.
func (m *Masker) coverOf(file string, inode linux.Inode) *cover {
	for _, c := range m.covers {
		if c.inode == inode && c.path != file {
			m.followRenames()
			break
		}
	}
	c := m.covers[file]
	if c != nil && c.inode != inode {
		m.followRenames()
		if c = m.covers[file]; c != nil && c.inode != inode {
			m.drop(c)
			return nil
		}
	}
	return c
}

func (m *Masker) mount(c *cover) error {
	if len(m.covers) >= maxCovers && !m.uncoverOne() {
		return fmt.Errorf("%d files are masked already", maxCovers)
	}
	m.copies++
	c.name = copyPrefix + strconv.Itoa(m.copies)
	fd, err := unix.Openat(m.Copies, c.name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	c.copy = os.NewFile(uintptr(fd), c.name)
	var stat unix.Stat_t
	if err = errors.Join(m.show(c), unix.Fstat(fd, &stat)); err == nil {
		c.copyInode = linux.InodeOf(&stat)
		err = m.Mount(c.path, c.name)
	}
	if err != nil {
		m.removeCopy(c)
		return err
	}
	m.covers[c.path] = c
	m.anyCover.Store(true)
	m.wake()
	return nil
}

// uncoverOne takes the cover off some file that has no secrets. Its next open covers it again.
func (m *Masker) uncoverOne() bool {
	for _, c := range m.covers {
		if len(c.secrets) == 0 && m.uncover(c) {
			return true
		}
	}
	return false
}

// uncoverUnmasked makes ordinary files of those that have left the mask's reach.
func (m *Masker) uncoverUnmasked() {
	for _, c := range m.covers {
		if m.masks.Layer(c.path) == policy.NotMasked {
			m.uncover(c)
		}
	}
}

// uncover leaves a cover that the run is writing.
func (m *Masker) uncover(c *cover) bool {
	if c.target != nil || c.hasMoved() || m.Mount(c.path, "") != nil {
		return false
	}
	m.drop(c)
	return true
}

// show writes the masked text to the copy, and gives it the real file's permissions and times.
func (m *Masker) show(c *cover) error {
	if current, err := readAll(c.copy); err != nil || current != c.view {
		writable, err := m.openCopy(c, unix.O_WRONLY)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(writable), c.name)
		if err := errors.Join(overwrite(file, c.view), file.Close()); err != nil {
			return err
		}
	}
	return c.mirrorAttributes()
}

// mirrorAttributes sets only what differs, since git and tar take a new ctime for a change.
func (c *cover) mirrorAttributes() error {
	var stat, shown unix.Stat_t
	fd := int(c.copy.Fd())
	linux.CopyACL(c.real, fd) // or sed -i would give the group what the ACL's mask allows
	err := errors.Join(unix.Fstat(c.real, &stat), unix.Fstat(fd, &shown))
	if err != nil {
		return err
	}
	if c.mirroredMode = stat.Mode & 0o777; shown.Mode&0o777 != c.mirroredMode {
		err = unix.Fchmod(fd, c.mirroredMode)
	}
	if shown.Mtim != stat.Mtim {
		err = errors.Join(err, unix.UtimesNano(linux.FdPath(fd), []unix.Timespec{stat.Atim, stat.Mtim}))
	}
	return err
}

// openCopy opens the copy whatever its mode. It does so under a second name, which it then removes: the
// gate lets a run change the mode of a deleted file that it is writing, as cp and Node do with fchmod.
func (m *Masker) openCopy(c *cover, flags int) (int, error) {
	info, err := c.copy.Stat()
	if err != nil {
		return -1, err
	}
	alias := c.name + "-open"
	if err := errors.Join(c.copy.Chmod(0o600), unix.Linkat(m.Copies, c.name, m.Copies, alias, 0)); err != nil {
		return -1, err
	}
	fd, err := unix.Openat(m.Copies, alias, flags|unix.O_CLOEXEC, 0)
	if err = errors.Join(err, unix.Unlinkat(m.Copies, alias, 0), c.copy.Chmod(info.Mode())); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// refresh follows a change that was made to the real file from outside. If the new content cannot be
// masked, the copy keeps the old.
func (m *Masker) refresh(c *cover) error {
	var stat unix.Stat_t
	if err := unix.Fstat(c.real, &stat); err != nil || c.target != nil || c.seen.matches(&stat) && !c.outdated {
		return err
	}
	content, err := m.contentOf(c)
	if err != nil {
		return err
	}
	if content != c.content || c.outdated {
		rendered, err := m.renderInPlace(c, content)
		if err != nil {
			return err
		}
		c.version, c.outdated = rendered, false
	}
	c.seen = stampOf(&stat)
	return m.show(c)
}

// renderInPlace renders what was just read of a cover's real file, unless that has left its path or may not be read.
// The name is asked for after the content, as the user may have moved the file before changing it.
func (m *Masker) renderInPlace(c *cover, content string) (version, error) {
	if c.hasMoved() || m.isDenied(c.path) {
		return version{}, unix.ENOENT
	}
	return m.render(c.path, content)
}

// hasMoved is also true of a real file that was deleted or replaced.
func (c *cover) hasMoved() bool {
	now, _ := os.Readlink(linux.FdPath(c.real))
	return now != c.path
}

func (m *Masker) refreshAll() {
	for _, c := range m.covers {
		_ = m.refresh(c) // a write to the file reports it
	}
}

// followRenames asks the kernel where each real file is now, and forgets those that are gone.
func (m *Masker) followRenames() {
	var moved []*cover
	for _, c := range slices.Collect(maps.Values(m.covers)) {
		now, err := os.Readlink(linux.FdPath(c.real))
		switch {
		case now == c.path:
		case err != nil || strings.HasSuffix(now, " (deleted)"):
			m.drop(c)
		default:
			delete(m.covers, c.path)
			if !m.masksAlike(c.path, now) {
				// refresh renders it by its new name. The view is the base of an edit that is under way.
				c.version, c.seen, c.outdated = version{view: c.view}, stamp{}, true
			}
			c.path, c.unexposed = now, false
			moved = append(moved, c)
		}
	}
	for _, c := range moved {
		m.drop(m.covers[c.path])
		m.covers[c.path] = c
	}
}

// drop forgets a cover whose mount the kernel has removed. It accepts nil.
func (m *Masker) drop(c *cover) {
	if c == nil {
		return
	}
	delete(m.covers, c.path)
	if c.target != nil {
		c.target.Close()
		c.target = nil
	}
	m.removeCopy(c)
	unix.Close(c.real)
}

func (m *Masker) removeCopy(c *cover) {
	c.copy.Close()
	_ = unix.Unlinkat(m.Copies, c.name, 0) // it ends with the run anyway
}
