package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const memoryTarget = 25 // MB

// memory weighs ack-run's processes at pauses in one run.
func memory(b *bench) ([]line, error) {
	const pause = "echo; read -r _; "
	cmd := b.ackRun("sh", "dev", "-c",
		pause+"sleep 1; "+pause+"bench churn 100000 >/dev/null || exit; "+pause+"bench churn 900000 >/dev/null || exit; "+pause)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	resume, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	var lines []line
	paused := bufio.NewScanner(stdout)
	for _, moment := range []string{"at launch", "a second after launch", "after 100,000 file changes", "after 1,000,000 file changes"} {
		if !paused.Scan() {
			break
		}
		megabytes, processes, err := summedPSS()
		if err != nil {
			return nil, err
		}
		lines = append(lines, line{
			work: "summed PSS " + moment, ours: fmt.Sprint(processes, " procs"), value: megabytes, target: memoryTarget, unit: " MB",
		})
		fmt.Fprintln(resume)
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}
	idle, err := b.idlePSS()
	return append(lines, line{work: "  two idle starts of the binary", value: idle, unit: " MB"}), err
}

// idlePSS weighs two processes of the binary that only wait for their input.
func (b *bench) idlePSS() (megabytes float64, err error) {
	for range 2 {
		cmd := b.asUser("ack-run", "hook", "PreToolUse")
		input, err := cmd.StdinPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			return 0, err
		}
		defer cmd.Wait() //nolint:errcheck // only its memory matters
		defer input.Close()
	}
	time.Sleep(time.Second)
	megabytes, _, err = summedPSS()
	return megabytes, err
}

// summedPSS adds up the processes that run ack-run's binary. A page that they share counts once in all.
func summedPSS() (megabytes float64, processes int, err error) {
	binary, err := os.Stat("/usr/local/bin/ack-run")
	if err != nil {
		return 0, 0, err
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, dir := range dirs {
		if program, err := os.Stat(dir + "/exe"); err != nil || !os.SameFile(program, binary) {
			continue
		}
		rollup, err := os.ReadFile(dir + "/smaps_rollup")
		if err != nil {
			return 0, 0, err
		}
		var kibibytes float64
		_, pss, _ := strings.Cut(string(rollup), "\nPss:")
		if _, err := fmt.Sscan(pss, &kibibytes); err != nil {
			return 0, 0, fmt.Errorf("read %s/smaps_rollup: %w", dir, err)
		}
		megabytes, processes = megabytes+kibibytes*1024/1e6, processes+1
	}
	if processes == 0 {
		return 0, 0, errors.New("found no process of ack-run")
	}
	return megabytes, processes, nil
}
