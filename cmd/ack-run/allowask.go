package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ack-run/policy"
	"ack-run/supervisor/control"
	"ack-run/supervisor/record"
)

// askAboutPending lists what a run was refused or offers, and asks about each item until the input ends.
func (c *call) askAboutPending(run record.Run) error {
	items, err := control.ListPending(run.Dir)
	if err != nil {
		return err
	} else if len(items) == 0 {
		say("nothing in run %s waits for your decision", run.ID)
		return nil
	}
	for i, item := range items {
		printPending(i+1, item)
	}
	// A run that had this terminal may have made it type something. The error is that of a pipe.
	_ = unix.IoctlSetInt(unix.Stdin, unix.TCFLSH, unix.TCIFLUSH)
	answers := bufio.NewReader(os.Stdin)
	if !term.IsTerminal(unix.Stdin) {
		if _, err := answers.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
	}
	status := 0
	for i, item := range items {
		waiting, err := control.ListPending(run.Dir)
		if err != nil {
			return err
		} else if !slices.ContainsFunc(waiting, func(p control.Pending) bool { return p.Allowance == item.Allowance }) {
			continue // an earlier answer has settled it
		}
		if err := c.askAbout(run, i+1, item, answers); errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr)
			break
		} else if err != nil {
			status = report(err, statusFailed)
		}
	}
	return exitWith(status)
}

func printPending(number int, item control.Pending) {
	fmt.Printf("%d. %s\n", number, item.Summary())
	if item.Credentials {
		fmt.Println("   " + control.CredentialsWarning)
	}
	if item.Rule != "" {
		fmt.Println("   rule: " + policy.Printable(item.Rule))
	}
	fmt.Println("   fix:  ack-run allow " + item.Choices()[0].String())
}

func (c *call) askAbout(run record.Run, number int, item control.Pending, answers *bufio.Reader) error {
	choices, options := item.Choices(), "y: for this run, a: always, n: no, Enter: later"
	if len(choices) > 1 {
		options += ", o: another choice"
	}
	if item.Credentials {
		fmt.Fprintf(os.Stderr, "\n%s", control.CredentialsWarning)
	}
	for at := 0; ; {
		fmt.Fprintf(os.Stderr, "\n%d. Let it %s?\n(%s) ", number, choices[at].Text, options)
		answer, err := answers.ReadString('\n')
		if answer == "" {
			return err
		}
		switch strings.ToLower(strings.TrimSpace(answer)) {
		case "":
			return nil
		case "n", "no":
			return control.Dismiss(run.Dir, item.Allowance)
		case "y", "yes":
			return allowLive(run, choices[at].Allowance)
		case "a", "always":
			target, err := c.targetOf(run, "")
			if err != nil {
				return err
			}
			return target.save(choices[at].Allowance)
		case "o":
			at = (at + 1) % len(choices)
		}
	}
}
