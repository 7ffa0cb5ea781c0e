package main

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const lineFormat = "%-46s %10s  %-18s %8s %8s  %s\n"

// line is one result. It passes when value is at most target; a target of 0 is none.
type line struct {
	work, ours, beside string
	value, target      float64
	unit               string
}

func ratio(work string, ours time.Duration, peer string, theirs time.Duration, target float64) line {
	return line{work, milliseconds(ours), peer + " " + milliseconds(theirs), float64(ours) / float64(theirs), target, "x"}
}

// limit is the line of a prototype of the gate, under that of the work.
func limit(prototype string, took, theirs time.Duration) line {
	return ratio("  the same under the "+prototype, took, native, theirs, 0)
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func printHeading() {
	var system unix.Utsname
	_ = unix.Uname(&system) // cannot fail with a valid buffer
	fmt.Printf("Linux %s, %s, %d cores; medians of interleaved rounds\n\n",
		unix.ByteSliceToString(system.Release[:]), runtime.GOARCH, runtime.NumCPU())
	fmt.Printf(lineFormat, "work", "ack-run", "beside", "result", "target", "")
}

func (l line) print() {
	var target, verdict string
	if l.target > 0 {
		target, verdict = fmt.Sprintf("%.2f%s", l.target, l.unit), "pass"
		if l.value > l.target {
			verdict = "MISS"
		}
	}
	fmt.Printf(lineFormat, l.work, l.ours, l.beside, fmt.Sprintf("%.2f%s", l.value, l.unit), target, verdict)
}
