package show

import (
	"slices"
	"strings"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const (
	maxHeld     = 500
	holdFor     = 2 * time.Second
	namesInFold = 6
)

// isOwn reports whether an exec or exit seems to be of something that the harness started for itself.
func isOwn(e record.Entry) bool {
	return (e.Type == policy.EventExec || e.Type == policy.EventExit) && (e.Incidental || e.Step == 0 && e.Ppid != 0)
}

// isHook reports whether an exec or exit is ack-run's own: of a hook, or of a habit's check.
func isHook(e record.Entry) bool {
	return isOwn(e) && (e.Habit != "" || strings.Contains(strings.Join(e.Argv, " "), policy.HookCommand+" "))
}

// Settle prints what has been held back for a while. Call it while waiting for events.
func (t *Tree) Settle() {
	if len(t.held) > 0 && time.Since(t.held[0].time) > holdFor {
		t.Flush()
	}
}

// Flush prints the lines that were held back. They fold into one, except in a step whose own command
// has not been seen: there they may be all that the step ran.
func (t *Tree) Flush() {
	var names []string
	var fold line
	folded := 0
	for _, l := range t.held {
		if l.step != 0 && !t.commanded[l.step] {
			t.write(l)
		} else if l.program != "" {
			fold, folded = l, folded+1
			if len(names) < namesInFold && !slices.Contains(names, l.program) {
				names = append(names, l.program)
			}
		}
	}
	if t.held = t.held[:0]; folded > 0 {
		text := "… " + Count(folded, "command") + " of the harness's own: " + strings.Join(names, ", ")
		t.write(line{time: fold.time, step: t.step, depth: 1, tint: dim, text: text})
	}
}
