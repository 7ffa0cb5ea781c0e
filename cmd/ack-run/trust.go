package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"ack-run/overlay"
	"ack-run/overlay/compose"
	"ack-run/overlay/trust"
)

type trustFlags struct{ yes, show, revoke bool }

func runTrust(c *call) error {
	var flags trustFlags
	c.flags.BoolVarP(&flags.yes, "yes", "y", false, "do not ask on a terminal")
	c.flags.BoolVar(&flags.show, "show", false, "show what is asked for and its hash, and approve nothing")
	c.flags.BoolVar(&flags.revoke, "revoke", false, "withdraw the approval")
	names, err := c.parse(0, anyNumber)
	if err != nil {
		return err
	}
	site, err := c.site()
	if err != nil {
		return err
	}
	site.Options.Pinning = flags.show && len(names) > 0
	entries, err := entriesNamed(site.Library(), names)
	if err != nil {
		return err
	}
	handled := false
	var errs []error
	for _, entry := range entries {
		did, err := flags.apply(site, entry)
		handled, errs = handled || did || err != nil, append(errs, err)
	}
	if !handled && flags.revoke {
		fmt.Println("There is no approval to withdraw.")
	} else if !handled {
		fmt.Println("Nothing here needs an approval.")
	}
	return errors.Join(errs...)
}

// entriesNamed returns the personas and stacks that go by the names, or all when there is no name.
func entriesNamed(library *compose.Library, names []string) ([]compose.Entry, error) {
	for _, name := range names {
		if _, err := library.Find(name); err != nil {
			return nil, err
		}
	}
	var entries []compose.Entry
	for _, row := range library.List() {
		if row.Err == nil && !row.Shadowed && (len(names) == 0 || slices.Contains(names, row.Name)) {
			entries = append(entries, row.Entry)
		}
	}
	return entries, nil
}

func (f trustFlags) apply(site *overlay.Site, entry compose.Entry) (handled bool, err error) {
	if f.revoke {
		if handled, err = site.Trust().Revoke(site.Subject(entry)); handled {
			printRow(os.Stdout, fmt.Sprintf("%s is no longer trusted.", entry))
		}
		return handled, err
	}
	review, err := site.Review(entry)
	if err != nil || review == nil {
		return false, err
	}
	printReview(os.Stdout, review)
	switch {
	case len(review.Asks) == 0:
		fmt.Println("It needs no approval.")
	case site.Trust().Check(review) == nil:
		fmt.Println("It is trusted already.")
	case f.show:
		fmt.Println("It is not trusted.")
	case !f.yes && canAsk() && !confirm("Trust it?"):
		return true, fmt.Errorf("%s stays untrusted", entry)
	default:
		if err = site.Trust().Pin(review); err == nil {
			fmt.Println("It is now trusted, until one of these files changes.")
		}
	}
	return true, err
}

func printReview(out io.Writer, review *trust.Review) {
	printRow(out, fmt.Sprintf("In %s, %s %s asks for:", review.Workspace, review.Kind, review.Name))
	if len(review.Asks) == 0 {
		fmt.Fprintln(out, "  nothing beyond the defaults")
	}
	for _, ask := range review.Asks {
		printRow(out, "  - "+ask)
	}
	fmt.Fprintln(out, "Files:")
	for _, file := range review.Files {
		printRow(out, "  "+file)
	}
	fmt.Fprintln(out, "Hash:", review.Hash)
}

// ensureTrust stops a launch that needs an approval, unless the person gives it on the terminal.
func ensureTrust(site *overlay.Site, composition *overlay.Composition, hash string) error {
	err := site.CheckTrust(composition, hash)
	untrusted, ok := errors.AsType[*trust.UntrustedError](err)
	if !ok {
		return err
	}
	printReview(os.Stderr, untrusted.Review)
	// The record would also cover what the options leave out, which the person has not seen.
	whole := site.Options.MCP && site.Options.Defaults
	if whole && composition.Name != "ci" && canAsk() && confirm("Trust it and start?") {
		return site.Trust().Pin(untrusted.Review)
	}
	return err
}

func canAsk() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

func confirm(question string) bool {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
