package main

import (
	"io"
	"os"
	"text/tabwriter"

	"golang.org/x/term"

	"ack-run/overlay/compose"
)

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
