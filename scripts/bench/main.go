// Command bench measures ack-run against native runs and peers, side by side on the
// disposable host, and prints each ratio beside its target. Run it with `make bench`.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"ack-run/scripts/testhost"
)

// row is one kind of work. It makes its own files, and returns the lines to print.
type row struct {
	name    string
	rounds  int
	measure func(b *bench) ([]line, error)
}

func allRows() []row {
	return []row{
		{"launch", 200, launchIn(10)},
		{"launch-large", 200, launchIn(300_000)},
		{"launch-caches", 200, launchIn(10, strings.Fields(usualCaches)...)},
		{"exec", 9, execs},
		{"build", 3, goBuild},
		{"npm", 5, npmInstall},
		{"clone", 9, gitClone},
		{"tar", 9, untar},
		{"copy", 9, copyThenDelete},
		{"parallel", 5, parallelMake},
		{"grep", 9, grep},
		{"git", 9, gitReads},
		{"download", 9, download},
		{"connect", 9, connections},
		{"hook", 9, hookCalls},
		{"agent", 5, agentSteps},
		{"empty-hooks", 5, emptyHooks},
		{"memory", 1, memory},
		{"commands", 3, commands},
		{"steps", 9, longRun},
		{"restore", 1, restoreMany},
	}
}

func main() {
	names := flag.String("rows", "", "the rows to measure, with commas between; all if empty")
	rounds := flag.Int("rounds", 0, "rounds of each row, in place of its usual number")
	flag.Parse()
	var err error
	if flag.NArg() > 0 {
		err = work(flag.Arg(0), flag.Args()[1:])
	} else {
		err = measureRows(*names, *rounds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func measureRows(names string, rounds int) error {
	if err := testhost.Require(); err != nil {
		return err
	}
	rows, err := chooseRows(names)
	if err != nil {
		return err
	}
	printHeading()
	for index, row := range rows {
		if rounds > 0 {
			row.rounds = rounds
		}
		b, err := newBench(index, row.rounds)
		if err != nil {
			return err
		}
		lines, err := row.measure(b)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		for _, line := range lines {
			line.print()
		}
		if err := b.clear(); err != nil {
			return err
		}
	}
	return nil
}

func chooseRows(names string) ([]row, error) {
	all := allRows()
	if names == "" {
		return all, nil
	}
	var known []string
	for _, row := range all {
		known = append(known, row.name)
	}
	var chosen []row
	for name := range strings.SplitSeq(names, ",") {
		index := slices.Index(known, name)
		if index < 0 {
			return nil, fmt.Errorf("no row is named %q; choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[index])
	}
	return chosen, nil
}
