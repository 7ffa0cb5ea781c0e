package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/mod/semver"

	"ack-run/overlay"
	"ack-run/overlay/view"
	"ack-run/policy"
)

// releaseURL answers with the latest version, as one line of text. Only a build can set it, with
// -ldflags "-X main.releaseURL=...". Without it, ack-run never asks.
var releaseURL string

const (
	updateCommand = "check-update"
	updateTimeout = 3 * time.Second
)

func latestVersionFile(env policy.Env) string {
	return filepath.Join(view.BaseDir(env, "XDG_CACHE_HOME", ".cache"), "ack-run", "latest-version")
}

// mentionUpdate tells of what an earlier check found, and starts the next one when it is due.
// Nothing waits for that, and nothing is said if it fails.
func mentionUpdate(site *overlay.Site) {
	if releaseURL == "" || !site.Options.UpdateCheck {
		return
	}
	path := latestVersionFile(site.Env)
	if latest, err := os.ReadFile(path); err == nil && isNewer(string(latest), version) {
		say("version %s is out; this is %s", latest, version)
	}
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()).Abs() < site.Options.UpdateInterval {
		return
	}
	check := exec.Command("/proc/self/exe", updateCommand)
	check.Env, check.Dir, check.SysProcAttr = site.Env.List(), "/", &syscall.SysProcAttr{Setsid: true}
	go func() { _ = check.Run() }()
}

func isNewer(latest, current string) bool {
	latest, current = "v"+strings.TrimPrefix(latest, "v"), "v"+strings.TrimPrefix(current, "v")
	return semver.IsValid(current) && semver.Compare(latest, current) > 0
}

func runCheckUpdate(c *call) error {
	path := latestVersionFile(c.caller.Env)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	latest, err := fetchVersion(releaseURL)
	if err != nil { // the file's time still moves, so that a machine with no network asks once an interval
		known, _ := os.ReadFile(path)
		latest = string(known)
	}
	return errors.Join(err, os.WriteFile(path, []byte(latest), 0o600))
}

func fetchVersion(url string) (string, error) {
	response, err := (&http.Client{Timeout: updateTimeout}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	const longestVersion = 64
	body, err := io.ReadAll(io.LimitReader(response.Body, longestVersion))
	latest := strings.TrimSpace(string(body))
	if err == nil && (response.StatusCode != http.StatusOK || !isNewer(latest, "0.0.0")) {
		err = fmt.Errorf("%s answers with no version", url)
	}
	return latest, err
}
