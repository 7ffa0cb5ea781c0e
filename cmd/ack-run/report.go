package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ack-run/supervisor/record"
	"ack-run/supervisor/record/show"
)

func runReport(c *call) error {
	page := c.flags.String("html", "", "write a review page with diffs and a timeline to `FILE`")
	github := c.flags.Bool("github", false, "print annotations for GitHub Actions, and add to the step's summary")
	all := c.flags.BoolP("all", "a", false, allUsage)
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	if *page == "" && c.flags.Changed("html") {
		return c.usageErrorf("--html needs a file's name")
	}
	if *github && (*page != "" || *all || c.caller.Env["GITHUB_STEP_SUMMARY"] == "") {
		return c.usageErrorf("--github takes no other flag, and needs the runner's GITHUB_STEP_SUMMARY")
	}
	run, err := c.findRun(words)
	if err != nil {
		return err
	}
	log, err := run.Open()
	if err != nil {
		return err
	}
	defer log.Close()
	story, err := c.openStory(run, log.Header, *all)
	if err != nil {
		return err
	}
	defer story.close()
	story.learnSecrets()
	if *page != "" {
		if err := writePage(*page, func(out io.Writer) error { return show.Page(out, story.Source, log, run.Live()) }); err != nil {
			return withHint(fmt.Errorf("write the page to %q: %w", *page, err), "name a file in a folder that you can write to, or - for standard output")
		}
		return nil
	}
	if *github {
		return c.reportToGitHub(story.Source, log, run.Live())
	}
	summary := show.NewReport(story.Source)
	if err := log.Each(summary.Add); err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	summary.Write(out, c.style(), run.Live())
	return out.Flush()
}

func (c *call) reportToGitHub(source show.Source, log *record.Reader, live bool) error {
	job := show.NewJob(source)
	if err := log.Each(job.Add); err != nil {
		return err
	}
	c.logFilter.Stop() // the annotations are commands for the runner
	job.Annotate(os.Stdout)
	file, err := os.OpenFile(c.caller.Env["GITHUB_STEP_SUMMARY"], os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	job.Summarise(out, live)
	return errors.Join(out.Flush(), file.Close())
}

// writePage replaces the file and does not write through it, since a run may have left a symlink under that name.
// Like the log, the page is readable only by the caller.
func writePage(path string, page func(io.Writer) error) error {
	write := func(file *os.File) error {
		out := bufio.NewWriter(file)
		return cmp.Or(page(out), out.Flush())
	}
	if path == "-" || path == "/dev/stdout" {
		return write(os.Stdout)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".ack-run-report-")
	if err != nil {
		return err
	}
	if err = errors.Join(write(draft), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	say("wrote %s", path)
	return nil
}
