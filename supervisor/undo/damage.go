package undo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Damage says why a journal does not tell the whole run.
type Damage struct {
	Reason string
	Since  time.Time // of the last sound record before it
	// Orphans are the paths of the saved files that no record refers to. They have no names, but their content is
	// whole.
	Orphans []string
}

// damagedSuffix names the file that keeps the part of a journal that could not be read.
const damagedSuffix = ".damaged"

// whyNoJournal tells a run that never made its journal from one that has lost it.
func whyNoJournal(folder string) error {
	files, _ := os.ReadDir(folder) // which need not exist; a hidden file is a draft of the journal
	justMade := slices.ContainsFunc(files, func(file os.DirEntry) bool { return file.Name() == logName && file.Type().IsRegular() })
	if justMade || !slices.ContainsFunc(files, func(file os.DirEntry) bool { return file.Name()[0] != '.' }) {
		return ErrNoChanges
	}
	return fmt.Errorf("%s is missing. Any saved files are beside it", filepath.Join(folder, logName))
}

// describeDamage compares where the intact records end with the length in the header.
func describeDamage(head header, headerIsSound bool, end int64, badRecord bool) string {
	switch {
	case !headerIsSound:
		return "its header is damaged, so records may be missing"
	case badRecord:
		return fmt.Sprintf("it is damaged at byte %d", end)
	case end < head.Length:
		return fmt.Sprintf("it has %d of its %d bytes", end, head.Length)
	}
	return ""
}

// recordDamage makes the journal readable again, and adds a record that notes the loss. What cannot be read is
// kept in a file beside it.
func (s *storage) recordDamage(reason string) error {
	log := s.log
	s.damaged = true
	rest, err := io.ReadAll(io.NewSectionReader(log.file, log.end, 1<<62))
	if err == nil && len(rest) > 0 {
		err = os.WriteFile(log.file.Name()+damagedSuffix, rest, 0o600)
	}
	if err == nil {
		err = s.note(record{kind: kindDamage, path: reason})
	}
	if err == nil {
		err = errors.Join(log.cut(log.end), log.writeHeader(false))
	}
	if err != nil {
		return fmt.Errorf("repair %s, as %s: %w", log.file.Name(), reason, err)
	}
	return nil
}

// Damage returns nil for a journal that holds every change of its run. The sound part of any other
// can still be undone.
func (h *History) Damage() (*Damage, error) {
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.storage.log.unlock()
	head, _ := h.storage.log.readHeader()
	_, errKept := os.Stat(h.storage.log.file.Name() + damagedSuffix)
	if head.Closed && !h.storage.damaged && errKept != nil {
		return nil, nil //nolint:nilnil // no damage
	}
	var (
		damage   *Damage
		last     stamp
		recorded = map[stamp]bool{}
	)
	if _, err := h.storage.log.scan(0, func(r *record, _ int64) bool {
		if r.kind == kindDamage && damage == nil {
			damage = &Damage{Reason: r.path, Since: last.time()}
		}
		if r.has(flagLinked | flagCopied) {
			recorded[r.stamp] = true
		}
		if r.step >= 0 {
			last = r.stamp
		}
		return true
	}); err != nil {
		return nil, err
	}
	var orphans []string
	h.storage.store.eachSaved(func(name string, owner stamp) {
		if !recorded[owner] {
			orphans = append(orphans, filepath.Join(h.storage.folder, name))
		}
	})
	ended := h.endOfRun().time != 0
	// A kill between saving a database's files and recording them leaves orphans, but never more.
	switch cutShort := !head.Closed; {
	case damage != nil:
	case errKept == nil: // format 1 has no record for it
		damage = &Damage{Reason: "a part of it could not be read", Since: last.time()}
	case cutShort && !ended && head.Boot != currentBoot():
		damage = &Damage{Reason: "the machine went down during the run, so its last seconds may be missing", Since: last.time()}
	case cutShort && len(orphans) > 2*len(memberSuffixes):
		damage = &Damage{Reason: "it ends before the run's last changes", Since: last.time()}
	default:
		return nil, nil //nolint:nilnil // no damage
	}
	damage.Orphans = orphans
	return damage, nil
}
