package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"ack-run/overlay"
	"ack-run/overlay/compose"
	"ack-run/overlay/harness"
	"ack-run/overlay/trust"
	"ack-run/policy"
)

// inspected is what a command that previews a launch works on.
type inspected struct {
	site *overlay.Site
	line launchLine
	*overlay.Composition
}

// inspect reads a launch's command line. A persona without a harness is shown as a plain executable would get
// it.
func (c *call) inspect() (inspected, error) {
	site, line, err := c.readLine()
	if err != nil {
		return inspected{}, err
	}
	if line.persona == "" && line.harness != "" {
		if entry, err := site.Library().Find(line.harness); err == nil && entry.Kind == compose.KindPersona || err != nil && !harness.For(line.harness).Known() {
			line.harness, line.persona = "sh", line.harness
		}
	}
	composition, err := c.compose(site, line)
	return inspected{site, line, composition}, err
}

// trustState says in a few words whether a launch would start.
func (i inspected) trustState() string {
	err := i.site.CheckTrust(i.Composition, i.line.trustHash)
	if untrusted, ok := errors.AsType[*trust.UntrustedError](err); ok {
		return "missing; " + untrusted.Hint()
	}
	switch {
	case err != nil:
		return err.Error()
	case i.Review == nil:
		return "not needed"
	}
	return "approved, " + i.Review.Hash
}

func (i inspected) overlayRoute() string {
	file := i.Adapter.InstructionFile()
	switch {
	case i.site.Options.ForceSwap:
		return "swap of " + file + " on disk"
	case i.ReplaceProject:
		return "inside the run only, in the place of the project's " + file
	}
	return "inside the run only, beside the project's " + file
}

func printField(label, value string) { fmt.Printf("%-14s %s\n", label+":", policy.Printable(value)) }

func runWhich(c *call) error {
	i, err := c.inspect()
	if err != nil {
		return err
	}
	warnAll(i.Warnings)
	if i.Kind == compose.KindStack {
		printField("Stack", i.Name)
		printField("Source", filepath.Join(i.Path(), "stack.yaml"))
		printField("Harness", i.Adapter.Name())
	} else {
		printField("Persona", i.Name)
		printField("Source", i.Instruction)
	}
	printField("Found in", string(i.Root.Origin))
	printField("Trust", i.trustState())
	printField("Repo root", i.site.Places.Workspace)
	printField("Meta file", cmp.Or(i.Meta.Path, "<none>"))
	printField("Meta enabled", map[bool]string{true: "1", false: "0"}[i.site.Options.Meta])
	printField("Meta position", i.site.Options.MetaPosition())
	fmt.Println()
	printField("Overlay", i.overlayRoute())
	return nil
}

func runPrintOverlay(c *call) error {
	i, err := c.inspect()
	if err != nil {
		return err
	}
	warnAll(i.Warnings)
	file, choice := i.Adapter.InstructionFile(), "default"
	if file != compose.DefaultInstructions && filepath.Base(i.Instruction) == file {
		choice = "tool-specific"
	}
	printRow(os.Stdout, "# === COMPOSED OVERLAY: "+file+" ===")
	printRow(os.Stdout, "# Persona dir: "+i.Path())
	printRow(os.Stdout, fmt.Sprintf("# Instruction: %s (%s)", cmp.Or(i.Instruction, "<none>"), choice))
	if i.Meta.Path != "" {
		printRow(os.Stdout, fmt.Sprintf("# Meta: %s (position: %s)", i.Meta.Path, i.site.Options.MetaPosition()))
	}
	fmt.Println()
	return printText(harness.Instructions(harness.Brief{Text: i.Meta.Sections(i.Text, i.site.Options.MetaLast), Rules: i.Rules}))
}
