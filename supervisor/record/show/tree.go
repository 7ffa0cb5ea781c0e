package show

import (
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const maxDepth = 20

// Tree prints events one by one, each under the process that caused it.
type Tree struct {
	out     io.Writer
	style   Style
	places  policy.Places
	running map[int]node
	step    policy.Step
	dir     string // where the run began
}

type node struct {
	depth int
	name  string
	dir   string
	step  policy.Step
}

// NewTree starts with a line that names the run.
func NewTree(out io.Writer, header record.Header, style Style) *Tree {
	fmt.Fprintln(out, style.paint(bold, title(header)))
	return &Tree{out: out, style: style, places: header.Places, running: map[int]node{}}
}

func title(h record.Header) string {
	return fmt.Sprintf("run %s: %s %s in %s", h.ID, h.Harness, h.Persona, h.Places.Workspace)
}

// Print leaves out only the successful exits of processes that do not lead a step.
func (t *Tree) Print(e record.Entry) error {
	if e.Step != 0 && (e.Step != t.step || e.Label != "") && (e.Type != policy.EventExit || failed(e)) {
		t.step = e.Step
		fmt.Fprintln(t.out, t.style.paint(green, strings.TrimSpace(fmt.Sprintf("step %d  %s", e.Step, cut(e.Label, t.style.Width)))))
	}
	self, known := t.running[e.Pid]
	parent, hasParent := t.running[e.Ppid]
	text, tint, depth, note := describe(e, t.places), colourOf(e.Type), self.depth, ""
	switch e.Type {
	case policy.EventStart:
		t.dir, text = e.Dir, cut(text, t.style.Width)
	case policy.EventExec:
		if !hasParent {
			parent = node{depth: min(e.Ppid, 1), dir: t.dir}
		}
		if !known {
			self = node{depth: min(parent.depth+1, maxDepth), dir: parent.dir}
		}
		if e.Dir != self.dir {
			note = "  in " + shortPath(e.Dir, t.places)
		}
		if e.Message != "" {
			note += "  (" + e.Message + ")"
		}
		if e.Step == 0 {
			tint = dim
		}
		depth, text = self.depth-1, "$ "+cut(text, t.style.Width)
		t.running[e.Pid] = node{depth: self.depth, name: path.Base(e.Path), dir: e.Dir, step: e.Step}
	case policy.EventExit:
		delete(t.running, e.Pid)
		if tint, note = green, "  "+self.name; failed(e) && e.Step != 0 {
			tint = red
		} else if e.Step == 0 {
			tint = dim
		}
		if !failed(e) && (parent.step == e.Step && hasParent || e.Step != t.step) {
			return nil
		}
	default:
		if !known && e.Pid != 0 {
			depth = 1
		}
	}
	margin := e.Time.Local().Format(time.TimeOnly) + "  " + strings.Repeat("│ ", depth)
	_, err := fmt.Fprintln(t.out, t.style.paint(dim, margin)+t.style.paint(tint, text)+t.style.paint(dim, note))
	return err
}
