package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/overlay"
	"ack-run/overlay/grants"
	"ack-run/overlay/harness"
	"ack-run/overlay/snap"
	"ack-run/policy"
	"ack-run/supervisor"
	"ack-run/supervisor/service"
)

func runDoctor(c *call) error {
	if _, err := c.parse(0, 0); err != nil {
		return err
	}
	findings, err := supervisor.Probe(c.caller)
	if err != nil {
		return err
	}
	problems := 0
	for _, finding := range slices.Concat(findings, c.checkInstallation(), checkRootPolicy(), c.checkOwnFiles()) {
		mark := "[!!]"
		switch {
		case finding.Err == nil:
			fmt.Println("[ok]", finding.Feature)
			continue
		case finding.Optional:
			mark = "[--]"
		default:
			problems++
		}
		problem := strings.TrimPrefix(finding.Err.Error(), finding.Feature+": ")
		fmt.Printf("%s %s: %s\n     fix: %s\n", mark, finding.Feature, policy.Printable(problem), finding.Fix)
	}
	if problems > 0 {
		return exitWith(statusFailed)
	}
	return nil
}

func (c *call) checkInstallation() []supervisor.Finding {
	_, notOnPath := exec.LookPath("ack-run")
	_, _, noAuthorities := grants.SystemCAs()
	return []supervisor.Finding{
		c.checkEngine(),
		{Feature: "certificate authorities", Err: noAuthorities, Optional: true, Fix: grants.NoSystemCAsFix},
		{Feature: "ack-run on PATH", Err: notOnPath, Optional: true, Fix: "run `sudo make install`, or name the binary by its path"},
		{Feature: "launches without sudo", Err: service.Permitted(), Optional: true,
			Fix: "have root run `systemctl enable --now ack-run.socket` and add you to the group ack-run, then log in again"},
		{Feature: c.describeCaller(), Err: c.lostEnvironment(), Optional: true, Fix: keepEnvironment},
		{Feature: "no old launcher on PATH", Err: c.findOldLauncher(), Optional: true, Fix: "remove it, or put ack-run's folder before it on your PATH"},
		{Feature: "snaps", Err: findStrictSnaps(), Optional: true, Fix: "install those that an agent needs from your distribution, or as classic snaps"},
	}
}

func checkRootPolicy() (findings []supervisor.Finding) {
	const feature, correctIt = "root's policy", "have root correct the files in " + overlay.RootConfig
	doubts, err := overlay.CheckRootPolicy()
	if len(doubts) == 0 {
		return []supervisor.Finding{{Feature: feature, Err: err, Fix: hintOr(err, correctIt)}}
	}
	for _, doubt := range doubts {
		findings = append(findings, supervisor.Finding{Feature: feature, Err: doubt, Fix: hintOr(doubt, correctIt), Optional: true})
	}
	return findings
}

// checkOwnFiles looks at what a launch needs of the caller's.
func (c *call) checkOwnFiles() []supervisor.Finding {
	site, err := c.site()
	if err != nil {
		return []supervisor.Finding{{Feature: "your folder and variables", Err: err, Fix: hintOr(err, "correct that, and run doctor again")}}
	}
	records := nearestFolder(site.Places.State)
	var closed error
	if err := unix.Access(records, unix.W_OK|unix.X_OK); err != nil {
		closed = fmt.Errorf("write to %s: %w", records, err)
	}
	return []supervisor.Finding{
		{Feature: "a folder for records", Err: closed, Fix: "chown it to yourself, or set XDG_STATE_HOME to another folder"},
		{Feature: "swapped files", Err: findOrphans(site), Fix: "run `ack-run recover`"},
	}
}

func hintOr(err error, fix string) string {
	if hinted, ok := errors.AsType[policy.Hinter](err); ok && hinted.Hint() != "" {
		return policy.Printable(hinted.Hint())
	}
	return fix
}

func (c *call) describeCaller() string {
	described := fmt.Sprintf("runs are user %d's", c.caller.UID)
	if c.caller.Through != "" {
		described += ", found through " + string(c.caller.Through)
	}
	if len(c.caller.PAMIgnored) > 0 {
		described += ", with your own values in place of the system's for " + strings.Join(c.caller.PAMIgnored, ", ")
	}
	return policy.Printable(described)
}

// findOldLauncher looks for agent-persona's or harnessed's own program under a name that ack-run has taken over.
func (c *call) findOldLauncher() error {
	names := []string{"agent-persona", "harnessed"}
	for _, name := range harness.Names() {
		names = append(names, name+"-persona")
	}
	for _, name := range names {
		for _, dir := range filepath.SplitList(c.caller.Env["PATH"]) {
			path, err := exec.LookPath(filepath.Join(dir, name))
			if err != nil {
				continue
			}
			if target, _ := filepath.EvalSymlinks(path); filepath.Base(target) != "ack-run" {
				return fmt.Errorf("%s is not ack-run, and starts agents without its sandbox", path)
			}
			break
		}
	}
	return nil
}

func findStrictSnaps() error {
	if root := snap.FindRoot(); root != "" {
		if names := root.StrictCommands(); names != nil {
			return fmt.Errorf("these are strictly confined, and cannot start in a run: %s", strings.Join(names, ", "))
		}
	}
	return nil
}

func findOrphans(site *overlay.Site) error {
	orphans, err := site.SwapStore().Orphans()
	if len(orphans) > 0 {
		return fmt.Errorf("a killed run left %q swapped", orphans)
	} else if count := site.LegacySwaps().Count(); count > 0 {
		return fmt.Errorf("agent-persona left %d swapped, with backups in %s", count, site.LegacySwaps())
	}
	return err
}
