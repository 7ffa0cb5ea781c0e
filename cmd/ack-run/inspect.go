package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"ack-run/overlay"
	"ack-run/overlay/compose"
	"ack-run/overlay/harness"
	"ack-run/overlay/trust"
	"ack-run/overlay/view"
	"ack-run/policy"
)

// printRow prints cells that may hold untrusted text, with tabs between them.
func printRow(out io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = policy.Printable(cell)
	}
	fmt.Fprintln(out, strings.Join(cells, "\t"))
}

// printText prints a file's text: exactly into a pipe, and defused onto a terminal.
func printText(text string) {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Print(text)
		return
	}
	for line := range strings.Lines(text) {
		printRow(os.Stdout, strings.Split(strings.TrimSuffix(line, "\n"), "\t")...)
	}
}

func runList(c *call) error {
	site, err := c.site()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	out := io.Writer(os.Stdout)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		out = table
	}
	printRow(out, "PERSONA", "SOURCE", "PATH")
	for _, row := range site.Library().List() {
		if row.Err != nil {
			warn("%v", row.Err)
			continue
		}
		cells := []string{row.Name, string(row.Root.Origin), row.Path()}
		if row.Kind == compose.KindStack {
			cells[1] += "-stack"
		}
		if row.Shadowed {
			cells = append(cells, "(shadowed)")
		}
		printRow(out, cells...)
	}
	return table.Flush()
}

// inspected is what a command that previews a launch works on.
type inspected struct {
	site *overlay.Site
	line launchLine
	*overlay.Composition
}

// inspect reads a launch's command line. A persona alone stands for one under a program with no adapter.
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
	printText(harness.Instructions(harness.Brief{Text: i.Meta.Sections(i.Text, i.site.Options.MetaLast), Rules: i.Rules}))
	return nil
}

func printHeading(title string) { fmt.Printf("\n=== %s ===\n", title) }

func runPrintPolicy(c *call) error {
	i, err := c.inspect()
	if err != nil {
		return err
	}
	translation, err := i.site.Translate(i.Composition, i.line.request())
	if err != nil {
		return err
	}
	launch, err := i.site.Prepare(i.Composition, i.line.request())
	if _, absent := errors.AsType[*view.StartError](err); err != nil && !absent {
		return err
	} else if absent {
		launch.Mounts = nil // the view is not whole
		warn("%v", err)
	}
	warnAll(launch.Warnings)
	fmt.Println("=== Policy Summary ===")
	printField("Harness", i.Adapter.Name())
	printField("Persona", i.Name)
	printField("Strict", strconv.FormatBool(launch.Strict))
	printField("Trust", i.trustState())
	printHeading("Exported Variables")
	for _, entry := range i.site.Exported(i.Composition).List() {
		printRow(os.Stdout, "  "+entry)
	}
	if err := i.printPolicy(launch.Layers); err != nil {
		return err
	}
	printTranslation(translation)
	return printEnforcement(launch.Plan)
}

func (i inspected) printPolicy(layers policy.Layers) error {
	printHeading("Policy Source")
	_, rootFiles, err := overlay.ReadRootPolicy(overlay.RootConfig)
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(rootFiles, i.PolicyFrom) {
		printRow(os.Stdout, "  "+file)
	}
	if len(i.PolicyFrom) == 0 {
		fmt.Println("  The persona has no policy, so the defaults and the floor apply.")
	}
	printHeading("Policy Content")
	content, err := json.MarshalIndent(layers.Persona, "", "  ")
	printText(string(content) + "\n")
	return err
}

func printTranslation(translation overlay.Translation) {
	printHeading("Translation")
	var line []string
	for _, arg := range translation.Args {
		if isFlag(arg) && len(line) > 0 {
			printRow(os.Stdout, "  "+policy.ShellWords(line...))
			line = nil
		}
		line = append(line, arg)
	}
	printRow(os.Stdout, "  "+policy.ShellWords(line...))
	for _, setting := range translation.Settings {
		printRow(os.Stdout, "  In "+setting.Where+":")
		for _, line := range setting.Lines {
			printRow(os.Stdout, "    "+line)
		}
	}
}

func printEnforcement(plan policy.Plan) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	printHeading("Enforcement")
	printRow(table, "  LAYER", "RULE", "ENFORCED BY")
	printRow(table, "  floor", "always", "namespaces, Landlock, seccomp, the undo journal")
	for _, rule := range overlay.Enforcement(plan.Layers) {
		printRow(table, "  "+rule.Layer, rule.Key+" "+rule.Value, rule.By)
	}
	if err := table.Flush(); err != nil || len(plan.Mounts) == 0 {
		return err
	}
	printHeading("Mounts")
	for _, mount := range plan.Mounts {
		printRow(table, "  "+string(mount.Kind), mount.Path)
	}
	return table.Flush()
}
