package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// growth is how many times larger a command's second input is. Its time may grow as much, and no more.
const growth = 10

// commands times the commands that need no root, each on an ordinary input and on a larger one.
func commands(b *bench) ([]line, error) {
	const parts, files = 20, 2000
	cases := []struct{ args, unit string }{
		{"--list", "personas"}, {"build all", "recipes"},
		{"log", "files"}, {"log --verify", "files"}, {"report", "files"}, {"report --html ../report.html", "files"},
		{"learn", "files"}, {"undo --list", "files"}, {"undo --all --yes", "files"},
	}
	var times [2][]time.Duration
	for i, scale := range []int{1, growth} {
		if err := b.prepare("shell", "rm -rf tree .personas; "+writeParts(parts*scale)); err != nil {
			return nil, err
		}
		if err := b.prepare("source-tree", strconv.Itoa(files*scale)); err != nil {
			return nil, err
		}
		medians, err := b.interleave(func() (round []time.Duration, err error) {
			_, _, err = output(b.ackRun("sh", "blank", "-c", editThenDelete))
			for _, c := range cases {
				if err == nil {
					var one []time.Duration
					one, err = whole(func() *exec.Cmd { return b.asUser(strings.Fields("ack-run " + c.args)...) })()
					round = append(round, one...)
				}
			}
			return round, err
		})
		if err != nil {
			return nil, err
		}
		times[i] = medians[0]
	}
	var lines []line
	for i, c := range cases {
		size := files
		if c.unit != "files" {
			size = parts
		}
		label := fmt.Sprintf("%s, %d %s", strings.TrimSuffix(c.args, " ../report.html"), size*growth, c.unit)
		lines = append(lines, ratio(label, times[1][i], strconv.Itoa(size)+":", times[0][i], growth))
	}
	return lines, nil
}

// editThenDelete is the run that the commands look at. It edits one file in ten, and deletes them all.
const editThenDelete = `find tree -name '*0.go' -exec sh -c 'echo >>$0' {} \; ; rm -r tree`

// writeParts makes that many personas, and the stack "all" of as many recipes.
func writeParts(count int) string {
	return fmt.Sprintf(`catalog=~/.config/ack-run/catalog; mkdir -p $catalog/stacks/all
		echo "{name: all, recipes: [$(seq -s, -f 'r%%g' %[1]d)]}" >$catalog/stacks/all/stack.yaml
		for i in $(seq %[1]d); do
			mkdir -p .personas/p$i $catalog/recipes/r$i
			echo "Persona $i." >.personas/p$i/AGENTS.md
			echo "Rule $i." >$catalog/recipes/r$i/rule$i.md
			echo "{name: r$i, rules: [{path: rule$i.md}]}" >$catalog/recipes/r$i/recipe.yaml
		done`, count)
}
