package masking

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/supervisor/textdiff"
)

// mergeOutside adds to the run's edit of a copy what the user did to the real file while the run had that copy open.
// It merges the masked texts, so that the result is checked like any other edit. attributes are the copy's, and
// become those to save.
func (m *Masker) mergeOutside(c *cover, edited string, attributes *unix.Stat_t) (string, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(c.real, &stat); err != nil || c.seen.matches(&stat) {
		return edited, err
	}
	if attributes.Mode&0o777 == c.mirroredMode { // the run has not chosen one
		attributes.Mode = stat.Mode
	}
	content, err := m.contentOf(c)
	if errors.Is(err, unix.EACCES) { // the run has made it write-only
		return edited, nil
	} else if err != nil || content == c.content {
		return edited, err
	}
	current, err := m.renderInPlace(c, content)
	if err != nil {
		return "", err
	}
	base := c.view
	if c.version, attributes.Mtim = current, stat.Mtim; edited != base {
		attributes.Mtim = unix.NsecToTimespec(time.Now().UnixNano())
	}
	merged, ok := mergeEdits(base, current.view, edited)
	if !ok {
		return "", m.masks.RefuseOverlap(c.path)
	}
	return merged, nil
}

// mergeEdits makes both the user's and the run's changes to base, unless they overlap. What the run has appended goes
// at the end of the user's text, as it would in a file that is not masked.
func mergeEdits(base, users, runs string) (merged string, ok bool) {
	if appended, found := strings.CutPrefix(runs, base); found {
		return users + appended, true
	}
	text, conflicts := textdiff.Merge([]byte(base), []byte(users), []byte(runs))
	return string(text), conflicts == nil
}
