package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"ack-run/policy"
	"ack-run/supervisor/record"
	"ack-run/supervisor/record/show"
)

// shownCommand is how much of one command line a terminal gets; a pipe gets all of it.
const shownCommand = 400

func runLog(c *call) error {
	asJSON := c.flags.Bool("json", false, "print one JSON object for each event")
	follow := c.flags.BoolP("follow", "f", false, "go on printing until the run ends")
	all := c.flags.BoolP("all", "a", false, allUsage)
	verify := c.flags.Bool("verify", false, "check that the log was neither edited nor cut")
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	if *verify && (*asJSON || *follow || *all) {
		return c.usageErrorf("--verify takes no other flag")
	}
	run, err := c.findRun(words)
	if err != nil {
		return err
	}
	defer c.warnOfMappings(run)
	if *verify {
		return verifyLog(run)
	}
	log, err := run.Open()
	if err != nil {
		return err
	}
	defer log.Close()
	out := bufio.NewWriter(os.Stdout)
	if *follow {
		log.Idle = out.Flush
	}
	if !*asJSON {
		return c.printTree(run, log, out, *all)
	}
	return cmp.Or(log.Each(func(entry record.Entry) error {
		line, err := show.JSON(entry, "")
		if err == nil {
			_, err = out.Write(line)
		}
		return err
	}), out.Flush())
}

func (c *call) printTree(run record.Run, log *record.Reader, out *bufio.Writer, all bool) error {
	story, err := c.openStory(run, log.Header, all)
	if err != nil {
		return err
	}
	defer story.close()
	tree := show.NewTree(out, story.Source, c.style())
	if log.Idle != nil {
		log.Idle = func() error {
			tree.FlushStale()
			return out.Flush()
		}
	}
	err = log.Each(func(entry record.Entry) error {
		story.reached = entry.Time
		return tree.Print(entry)
	})
	return cmp.Or(err, tree.Finish(), out.Flush())
}

func verifyLog(run record.Run) error {
	proof, err := run.Verify()
	if errors.Is(err, record.ErrUnsealed) {
		return withHint(fmt.Errorf("run %s: %w", run.ID, err), "it is intact as far as it goes: "+show.Count(proof.Events, "event"))
	} else if err != nil {
		return fmt.Errorf("run %s: %w", run.ID, err)
	}
	verdict := "intact"
	if proof.Live {
		verdict = "intact so far"
	}
	_, err = fmt.Printf("run %s is %s: %s, hash %s\n", run.ID, verdict, show.Count(proof.Events, "event"), policy.Printable(proof.Hash))
	return err
}

func (c *call) style() show.Style {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return show.Style{}
	}
	return show.Style{Colour: c.caller.Env["NO_COLOR"] == "" && c.caller.Env["TERM"] != "dumb", Width: shownCommand}
}
