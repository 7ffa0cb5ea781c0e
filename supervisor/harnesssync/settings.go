package harnesssync

import (
	"bytes"
	"errors"
	"path/filepath"
	"reflect"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// settings is a copy of which only some keys go back.
type settings struct {
	policy.Copy
	inside       entry
	initial      []byte
	initialStamp version
}

// maxAnswers bounds what one run can have remembered, since each answer costs a pass over the file.
const maxAnswers = 200

// change is a key whose value a run set.
type change struct {
	keys  []string
	value any
}

// save divides what the run changed between the host's file, the project's remembered answers, and the held
// changes.
func (s settings) save(hold func(host string, before, wanted []byte) error) error {
	if s.inside.version() == s.initialStamp {
		return nil
	}
	final, err := s.inside.read()
	if err != nil || final == nil || bytes.Equal(final, s.initial) {
		return err
	}
	// The held change is relative to the host's current file, which by then has the harmless changes.
	holdWhole := func() error {
		current, err := onHost(s.Host).read()
		return errors.Join(err, hold(s.Host, current, final))
	}
	before, errBefore := config.Parse(s.Path, s.initial)
	after, errAfter := config.Parse(s.Path, final)
	if errBefore != nil || errAfter != nil { // not settings, but text or a script
		if s.Held != nil {
			return nil
		}
		return holdWhole()
	}
	harmless, remembered := changes(before, after, s.Harmless), changes(before, after, leaves(after, s.Remembered))
	err = errors.Join(edit(s.Host, harmless, saveSettings), edit(s.Memory, remembered, saveOnHost))
	if s.Held != nil {
		return errors.Join(err, edit(s.Host, changes(before, after, s.Held), hold))
	}
	for _, keys := range slices.Concat(s.Harmless, s.Remembered) {
		remove(before, keys)
		remove(after, keys)
	}
	if !reflect.DeepEqual(before, after) {
		err = errors.Join(err, holdWhole())
	}
	return err
}

func changes(before, after config.Table, paths [][]string) []change {
	var found []change
	for _, keys := range paths {
		was, is := config.Get[any](before, keys...), config.Get[any](after, keys...)
		if is != nil && !reflect.DeepEqual(was, is) && (was != nil || !reflect.DeepEqual(is, config.Table{})) {
			found = append(found, change{keys, is})
		}
	}
	return found
}

// leaves replaces each path that leads to a table with the paths of the values in it. A run's file has
// only that run's answers, so saving the table whole would drop those of earlier runs.
func leaves(table config.Table, paths [][]string) (found [][]string) {
	for _, keys := range paths {
		inner := config.Get[config.Table](table, keys...)
		if inner == nil {
			found = append(found, keys)
		}
		for key := range inner {
			found = append(found, leaves(table, [][]string{append(slices.Clip(keys), key)})...)
		}
	}
	return found[:min(len(found), maxAnswers)]
}

// remove takes a key out, with the tables that this leaves empty.
func remove(table config.Table, keys []string) {
	inner, isTable := table[keys[0]].(config.Table)
	if len(keys) > 1 && isTable {
		remove(inner, keys[1:])
	}
	if len(keys) == 1 || isTable && len(inner) == 0 {
		delete(table, keys[0])
	}
}

// edit applies changes to a host file as it is now, so that what others wrote meanwhile stays.
func edit(path string, changes []change, write func(path string, was, content []byte) error) error {
	if len(changes) == 0 {
		return nil
	}
	defer lockFolder(filepath.Dir(path))()
	const attempts = 20
	err := linux.ErrChanged
	for i := 0; i < attempts && errors.Is(err, linux.ErrChanged); i++ {
		err = editOnce(path, changes, write)
	}
	return err
}

func editOnce(path string, changes []change, write func(path string, was, content []byte) error) error {
	was, err := onHost(path).read()
	content := bytes.Clone(was)
	for _, c := range changes {
		if err == nil {
			content, err = config.Edit(path, content, c.value, c.keys...)
		}
	}
	if err != nil {
		return err
	}
	return write(path, was, content)
}

// saveSettings leaves alone a file that the caller keeps read-only, as dotfile managers do.
func saveSettings(path string, was, content []byte) error {
	if err := unix.Access(path, unix.W_OK); err != nil && !errors.Is(err, unix.ENOENT) {
		return nil // the harness could not have saved them outside either
	}
	return saveOnHost(path, was, content)
}
