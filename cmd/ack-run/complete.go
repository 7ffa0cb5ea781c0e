package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"ack-run/overlay/compose"
	"ack-run/overlay/harness"
	"ack-run/supervisor/record"
)

// choice is a word that could come next, and what it means.
type choice struct{ word, meaning string }

// runComplete serves the shells' completion scripts. Its arguments are "--" and the words typed so
// far, of which the last may be empty.
func runComplete(c *call) error {
	words, err := c.parse(1, anyNumber)
	if err != nil {
		return err
	}
	typed, last := words[:len(words)-1], words[len(words)-1]
	// A project names its own personas, and bash puts a choice on the command line unquoted.
	plain := regexp.MustCompile(`^[\pL\pN_.+-]+$`)
	for _, next := range c.choices(typed, isFlag(last)) {
		if strings.HasPrefix(next.word, last) && plain.MatchString(next.word) {
			printRow(os.Stdout, next.word, next.meaning)
		}
	}
	return nil
}

func (c *call) choices(typed []string, wantFlag bool) []choice {
	chosen, args, found := findCommand(commands(), append([]string{"ack-run"}, typed...))
	if !found {
		chosen = launchCommand()
	}
	if slices.Contains(args, "--") || chosen.summary == "" {
		return nil
	}
	flags := c.flagsOf(chosen)
	if wantFlag {
		return flagChoices(flags)
	}
	position := 0
	for len(args) > 0 {
		flag, _, length := readFlag(flags, args)
		if length > len(args) {
			return nil // a flag's value
		} else if flag == nil {
			position++
		}
		args = args[length:]
	}
	return c.wordChoices(chosen, position)
}

// wordChoices goes by the command's synopsis.
func (c *call) wordChoices(chosen command, position int) []choice {
	takes := func(word string) bool { return strings.Contains(chosen.args, word) }
	switch {
	case chosen.name == "" && position == 0:
		return slices.Concat(harnessChoices(), c.entryChoices(compose.KindStack), commandChoices())
	case takes("[RUN]") && position == 0:
		return c.runChoices()
	case takes("STACK") && position == 0:
		return c.entryChoices(compose.KindStack)
	case takes("[HARNESS]") && position == 0:
		return append(harnessChoices(), c.entryChoices(compose.KindPersona, compose.KindStack)...)
	case takes("HARNESS") && position == 0:
		return harnessChoices()
	case takes("HARNESS") && position == 1, takes("[NAME...]"):
		return c.entryChoices(compose.KindPersona, compose.KindStack)
	}
	return nil
}

// flagsOf has a command define its flags, which it does before it answers --help.
func (c *call) flagsOf(chosen command) *pflag.FlagSet {
	asked := &call{command: chosen, args: []string{"--help"}, flags: newFlagSet(), caller: c.caller, silent: true}
	if chosen.name == "" || takesLaunchFlags(chosen) {
		new(launchLine).define(asked.flags)
	} else if chosen.args != "" {
		_ = chosen.run(asked) // help ends in an exit status
	}
	return asked.flags
}

func takesLaunchFlags(chosen command) bool { return strings.HasPrefix(chosen.args, "[flags]") }

func flagChoices(flags *pflag.FlagSet) (choices []choice) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, usage := pflag.UnquoteUsage(flag); !flag.Hidden {
			choices = append(choices, choice{"--" + flag.Name, usage})
		}
	})
	return choices
}

func commandChoices() (choices []choice) {
	for _, row := range commands() {
		if row.summary != "" {
			choices = append(choices, choice{row.name, row.summary})
		}
	}
	return choices
}

func harnessChoices() (choices []choice) {
	for _, name := range harness.Names() {
		choices = append(choices, choice{name, "harness"})
	}
	return choices
}

func (c *call) entryChoices(kinds ...compose.Kind) (choices []choice) {
	site, err := c.site()
	if err != nil {
		return nil
	}
	for _, row := range site.Library().List() {
		if row.Err == nil && !row.Shadowed && slices.Contains(kinds, row.Kind) {
			choices = append(choices, choice{row.Name, fmt.Sprintf("%s, %s", row.Kind, row.Root.Origin)})
		}
	}
	return choices
}

func (c *call) runChoices() (choices []choice) {
	places, err := c.places()
	if err != nil {
		return nil
	}
	runs, _ := record.All(places.State) // with none to read, none to offer
	for _, run := range runs {
		if header, err := run.Header(); err == nil && header.Places.Workspace == places.Workspace {
			choices = append(choices, choice{string(run.ID), header.Harness + " " + header.Persona})
		}
	}
	return choices
}
