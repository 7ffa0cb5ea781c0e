package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"text/tabwriter"

	"ack-run/policy"
)

// version is set by a release build, with -ldflags "-X main.version=1.2.3".
var version string

func (c command) synopsis() string {
	return strings.Join(strings.Fields("ack-run "+c.name+" "+c.args), " ")
}

// help prints the command's own help, and ends the program.
func (c *call) help() error {
	if c.silent {
		return exitWith(0)
	}
	fmt.Printf("Usage: %s\n\n%s.\n", c.command.synopsis(), c.command.summary)
	if c.flags.HasAvailableFlags() {
		fmt.Printf("\nFlags:\n%s", c.flags.FlagUsages())
	}
	return exitWith(0)
}

// runHelpCommand describes the command that its argument names, and otherwise all of them.
func runHelpCommand(c *call) error {
	for _, row := range commands() {
		if row.summary != "" && slices.Equal(c.args, []string{row.name}) {
			c.command, c.flags = row, c.flagsOf(row)
			return c.help()
		}
	}
	if len(c.args) == 1 && !isFlag(c.args[0]) {
		return c.usageErrorf("there is no command %q%s", c.args[0], policy.DidYouMean(c.args[0], commandNames()))
	}
	return runHelp(c)
}

// commandNames leaves out the commands that are not for people.
func commandNames() (names []string) {
	for _, row := range commands() {
		if row.summary != "" {
			names = append(names, row.name)
		}
	}
	return names
}

func runHelp(*call) error {
	launch := launchCommand()
	fmt.Printf("Usage: %s\n       ack-run [flags] STACK [HARNESS] [args] [-- args]\n       ack-run COMMAND [args]\n\n%s.\n\nCommands:\n",
		launch.synopsis(), launch.summary)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range commands() {
		if row.summary != "" {
			fmt.Fprintf(table, "  %s\t%s\n", row.name, row.summary)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	flags := newFlagSet()
	new(launchLine).define(flags)
	fmt.Printf("\nFlags of a launch:\n%s\n\"ack-run COMMAND --help\" shows a command's arguments.\n", flags.FlagUsages())
	return nil
}

func runVersion(*call) error {
	name := version
	if build, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = build.Main.Version
	}
	fmt.Println("ack-run", name)
	return nil
}
