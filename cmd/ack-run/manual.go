package main

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

//go:embed manual.roff
var manualFrame string

// runManual prints the man page, whose commands and flags come from the tables that the help text uses.
func runManual(c *call) error {
	var rows strings.Builder
	for _, row := range commands() {
		if row.summary == "" {
			continue
		}
		fmt.Fprintf(&rows, ".TP\n\\fB%s\\fR %s\n%s.\n", roff(row.name), roff(row.args), roff(row.summary))
		if flags := c.flagsOf(row); flags.HasAvailableFlags() && !takesLaunchFlags(row) {
			fmt.Fprintf(&rows, ".RS\n%s.RE\n", roffFlags(flags))
		}
	}
	fmt.Print(strings.NewReplacer("@COMMANDS@\n", rows.String(), "@FLAGS@\n", roffFlags(c.flagsOf(launchCommand()))).Replace(manualFrame))
	return nil
}

func roffFlags(flags *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		name := "--" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		value, usage := pflag.UnquoteUsage(flag)
		fmt.Fprintf(&rows, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(name), roff(value), roff(usage))
	})
	return rows.String()
}

func roff(text string) string { return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace(text) }
