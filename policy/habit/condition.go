package habit

import (
	"crypto/sha256"
	"path"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
)

// maxFiles bounds the names that a prompt or a check is given.
const maxFiles = 200

type trigger struct {
	pattern
	after, unless []*condition
}

type condition struct {
	pattern
	since, eachAfter []pattern
	times            int
	within           time.Duration
	same             []Likeness
}

// history is what a run has seen of one condition.
type history struct {
	*condition
	tallies recent[likeKey, tally]

	// Serials of the latest sighting, of the latest match of since, of one that was a change, and of eachAfter.
	seen, reset, edited, between uint64
}

// likeKey holds what a condition's sightings must share.
type likeKey struct {
	command digest
	pid     int
	step    policy.Step
	path    string
}

type digest [sha256.Size]byte

func digestOf(parts ...string) digest { return sha256.Sum256([]byte(strings.Join(parts, "\x00"))) }

// tally counts the sightings that are alike.
type tally struct {
	first, last uint64
	times       []time.Time // of the latest, no more than are needed
	count       int

	command string // quoted
	status  int
	rule    string
	files   fileList
}

type fileList struct {
	names []string
	more  bool
}

func (l *fileList) add(names ...string) {
	for _, name := range names {
		switch {
		case l.more || name == "" || slices.Contains(l.names, name):
		case len(l.names) == maxFiles:
			l.more = true
		default:
			l.names = append(l.names, name)
		}
	}
}

// keys has several entries only for the files of a command, which are its program and the script that this runs.
func (c *condition) keys(o *occurrence, h hit) []likeKey {
	var key likeKey
	for _, likeness := range c.same {
		switch likeness {
		case sameCommand:
			key.command = digestOf(h.dir, strings.Join(h.argv, "\x00"))
		case sameProcess:
			key.pid = o.pid
		case sameStep:
			key.step = o.step
		case sameFile:
			key.path = o.path
		case sameStatus: // a tally starts again when that differs
		}
	}
	if h.invocation == nil || !slices.Contains(c.same, sameFile) {
		return []likeKey{key}
	}
	var keys []likeKey
	for _, call := range h.calls {
		if key.path = call.Program; !path.IsAbs(key.path) {
			key.path = path.Join(h.dir, key.path)
		}
		keys = append(keys, key)
	}
	return keys
}

// count comes before an occurrence is put to the triggers, so that it counts toward its own.
func (h *history) count(o *occurrence, workspace string) {
	sighting, ok := h.match(o, workspace)
	if !ok || sighting.invocation != nil && sighting.serial < h.edited { // it started before the change, and says nothing of it
		return
	}
	for _, key := range h.keys(o, sighting) {
		t := h.tallies.get(key)
		if t == nil || h.differs(t, o) || h.isOver(t.times[len(t.times)-1], o) {
			t = &tally{first: o.serial}
		}
		if h.eachAfter != nil && h.between <= t.last {
			continue
		}
		if len(t.times) == h.times {
			t.times = slices.Delete(t.times, 0, 1)
		}
		t.times, t.last, t.status, t.rule, h.seen = append(t.times, o.time), o.serial, o.status, o.rule, o.serial
		t.count++
		t.files.add(o.file)
		if sighting.invocation != nil {
			t.command = quoteCommand(sighting.argv)
		}
		h.tallies.put(key, t)
	}
}

func (c *condition) differs(t *tally, o *occurrence) bool {
	return t.status != o.status && slices.Contains(c.same, sameStatus)
}

func (c *condition) isOver(then time.Time, o *occurrence) bool {
	return c.within > 0 && o.time.Sub(then) > c.within
}

// restart comes after the triggers, so that one can fire on the very thing that ends its condition.
func (h *history) restart(o *occurrence, workspace string) {
	if _, ok := matchAny(h.eachAfter, o, workspace); ok {
		h.between = o.serial
	}
	ofOneCommand := o.kind == kindRan && slices.Contains(h.same, sameCommand)
	if ofOneCommand && h.tallies.empty() {
		return
	}
	ending, ok := matchAny(h.since, o, workspace)
	if !ok {
		return
	}
	if h.reset = o.serial; o.kind == kindChanged {
		h.edited = o.serial
	}
	if !ofOneCommand {
		h.tallies = recent[likeKey, tally]{}
		return
	}
	for _, key := range h.keys(o, ending) {
		h.tallies.remove(key)
	}
}

// holds returns the tally that meets the condition for a trigger, or nil.
func (h *history) holds(o *occurrence, trigger hit) *tally {
	for _, key := range h.keys(o, trigger) {
		if t := h.tallies.get(key); t != nil && len(t.times) == h.times && !h.isOver(t.times[0], o) && !h.differs(t, o) {
			return t
		}
	}
	return nil
}
