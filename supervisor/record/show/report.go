package show

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const (
	maxListed    = 12 // lines under one heading; the rest are counted
	maxLineBytes = 400
)

// Report sums a run up by step. It keeps only what it will print.
type Report struct {
	header  record.Header
	steps   map[policy.Step]*stepReport
	running map[int]*item
	totals  map[policy.EventType]int
	last    record.Entry
}

type stepReport struct {
	label                                           string
	commands, files, hosts, refusals, habits, notes section
	incidental                                      section // shown only where there are no other commands
}

type section struct {
	items  []*item
	others int
}

type item struct {
	text   string
	times  int
	status string // the last one that was not 0
}

func (s *section) add(text string) *item {
	text = cut(text, maxLineBytes)
	i := slices.IndexFunc(s.items, func(it *item) bool { return it.text == text })
	if i < 0 {
		if i = len(s.items); i == maxListed {
			s.others++
			return nil
		}
		s.items = append(s.items, &item{text: text})
	}
	s.items[i].times++
	return s.items[i]
}

// NewReport starts an empty Report.
func NewReport(header record.Header) *Report {
	return &Report{header: header, steps: map[policy.Step]*stepReport{}, running: map[int]*item{}, totals: map[policy.EventType]int{}}
}

// Add takes the next event. It suits Reader.Each, and never fails.
func (r *Report) Add(e record.Entry) error {
	r.totals[e.Type]++
	r.last = e
	step := r.steps[e.Step]
	if step == nil {
		step = &stepReport{}
		r.steps[e.Step] = step
	}
	step.label = cmp.Or(step.label, e.Label)
	text := describe(e, r.header.Places)
	switch e.Type {
	case policy.EventExec:
		switch {
		case isHook(e):
		case isOwn(e):
			r.running[e.Pid] = step.incidental.add(text)
		default:
			r.running[e.Pid] = step.commands.add(text)
		}
	case policy.EventExit:
		if command := r.running[e.Pid]; command != nil && failed(e) {
			command.status = text
		}
		delete(r.running, e.Pid)
	case policy.EventChange:
		if dir := gitDirOf(e, r.header.Places); dir != "" {
			text = "change in " + dir
		}
		step.files.add(text)
	case policy.EventConnect:
		step.hosts.add(e.Host)
	case policy.EventDeny, policy.EventFloor:
		if isHook(e) {
			text = "the check of habit " + e.Habit + " was " + text
		} else if isOwn(e) {
			text = "the harness itself was " + text
		}
		step.refusals.add(text)
	case policy.EventHabit:
		step.habits.add(habitName(e))
	case policy.EventLost:
		step.notes.add(text)
	case policy.EventStart, policy.EventEnd:
	}
	return nil
}

// Write prints the totals, each step, and last what happened outside any.
func (r *Report) Write(out io.Writer, style Style, live bool) {
	fmt.Fprintln(out, style.paint(bold, title(r.header)))
	fmt.Fprintln(out, r.outcome(live))
	fmt.Fprintln(out, strings.Join([]string{
		Count(r.totals[policy.EventExec], "command"), Count(r.totals[policy.EventChange], "file change"),
		Count(r.totals[policy.EventConnect], "connection"), Count(r.totals[policy.EventDeny]+r.totals[policy.EventFloor], "refusal"),
		Count(r.totals[policy.EventHabit], "habit"),
	}, ", "))
	for _, number := range slices.Sorted(maps.Keys(r.steps)) {
		if step := r.steps[number]; number != 0 {
			step.write(out, style, stepHeading(number, cut(step.label, maxLineBytes)))
		}
	}
	if own := r.steps[0]; own != nil {
		own.write(out, style, stepHeading(0, ""))
	}
}

func (r *Report) outcome(live bool) string {
	started := "started " + r.header.Started.Local().Format(time.DateTime)
	took := max(r.last.Time.Sub(r.header.Started), 0).Round(time.Second / 10)
	switch {
	case r.last.Type == policy.EventEnd:
		return fmt.Sprintf("%s, ended after %v with status %s", started, took, status(r.last))
	case live:
		return started + ", still running"
	}
	return fmt.Sprintf("%s, and the log stops after %v with no end", started, took)
}

func (s *stepReport) write(out io.Writer, style Style, heading string) {
	if len(s.commands.items) == 0 {
		s.commands = s.incidental
	} else {
		s.commands.others += len(s.incidental.items) + s.incidental.others
	}
	var lines []string
	for _, part := range []struct {
		name string
		kind policy.EventType
		*section
	}{
		{"commands", policy.EventExec, &s.commands}, {"files", policy.EventChange, &s.files},
		{"hosts", policy.EventConnect, &s.hosts}, {"refusals", policy.EventDeny, &s.refusals},
		{"habits", policy.EventHabit, &s.habits}, {"gaps", policy.EventLost, &s.notes},
	} {
		name := part.name
		for _, it := range part.items {
			line := style.paint(dim, fmt.Sprintf("  %-9s ", name)) + style.paint(colourOf(part.kind), it.text)
			if it.times > 1 {
				line += style.paint(dim, fmt.Sprintf("  ×%d", it.times))
			}
			if it.status != "" {
				line += style.paint(red, "  "+it.status)
			}
			lines, name = append(lines, line), ""
		}
		if part.others > 0 {
			lines = append(lines, style.paint(dim, fmt.Sprintf("%12sand %d more", "", part.others)))
		}
	}
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s\n%s\n", style.paint(green, heading), strings.Join(lines, "\n"))
	}
}
