package masking

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

func (m *Masker) rename(c *gate.Change) error {
	from, to := c.At.Path, c.To.Path
	switch {
	case from == to:
		return m.next(c)
	case c.Flags&unix.RENAME_EXCHANGE != 0:
		return m.exchange(c)
	case c.At.IsDir():
		if err := m.checkFolder(&c.At, to); err != nil {
			return err
		}
		return m.move(c)
	case !isRegular(&c.At.Stat) || c.To.IsDir():
		return m.move(c)
	}
	return m.renameFile(c)
}

// move makes a rename as it is, and takes along what is known of the files.
func (m *Masker) move(c *gate.Change) error {
	if err := m.next(c); err != nil {
		return err
	}
	m.followRenames()
	m.uncoverUnmasked()
	moved := map[string]*knowledge{}
	for file, k := range m.known {
		switch {
		case policy.Within(file, c.At.Path):
			moved[c.To.Path+file[len(c.At.Path):]] = k
		case c.Flags&unix.RENAME_EXCHANGE != 0 && policy.Within(file, c.To.Path):
			moved[c.At.Path+file[len(c.To.Path):]] = k
		default:
			continue
		}
		delete(m.known, file)
	}
	maps.Copy(m.known, moved)
	return nil
}

// exchange swaps two names, unless that would give a file a masked name or take one away.
func (m *Masker) exchange(c *gate.Change) error {
	for side, to := range map[*gate.Entry]string{&c.At: c.To.Path, &c.To: c.At.Path} {
		if side.IsDir() {
			if err := m.checkFolder(side, to); err != nil {
				return err
			}
		} else if m.isMasked(side) || m.masks.Layer(to) != policy.NotMasked {
			return unix.EINVAL // as on the many file systems that cannot swap names
		}
	}
	return m.move(c)
}

// masksAlike reports whether a file's values are hidden in the same way under two names.
func (m *Masker) masksAlike(from, to string) bool {
	layer := m.masks.Layer(from)
	return layer == m.masks.Layer(to) && (layer == policy.NotMasked || m.formatOf(from) == m.formatOf(to))
}

// renameFile also serves sed -i and editors, which save by renaming a masked text onto the file.
func (m *Masker) renameFile(c *gate.Change) error {
	from, to := c.At.Path, c.To.Path
	source, _, covered, err := m.look(from, never)
	if covered != nil && covered.target != nil { // it is renamed before it is closed
		source.view, err = readAll(covered.copy)
	}
	switch {
	case err != nil:
		return m.masks.RefuseUnmaskable(policy.OpRename, from, err)
	case len(source.secrets) > 0 && !m.masksAlike(from, to):
		return m.masks.RefuseMove(from, to, from)
	case m.masks.Layer(to) == policy.NotMasked:
		return m.move(c)
	}
	var target version
	if c.To.Exists && isRegular(&c.To.Stat) {
		if target, _, _, err = m.look(to, never); err != nil {
			return m.masks.RefuseUnmaskable(policy.OpWrite, to, err)
		}
	}
	saved, err := m.unmask(to, target.secrets, source.view)
	if err != nil {
		return err
	}
	if saved.content != source.content && len(source.secrets) == 0 && (covered == nil || covered.target == nil) {
		m.noteDropped(to, target.secrets, saved.secrets)
		return m.saveRenamed(c, saved)
	}
	if err := m.move(c); err != nil {
		return err
	}
	source.secrets = append(source.secrets, saved.secrets...)
	m.noteWritten(to, source)
	m.noteDropped(to, target.secrets, source.secrets)
	m.coverAhead(to) // the ignore mark of its old name is cleared only a moment later
	return nil
}

// saveRenamed writes the unmasked text to the new name and deletes the old. The real values must not
// pass through the renamed file, which the run can read.
func (m *Masker) saveRenamed(c *gate.Change, saved version) error {
	fromMount, _ := m.Judge.MountAt(c.At.Path)
	if toMount, _ := m.Judge.MountAt(c.To.Path); fromMount != toMount {
		return unix.EXDEV
	}
	var err error
	if c.To.Exists && isRegular(&c.To.Stat) && c.To.Stat.Mode&unix.S_IWUSR != 0 {
		var covered *cover
		opening := *c
		opening.Op, opening.At, opening.To, opening.Flags = policy.OpWrite, c.To, gate.Entry{}, 0
		if covered, err = m.startWriting(&opening); err == nil {
			err = m.save(covered, saved, &c.At.Stat)
		}
	} else {
		m.noteWritten(c.To.Path, saved)
		err = m.replace(c.Tid, c.To.Path, saved.content, c.At.Stat.Mode)
	}
	if err != nil {
		return err
	}
	return m.remove(&gate.Change{Op: policy.OpDelete, Tid: c.Tid, At: c.At, Opened: -1})
}

// maxSearched bounds the search of a renamed folder, during which the gate makes no other change.
const maxSearched = 1_000_000

// checkFolder refuses to take real values out of the mask's reach. What the run could read before stays readable.
func (m *Masker) checkFolder(folder *gate.Entry, to string) error {
	from := folder.Path
	if m.masks.Alike(from, to) {
		return nil
	}
	searched := 0
	err := fs.WalkDir(os.DirFS(linux.FdPath(folder.Dir)+"/"+folder.Name), ".", func(name string, entry fs.DirEntry, err error) error {
		before, after := path.Join(from, name), path.Join(to, name)
		switch searched++; {
		case err != nil:
			return err
		case searched > maxSearched:
			return errors.New("it holds too many entries")
		case entry.IsDir() && m.masks.Alike(before, after):
			return fs.SkipDir
		case !entry.Type().IsRegular() || m.masksAlike(before, after):
			return nil
		}
		found, _, _, err := m.look(before, never)
		// A held edit that took the secrets out is reverted at the end of the run, under the new name.
		if err == nil && (len(found.secrets) > 0 || m.hadSecrets(before)) {
			return m.masks.RefuseMove(from, to, before)
		} else if err == nil {
			m.noteWritten(before, found)
		}
		return err
	})
	if _, refused := errors.AsType[*policy.Refusal](err); refused {
		return err
	} else if err != nil {
		return policy.RefuseUnsearched(from, to, err)
	}
	m.folderMoved.Store(true)
	return nil
}
