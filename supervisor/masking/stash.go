package masking

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/mask"
	"ack-run/supervisor/gate"
)

// takenByGit is a file with real values that git has removed or replaced, as git stash does.
type takenByGit struct {
	version
	mode     uint32
	cameBack bool     // the run has written its values there again, as git stash pop does
	views    []string // of the last few versions that git took
}

func (m *Masker) noteTaken(file *cover, mode uint32) {
	const mostViews = 16
	views := m.taken[file.path].views
	if !slices.Contains(views, file.view) {
		views = append(views[max(len(views)+1-mostViews, 0):], file.view)
	}
	m.taken[file.path] = takenByGit{version: file.version, mode: mode, views: views}
}

// returnTaken puts back each file that git has stored with placeholders and not brought back. Outside a
// run, git would write those in place of the real values. With the file there, it refuses to.
func (m *Masker) returnTaken() error {
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(m.taken)) {
		taken := m.taken[file]
		current, err := m.read(file)
		missing := errors.Is(err, unix.ENOENT)
		lost := slices.ContainsFunc(taken.secrets, func(s mask.Secret) bool { return !strings.Contains(current, s.Value) })
		if lost && taken.cameBack && m.History.IsStashed(file, taken.views) { // whoever changed it since meant to
			m.Say(policy.StillStashed(file))
		}
		if !lost || taken.cameBack || !m.History.HasBlob(file, []byte(taken.view)) && !m.History.IsStashed(file, taken.views) {
			continue
		}
		if popped, err := m.unmask(file, nil, current); err == nil && len(popped.secrets) > 0 { // the user has popped the stash
			errs = append(errs, m.replace(0, file, popped.content, taken.mode))
			continue
		}
		putBack := missing || err == nil && m.History.IsCommitted(file, []byte(current))
		if putBack {
			if err = m.makeFolder(path.Dir(file)); err == nil {
				err = m.replace(0, file, taken.content, taken.mode)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("put back %q, whose real values `ack-run undo` has: %w", file, err))
				continue
			}
		}
		m.Say(policy.KeptFromGit(file, putBack))
	}
	return errors.Join(errs...)
}

func (m *Masker) makeFolder(folder string) error {
	_, _, err := m.hold(folder)
	if !errors.Is(err, unix.ENOENT) {
		return nil // whatever is there, writing the file reports it
	}
	if err := m.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	_, err = m.apply(folder, gate.Change{Op: policy.OpMkdir, Mode: 0o777, Umask: 0o022})
	return err
}
