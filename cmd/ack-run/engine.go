package main

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/overlay/grants"
	"ack-run/policy"
	"ack-run/supervisor"
	"ack-run/supervisor/containers/files"
	"ack-run/supervisor/containers/mappings"
	"ack-run/supervisor/record"
)

// runEngineFiles serves the FUSE device that is its stdin, and lists mappings in its stdout.
func runEngineFiles(*call) error { return files.Serve(unix.Stdin, unix.Stdout) }

// warnOfMappings says what a killed run could not say itself.
func (c *call) warnOfMappings(run record.Run) {
	places, _ := c.places() // the run was found there
	if notice := mappings.Left(places.State, run); notice != "" {
		warn("%s", notice)
	}
}

func (c *call) checkEngine() supervisor.Finding {
	finding := supervisor.Finding{Feature: "containers", Optional: true}
	_, finding.Err = grants.FindEngine(c.caller.UID)
	if hinted, ok := errors.AsType[*policy.HintError](finding.Err); ok {
		finding.Fix = hinted.Fix
	}
	return finding
}
