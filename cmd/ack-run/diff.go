package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/term"

	"ack-run/supervisor/changes"
)

func runDiff(c *call) error {
	var ranges stepRanges
	c.flags.Func("step", "show only step `N` or N-M; may be repeated", ranges.add)
	last := c.flags.Bool("last", false, "show only the step that a plain undo would take back")
	stat := c.flags.Bool("stat", false, "list the files with their lines added and removed")
	words, err := c.parse(0, anyNumber)
	if err != nil {
		return err
	}
	if *last && ranges != nil {
		return c.usageErrorf("--step and --last exclude each other")
	}
	journal, err := c.openJournal(words)
	if err != nil {
		return err
	}
	defer journal.close()
	if journal.history == nil {
		journal.sayUnchanged()
		return nil
	}
	if err := checkProject(journal.run, journal.places.Workspace); err != nil {
		warn("%v, so parts of the diff may be missing", err)
	}
	steps, err := journal.stepsIn(ranges)
	if err = cmp.Or(err, journal.checkPaths()); err != nil {
		return err
	}
	query := changes.Query{Steps: numbersOf(steps), Paths: journal.paths, Held: journal.heldPaths()}
	if *last {
		request, err := (&undoCommand{runJournal: journal}).chooseLastStep()
		if errors.Is(err, errAllTakenBack) {
			say("no step's changes are in force")
			return nil
		} else if err != nil {
			return err
		}
		say("%s", request.what)
		query.Steps = request.Steps
	}
	run, err := changes.Read(journal.history, journal.places)
	if err != nil {
		return err
	}
	if *stat {
		query.Shown, query.CountsLines = 1, true
	}
	if diff := run.Diff(query); diff.IsEmpty() {
		say("the files are as they were")
	} else {
		err = c.printDiff(diff, *stat)
	}
	return errors.Join(err, journal.reportDamage(undoView{os.Stderr, journal.places}))
}

// printDiff writes an exact patch to a pipe or a file, and an escaped one to a terminal.
func (c *call) printDiff(diff changes.Diff, stat bool) error {
	printer := changes.Printer{Readable: term.IsTerminal(int(os.Stdout.Fd())), Color: c.wantsColor()}
	var incomplete error
	err := c.page(func(out io.Writer) {
		if printer.Out = out; stat {
			printer.Stat(diff)
		} else {
			incomplete = printer.Patch(diff)
		}
	})
	return errors.Join(err, incomplete)
}

func (c *call) wantsColor() bool { return isSmartTerminal(os.Stdout) && c.caller.Env["NO_COLOR"] == "" }

// page sends output through the user's pager, if it goes to a terminal.
func (c *call) page(write func(io.Writer)) error {
	line, chosen := c.caller.Env["PAGER"]
	if _, err := exec.LookPath("less"); !chosen && err == nil {
		line = "less"
	}
	if line == "" || !isSmartTerminal(os.Stdout) {
		out := bufio.NewWriter(os.Stdout)
		write(out)
		return out.Flush()
	}
	pager := exec.Command("/bin/sh", "-c", line)
	// As under git, less passes colours on, and ends at once if everything fits. The user's own LESS comes later, and wins.
	pager.Env, pager.Stdout, pager.Stderr = append([]string{"LESS=FRX"}, c.caller.Env.List()...), os.Stdout, os.Stderr
	pipe, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return err
	}
	signal.Ignore(os.Interrupt) // it is the pager's key now
	out := bufio.NewWriter(pipe)
	write(out)
	_, _ = out.Flush(), pipe.Close() // the user may quit before the end
	if err := pager.Wait(); err != nil {
		return withHint(errors.New("the pager failed: "+err.Error()), "check PAGER, or set it empty")
	}
	return nil
}
