package record

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"
	"unicode/utf8"

	"ack-run/policy"
	"ack-run/policy/protect"
)

// version numbers the log's format.
const version = 1

// Header is the first line of a log.
type Header struct {
	Version int           `json:"version"`
	ID      policy.RunID  `json:"id"`
	Started time.Time     `json:"started"`
	Harness string        `json:"harness"`
	Persona string        `json:"persona"`
	Adapted bool          `json:"adapted"`
	Places  policy.Places `json:"places"`
	Layers  policy.Layers `json:"layers"`

	ModelHosts   []string             `json:"modelHosts,omitzero"`
	ProjectFiles protect.ProjectFiles `json:"projectFiles,omitzero"`

	// Pid is the supervisor's, in the pid namespace that PidNamespace names.
	Pid          int    `json:"pid"`
	PidNamespace string `json:"pidNamespace"`

	// Raw is there when one of the places is not UTF-8. It has them in the order of paths.
	Raw [][]byte `json:"base64,omitzero"`
}

// Entry is an event as it is stored.
type Entry struct {
	policy.Event

	// Label says what the step is, on the first of its events.
	Label string `json:"label,omitzero"`

	// Raw is there when a name is not UTF-8, which JSON strings cannot carry.
	Raw *rawNames `json:"base64,omitzero"`
}

type rawNames struct {
	Argv [][]byte `json:"argv,omitzero"`
	Dir  []byte   `json:"cwd,omitempty"`
	Path []byte   `json:"path,omitempty"`
	To   []byte   `json:"to,omitempty"`
}

// seal is the last line of a log that was closed.
type seal struct {
	Sealed bool `json:"sealed"`
}

func (h *Header) paths() []*string {
	paths := []*string{&h.Places.Home, &h.Places.Workspace, &h.Places.State}
	for i := range h.Places.GitDirs {
		paths = append(paths, &h.Places.GitDirs[i])
	}
	return paths
}

func (h *Header) saveBytes() {
	if paths := h.paths(); slices.ContainsFunc(paths, func(path *string) bool { return !utf8.ValidString(*path) }) {
		for _, path := range paths {
			h.Raw = append(h.Raw, []byte(*path))
		}
	}
}

func (h *Header) restoreBytes() {
	if paths := h.paths(); len(paths) == len(h.Raw) {
		for i, path := range paths {
			*path = string(h.Raw[i])
		}
	}
}

func (e *Entry) saveBytes() {
	invalid := func(text string) bool { return !utf8.ValidString(text) }
	if !invalid(e.Dir) && !invalid(e.Path) && !invalid(e.To) && !slices.ContainsFunc(e.Argv, invalid) {
		return
	}
	e.Raw = &rawNames{Dir: []byte(e.Dir), Path: []byte(e.Path), To: []byte(e.To)}
	for _, arg := range e.Argv {
		e.Raw.Argv = append(e.Raw.Argv, []byte(arg))
	}
}

func (e *Entry) restoreBytes() {
	if e.Raw == nil {
		return
	}
	e.Argv, e.Dir, e.Path, e.To = nil, string(e.Raw.Dir), string(e.Raw.Path), string(e.Raw.To)
	for _, arg := range e.Raw.Argv {
		e.Argv = append(e.Argv, string(arg))
	}
}

const (
	hashOpening = `,"hash":"`
	hashClosing = "\"}\n"
	hashDigits  = 32
	endingLen   = len(hashOpening) + hashDigits + len(hashClosing)
)

// chain is the running hash that makes each line depend on all lines before it.
type chain struct {
	last    [hashDigits]byte
	scratch []byte
}

// ending returns what completes a line, given all that comes before its hash field. The result
// is good until the next call.
func (c *chain) ending(body []byte) []byte {
	c.scratch = append(append(c.scratch[:0], c.last[:]...), body...)
	sum := sha256.Sum256(c.scratch)
	hex.Encode(c.last[:], sum[:hashDigits/2])
	c.scratch = append(append(append(c.scratch[:0], hashOpening...), c.last[:]...), hashClosing...)
	return c.scratch
}
