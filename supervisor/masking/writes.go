package masking

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/mask"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// Wrap is the Masker's place in the gate's chain: after the policy has allowed a change, and before it is held or journalled.
func (m *Masker) Wrap(next gate.Handler) gate.Handler {
	m.next = next
	return func(c *gate.Change) error {
		concerned := c.Op == policy.OpRename && (c.At.IsDir() || c.To.IsDir()) || m.isMasked(&c.At) || c.To.Path != "" && m.isMasked(&c.To)
		if !concerned && !m.anyCover.Load() {
			return next(c)
		}
		m.mutex.Lock()
		m.saveClosed() // no change overtakes the close before it
		if !concerned && m.covers[c.At.Path] == nil && m.covers[c.To.Path] == nil {
			m.mutex.Unlock()
			return next(c)
		}
		defer m.mutex.Unlock()
		existed := c.At.Exists
		restat(&c.At)
		if restat(&c.To); c.At.Exists != existed {
			return gate.StaleError{}
		}
		return m.change(c)
	}
}

// restat looks at an entry again, as saving a copy may have replaced its file.
func restat(entry *gate.Entry) {
	if entry.Path != "" {
		entry.Exists = unix.Fstatat(entry.Dir, entry.Name, &entry.Stat, unix.AT_SYMLINK_NOFOLLOW) == nil
	}
}

func (m *Masker) isMasked(entry *gate.Entry) bool {
	return !entry.IsDir() && m.masks.Layer(entry.Path) != policy.NotMasked && !m.isDenied(entry.Path)
}

// isDenied reports whether a file must have no copy, which every process could read.
func (m *Masker) isDenied(file string) bool {
	return m.Judge.Access(policy.Access{Op: policy.OpRead, Path: file}) != nil
}

func (m *Masker) change(c *gate.Change) error {
	switch {
	case c.Op == policy.OpRename:
		return m.rename(c)
	case c.Op == policy.OpLink:
		return unix.EXDEV // a second name would show the real file; tools answer this by copying
	case c.Op == policy.OpCreate:
		return m.open(c)
	case !c.At.Exists || !isRegular(&c.At.Stat):
		return m.next(c)
	case c.Op == policy.OpWrite:
		return m.open(c)
	case c.Op == policy.OpTruncate:
		return m.truncate(c)
	case c.Op == policy.OpDelete:
		return m.remove(c)
	}
	err := m.next(c)
	if covered := m.coverOf(c.At.Path, linux.InodeOf(&c.At.Stat)); err == nil && covered != nil {
		err = covered.mirrorAttributes()
	}
	return err
}

// open gives the run the copy. The real file is opened too, for the kernel's permission check and for
// the journal, but nothing is written to it until the run has closed the copy.
func (m *Masker) open(c *gate.Change) error {
	flags := c.Flags
	if access := flags & unix.O_ACCMODE; access != unix.O_WRONLY && access != unix.O_RDWR {
		if c.Op == policy.OpWrite {
			return unix.EINVAL // it truncates without writing
		}
		flags = flags&^unix.O_ACCMODE | unix.O_RDWR // the copy of a new file
	}
	if m.isCleanGitConfig(c) {
		return m.next(c)
	}
	covered, err := m.startWriting(c)
	if err != nil {
		return err
	}
	c.Opened, err = m.openCopy(covered, flags&(unix.O_ACCMODE|unix.O_APPEND|unix.O_TRUNC))
	covered.handed = c.Opened
	return err
}

// isCleanGitConfig leaves a config without secrets to package held, which stages writes to it and may cover it itself.
func (m *Masker) isCleanGitConfig(c *gate.Change) bool {
	if !m.masks.IsGitConfig(c.At.Path) || c.Op != policy.OpWrite {
		return false
	}
	_, _, covered, err := m.look(c.At.Path, never)
	return err == nil && covered == nil && !m.hadSecrets(c.At.Path)
}

func (m *Masker) startWriting(c *gate.Change) (covered *cover, err error) {
	if c.Op != policy.OpCreate {
		if covered, err = m.coverToWrite(c); err != nil {
			return nil, err
		}
	}
	opening := *c
	opening.Flags = c.Flags&^(unix.O_ACCMODE|unix.O_APPEND|unix.O_TRUNC|unix.O_DIRECT) | unix.O_WRONLY
	if c.Op == policy.OpCreate {
		opening.Flags |= unix.O_EXCL
	}
	if err := m.next(&opening); errors.Is(err, unix.EEXIST) && c.Flags&unix.O_EXCL == 0 {
		return nil, gate.StaleError{}
	} else if err != nil {
		return nil, err
	}
	target := os.NewFile(uintptr(opening.Opened), c.At.Path)
	if c.Op == policy.OpCreate {
		if covered, err = m.coverToWrite(c); err != nil {
			target.Close()
			return nil, err
		}
		covered.unexposed = true
	}
	if covered.target != nil {
		covered.target.Close()
	}
	covered.target, covered.tid, covered.handed = target, c.Tid, -1
	m.wake()
	return covered, nil
}

