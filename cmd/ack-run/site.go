package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay"
	"ack-run/overlay/compose"
	"ack-run/policy"
)

// site returns the caller's working folder, project and options.
func (c *call) site() (*overlay.Site, error) {
	options, err := overlay.ParseOptions(c.caller.Env)
	if err != nil {
		return nil, err
	}
	site, err := overlay.Locate(c.caller.Env, options)
	if err != nil {
		if dir, deleted := workingFolder(); deleted {
			err = withHint(fmt.Errorf("the current folder, %q, has been deleted or replaced", dir), "cd "+policy.ShellWords(nearestFolder(dir)))
		}
	}
	return site, err
}

// readLine scans the arguments of a launch or of its preview, and lets its flags override the variables.
func (c *call) readLine() (*overlay.Site, launchLine, error) {
	site, err := c.site()
	if err != nil {
		return nil, launchLine{}, err
	}
	// First, as it decides which words are stacks.
	if line, _ := scanLaunch(c.args, func(string) bool { return false }); line.rulesFrom != "" {
		if err := site.TakeRulesFrom(line.rulesFrom); err != nil {
			return nil, line, err
		}
	}
	line, err := scanLaunch(c.args, site.StandsAlone)
	if line.harness == "" && line.afterStack != "" && site.IsHarness(line.afterStack) {
		line.harness, line.args = line.afterStack, line.args[1:]
	}
	if err == nil {
		err = line.override(&site.Options)
	}
	if err != nil {
		return nil, line, c.usageErrorf("%v", err)
	}
	if line.help {
		new(launchLine).define(c.flags)
		return nil, line, c.help()
	}
	for _, paths := range [][]string{line.access.Paths.Allow, line.access.Paths.Read, line.access.Undo.Exempt} {
		for i, typed := range paths {
			paths[i] = pathPattern(typed, site.Dir)
		}
	}
	return site, line, nil
}

// pathPattern turns a flag's path into a pattern. As far as it names files that exist, such as app/[id], it stands for itself.
func pathPattern(typed, dir string) string {
	if filepath.IsAbs(typed) {
		dir = ""
	}
	for end := len(typed); end > 0; end = strings.LastIndexByte(typed[:end], '/') {
		if _, err := os.Lstat(dir + "/" + typed[:end]); err == nil {
			return policy.AnchorName(policy.EscapePath(typed[:end]) + typed[end:])
		}
	}
	return policy.AnchorName(typed)
}

func (l *launchLine) override(options *overlay.Options) error {
	options.Meta = options.Meta && !l.noMeta
	options.MCP = options.MCP && !l.noMCP
	options.Defaults = options.Defaults && !l.noDefaults
	options.Strict = options.Strict || l.strict
	options.ForceSwap = options.ForceSwap || l.forceSwap
	options.Pinning = l.trustHash != ""
	options.MetaFile = cmp.Or(l.metaFile, options.MetaFile)
	if err := options.SetMetaPosition(l.metaPosition); err != nil {
		return fmt.Errorf("--meta-position: %w", err)
	}
	return nil
}

func (l *launchLine) request() overlay.Request {
	return overlay.Request{Args: l.args, Access: l.access, FailOn: l.failOn, ResetCaches: l.resetCaches}
}

// compose finds what the line names, with what its install scripts have made so far.
func (c *call) compose(site *overlay.Site, line launchLine) (*overlay.Composition, error) {
	composition, err := c.composeSources(site, line)
	if err != nil || line.reinstall {
		return composition, err
	}
	return composition, site.LoadInstalled(composition)
}

func (c *call) composeSources(site *overlay.Site, line launchLine) (*overlay.Composition, error) {
	if line.persona != "" {
		composition, err := site.Compose(line.harness, line.persona)
		if _, missing := errors.AsType[*compose.NotFoundError](err); missing && site.IsHarness(line.persona) {
			if _, noStack := site.Library().FindStack(line.harness); noStack == nil { // a stack with the name of a program
				return site.Compose(line.persona, line.harness)
			}
		}
		if missing, ok := errors.AsType[*compose.NotFoundError](err); ok && missing.Name == line.persona {
			err = explainFirstWord(site, line, err)
		}
		return composition, err
	}
	if line.harness == "" {
		return nil, c.usageErrorf("name a harness and a persona, or a stack")
	}
	composition, err := site.Compose("", line.harness)
	if missing, ok := errors.AsType[*compose.NotFoundError](err); ok && missing.Kind == compose.KindStack && missing.Name == line.harness {
		if site.IsHarness(line.harness) {
			hint := fmt.Sprintf("as in: ack-run %s dev; `ack-run --list` shows the personas", line.harness)
			return nil, withStatus(withHint(fmt.Errorf("name a persona after %q", line.harness), hint), statusUsage)
		}
		if isPersona(site, line.harness) {
			return nil, withStatus(withHint(fmt.Errorf("name a harness before the persona %q", line.harness), "as in: ack-run claude "+line.harness), statusUsage)
		}
		return nil, c.usageErrorf("name a persona after %q, which is no command or stack%s", line.harness, nearName(site, line.harness))
	}
	return composition, err
}

// explainFirstWord improves the hint for a missing persona, where the slip is more likely in the word before it.
func explainFirstWord(site *overlay.Site, line launchLine, err error) error {
	if _, missing := exec.LookPath(line.harness); missing == nil || site.IsHarness(line.harness) {
		return err
	}
	if isPersona(site, line.harness) {
		return withHint(err, "the harness comes first: "+policy.ShellWords("ack-run", line.persona, line.harness))
	}
	if near := nearName(site, line.harness); near != "" {
		return withHint(err, fmt.Sprintf("%q is no command or program%s", line.harness, near))
	}
	return err
}

func isPersona(site *overlay.Site, name string) bool {
	return slices.ContainsFunc(site.Library().List(), func(row compose.Listed) bool { return row.Kind == compose.KindPersona && row.Name == name })
}

func nearName(site *overlay.Site, word string) string {
	names := append(commandNames(), "--list")
	for _, row := range site.Library().List() {
		if row.Kind == compose.KindStack {
			names = append(names, row.Name)
		}
	}
	return policy.DidYouMean(word, names)
}

func warnAll(warnings []string) {
	for _, warning := range warnings {
		warn("%s", policy.Printable(warning))
	}
}
