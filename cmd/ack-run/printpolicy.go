package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"ack-run/overlay"
	"ack-run/overlay/view"
	"ack-run/policy"
)

func printHeading(title string) { fmt.Printf("\n=== %s ===\n", title) }

func runPrintPolicy(c *call) error {
	i, err := c.inspect()
	if err != nil {
		return err
	}
	request := i.line.request()
	launch, err := i.site.WithSaved(i.site.Preview, i.Composition, &request)
	if _, absent := errors.AsType[*view.StartError](err); err != nil && !absent {
		return err
	} else if absent {
		launch.Mounts = nil // the view is not whole
		warn("%v", err)
	}
	translation, err := i.site.Translate(i.Composition, request)
	if err != nil {
		return err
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
	printSaved(launch.Plan)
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
	if err != nil {
		return err
	}
	return printText(string(content) + "\n")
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
	if err := table.Flush(); err != nil {
		return err
	}
	printHeading("Files")
	for _, file := range plan.Files {
		if file.Link != "" {
			file.Path += " -> " + file.Link
		}
		printRow(os.Stdout, "  "+file.Path)
	}
	for _, file := range plan.Settings {
		printRow(os.Stdout, "  "+file.Path+" (a copy without logins)")
	}
	return printGranted(plan.Granted)
}

func printGranted(granted policy.Granted) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if len(granted.Credentials) > 0 {
		printHeading("Credentials")
		printRow(table, "  NAME", "USED BY", "SENT TO")
	}
	for _, credential := range granted.Credentials {
		printRow(table, "  "+credential.Name, credential.Holder.String(), strings.Join(credential.Hosts, " "))
	}
	if err := table.Flush(); err != nil || len(granted.Brokers) == 0 {
		return err
	}
	printHeading("Sockets")
	for _, broker := range granted.Brokers {
		printRow(table, "  "+string(broker.Kind), broker.Path(), broker.Target)
	}
	return table.Flush()
}
