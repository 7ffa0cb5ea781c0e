package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"ack-run/sandbox/privilege"
)

func launchCommand() command {
	return command{
		args:    "[flags] HARNESS PERSONA [args] [-- args]",
		summary: "Start a coding agent with a persona, inside a sandbox that the kernel enforces",
		rights:  keepRoot,
		run:     runLaunch,
	}
}

func runLaunch(c *call) error {
	line, err := scanLaunch(c.args, func(string) bool { return false })
	switch {
	case err != nil:
		return c.usageErrorf("%v", err)
	case line.help:
		return runHelp(c)
	case line.version:
		return runVersion(c)
	case line.persona == "":
		return c.usageErrorf("name a harness and a persona")
	case !privilege.Held():
		return relaunchWithSudo(c.args)
	}
	if err := c.chooseUser(line.user); err != nil {
		return err
	}
	if err := privilege.Lower(c.caller); err != nil {
		return err
	}
	return errors.New("this build has no supervisor")
}

// chooseUser serves --user. Anyone but plain root would gain another person's rights by it.
func (c *call) chooseUser(name string) (err error) {
	if name == "" {
		return nil
	}
	if c.caller.UID != 0 {
		return withHint(errors.New("--user is only for root outside sudo"), "leave it out: the run is yours")
	}
	c.caller, err = privilege.Lookup(name)
	return err
}

// relaunchWithSudo replaces this process. Sudo clears the environment of what it starts, but
// privilege.Identify reads it back from the sudo process.
func relaunchWithSudo(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sudo, err := exec.LookPath("sudo")
	if err == nil {
		err = syscall.Exec(sudo, append([]string{"sudo", "--", self}, args...), os.Environ())
	}
	return withHint(fmt.Errorf("a launch needs root: %w", err), "install sudo, or start ack-run as root with --user NAME")
}
