package main

import (
	"errors"
	"fmt"
	"slices"

	"ack-run/supervisor/record"
	"ack-run/supervisor/session"
)

func runExec(c *call) error {
	const hint = "a command follows --, as in: ack-run exec -- ls -l"
	var command []string
	if at := slices.Index(c.args, "--"); at >= 0 {
		c.args, command = c.args[:at], c.args[at+1:]
	}
	c.flags.SetInterspersed(false) // a flag after the first word is most likely the command's
	words, err := c.parse(0, anyNumber)
	if err != nil {
		return err
	} else if len(words) > 1 {
		return withStatus(withHint(fmt.Errorf("unexpected argument %q", words[1]), hint), statusUsage)
	}
	run, err := c.liveRun(words)
	if err != nil {
		if len(words) > 0 && errors.Is(err, record.ErrNoRun) && !record.LooksLikeID(words[0]) {
			err = withHint(err, hint+"; `ack-run ps` lists the live runs")
		}
		return withStatus(err, statusRefused)
	}
	status, err := session.Exec(run.Dir, command, c.caller.Env, func(line string) { say("%s", line) })
	return withStatus(err, status)
}
