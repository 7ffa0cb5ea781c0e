package undo

import (
	"maps"
	"slices"
	"time"

	"ack-run/policy"
)

// Choice says what to take back. One of All, Steps, After and LastSteps is set.
type Choice struct {
	All   bool
	Steps []policy.Step
	After *Point
	// LastSteps gives each of the paths a step of its own.
	LastSteps map[string]policy.Step

	Paths []string // absolute; none means everything
	Force bool     // also where that overwrites a later change, or a file in use
	// SkipConflicts takes back the rest where some edits conflict. Without it, a conflict changes nothing.
	SkipConflicts bool
}

// Point is the moment just after a step.
type Point struct {
	step policy.Step
	time time.Time // which undos, and which of the harness's own changes, come later
	last bool
}

// IsLast reports whether only undos come after the point.
func (p *Point) IsLast() bool { return p.last }

// PointAfter finds the end of a step, which need not have changed anything itself.
func PointAfter(number policy.Step, steps []Step) *Point {
	var last Step
	for _, step := range steps {
		if step.Number > last.Number && step.Number <= number {
			last = step
		}
	}
	return &Point{number, last.Time, !slices.ContainsFunc(steps, func(s Step) bool { return s.Number > number || s.Number == 0 && s.Time.After(last.Time) })}
}

// includes reports whether any of a step's records may be chosen.
func (c Choice) includes(step policy.Step) bool {
	return c.All || c.After != nil && (step > c.After.step || step <= 0) ||
		slices.Contains(slices.AppendSeq(slices.Clone(c.Steps), maps.Values(c.LastSteps)), step)
}

// test returns a function that reports whether a record is chosen.
func (c Choice) test() func(*record) bool {
	paths, steps := NewPathSet(slices.Collect(maps.Keys(c.LastSteps))), map[policy.Step]bool{}
	for _, step := range slices.AppendSeq(slices.Clone(c.Steps), maps.Values(c.LastSteps)) {
		steps[step] = true
	}
	return func(r *record) bool {
		switch {
		case r.has(flagHistory):
			return false
		case c.All:
			return true
		case c.After != nil:
			return r.step > c.After.step || r.step <= 0 && r.stamp.time().After(c.After.time)
		case c.LastSteps == nil:
			return steps[r.step]
		}
		// What a step did to a temporary file or a folder goes with what it did to the path.
		touched := paths.TouchedBy(Change{Path: r.path})
		touched = append(touched, paths.around(r.newPath)...)
		return len(touched) == 0 && steps[r.step] || slices.ContainsFunc(touched, func(path string) bool { return c.LastSteps[path] == r.step })
	}
}
