package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"ack-run/policy"
)

// printRow prints cells that may hold untrusted text, with tabs between them.
func printRow(out io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = policy.Printable(cell)
	}
	fmt.Fprintln(out, strings.Join(cells, "\t"))
}

// printText prints a file's text: unchanged into a pipe, and with control characters escaped on a terminal.
func printText(text string) error {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		_, err := fmt.Print(text)
		return err
	}
	for line := range strings.Lines(text) {
		printRow(os.Stdout, strings.Split(strings.TrimSuffix(line, "\n"), "\t")...)
	}
	return nil
}
