package main

import (
	"cmp"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const stopGrace = 10 * time.Second

func runPs(c *call) error {
	all := c.flags.BoolP("all", "a", false, "list the runs that have ended too")
	if _, err := c.parse(0, 0); err != nil {
		return err
	}
	places, err := c.places()
	if err != nil {
		return err
	}
	runs, err := record.All(places.State)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTATE\tTIME\tPID\tHARNESS\tPERSONA\tWORKSPACE")
	for _, run := range runs {
		live := run.Live()
		if !live && !*all {
			continue
		}
		h, err := run.Header()
		if err != nil {
			fmt.Fprintf(table, "%s\tunreadable\t-\t-\t-\t-\t-\n", run.ID)
			continue
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", run.ID, progress(run, h, live),
			policy.Printable(h.Harness), policy.Printable(h.Persona), policy.Printable(h.Places.Workspace))
	}
	return table.Flush()
}

// progress fills the columns STATE, TIME and PID.
func progress(run record.Run, header record.Header, live bool) string {
	if live {
		return fmt.Sprintf("running\t%v\t%d", time.Since(header.Started).Round(time.Second), header.Pid)
	}
	if end, ok := run.Ending(); ok && end.Status != nil {
		return fmt.Sprintf("exit %d\t%v\t-", *end.Status, end.Time.Sub(header.Started).Round(time.Second))
	}
	return "killed\t-\t-"
}

func runStop(c *call) error {
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	run, err := c.findRun(words)
	if err == nil && len(words) == 0 && !run.Live() { // a short run has come and gone beside the one that is meant
		var live record.Run
		live, err = c.onlyLiveRun()
		run = cmp.Or(live, run)
	}
	if err != nil {
		return err
	}
	if err := run.Stop(stopGrace); err != nil {
		return withHint(fmt.Errorf("stop run %s: %w", run.ID, err), `"ack-run ps" lists the runs that are under way`)
	}
	say("stopped run %s", run.ID)
	return nil
}