// coverToWrite has the call start again if the user has just removed the file.
func (m *Masker) coverToWrite(c *gate.Change) (*cover, error) {
	_, _, covered, err := m.look(c.At.Path, always)
	if c.LostRace(err) || c.Op == policy.OpCreate && errors.Is(err, unix.ENOENT) {
		return nil, gate.StaleError{}
	} else if err != nil {
		return nil, m.masks.RefuseUnmaskable(c.Op, c.At.Path, err)
	}
	return covered, nil
}

func (m *Masker) truncate(c *gate.Change) error {
	opening := *c
	opening.Op, opening.Flags = policy.OpWrite, unix.O_WRONLY
	if err := m.open(&opening); err != nil {
		return err
	}
	defer m.saveClosed()
	return errors.Join(unix.Ftruncate(opening.Opened, c.Size), unix.Close(opening.Opened))
}

// saveClosed saves each copy that the run has finished writing, and reports whether any is still open.
func (m *Masker) saveClosed() (open bool) {
	var closed []*cover
	for _, c := range m.covers {
		if c.target == nil {
			continue
		}
		// Once the run is dead, a writer can only be a child of the supervisor's that has yet to exec, or a process outside.
		if gate.AwaitHandover(c.handed, c.copyInode); !m.closed && linux.HasWriters(int(c.copy.Fd())) {
			open = true
		} else {
			closed = append(closed, c)
		}
	}
	if slices.ContainsFunc(closed, (*cover).hasMoved) {
		m.followRenames()
	}
	for _, c := range closed {
		if c.target == nil {
			continue // deleted meanwhile
		}
		if err := m.saveCopy(c); err != nil {
			// The run's close has long succeeded, so it learns of this as it does of any refusal.
			refusal, ok := errors.AsType[*policy.Refusal](err)
			if !ok {
				refusal = m.masks.RefuseUnmaskable(policy.OpWrite, c.path, err)
			}
			m.Refused(c.tid, policy.Access{Op: policy.OpWrite, Path: c.path}, refusal)
		}
	}
	return open
}

func (m *Masker) saveCopy(c *cover) error {
	var stat unix.Stat_t
	edited, err := readAll(c.copy)
	var saved version
	if err = errors.Join(err, unix.Fstat(int(c.copy.Fd()), &stat)); err == nil {
		edited, err = m.mergeOutside(c, edited, &stat)
	}
	if err == nil {
		saved, err = m.unmask(c.path, c.secrets, edited)
	}
	if err != nil {
		return errors.Join(err, m.finishWriting(c), m.show(c))
	}
	return m.save(c, saved, &stat)
}

// save writes a version to the real file, with the mode and times of attributes.
func (m *Masker) save(c *cover, saved version, attributes *unix.Stat_t) error {
	m.noteWritten(c.path, saved)
	m.noteDropped(c.path, c.secrets, saved.secrets)
	if !c.unexposed && !holdsAll(c.secrets, saved.secrets) {
		file, tid := c.path, c.tid
		if err := errors.Join(m.finishWriting(c), m.replace(tid, file, saved.content, attributes.Mode)); err != nil {
			return err
		}
		_, _, _, err := m.look(file, never)
		return err
	}
	var err error
	if added, found := strings.CutPrefix(saved.content, c.content); found && c.writesRealFile() {
		err = appendTo(c.target, added)
	} else {
		err = overwrite(c.target, saved.content)
	}
	// Only the owner may set these, and the content matters more.
	_ = c.target.Chmod(os.FileMode(attributes.Mode).Perm())
	_ = unix.UtimesNano(linux.FdPath(int(c.target.Fd())), []unix.Timespec{attributes.Atim, attributes.Mtim})
	c.version, c.seen = saved, stamp{}
	return errors.Join(err, m.finishWriting(c), m.show(c))
}

// writesRealFile is false where package held has put a staging file in its place.
func (c *cover) writesRealFile() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(c.target.Fd()), &stat) == nil && linux.InodeOf(&stat) == c.inode
}

func (m *Masker) finishWriting(c *cover) error {
	err := c.target.Close()
	c.target = nil
	m.Flush()
	return err
}

// holdsAll reports whether a file has each of the wanted values already. Then whoever has it open learns nothing from a write.
func holdsAll(held, wanted []mask.Secret) bool {
	values := map[string]bool{}
	for _, secret := range held {
		values[secret.Value] = true
	}
	return !slices.ContainsFunc(wanted, func(secret mask.Secret) bool { return !values[secret.Value] })
}

func (m *Masker) remove(c *gate.Change) error {
	covered := m.coverOf(c.At.Path, linux.InodeOf(&c.At.Stat))
	if err := m.next(c); err != nil {
		return err
	}
	if covered != nil && len(covered.secrets) > 0 {
		if m.noteDropped(covered.path, covered.secrets, nil); m.IsGit(c.Tid) {
			m.noteTaken(covered, c.At.Stat.Mode)
		}
	}
	m.drop(covered)
	if !m.hadSecrets(c.At.Path) {
		delete(m.known, c.At.Path)
	}
	return nil
}
