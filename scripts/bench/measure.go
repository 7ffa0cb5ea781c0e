package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/scripts/testhost"
)

// bench is one row's own user and project.
type bench struct {
	user    testhost.User
	project string
	rounds  int
}

func newBench(serial, rounds int) (*bench, error) {
	user, err := testhost.AddUser("bench"+strconv.Itoa(serial), 5000+serial)
	if err != nil {
		return nil, err
	}
	project, err := user.AddProject()
	return &bench{user, project, rounds}, err
}

// clear gives the next row the disk's room, and leaves it no writes to wait for.
func (b *bench) clear() error {
	defer unix.Sync()
	return os.RemoveAll(b.user.Home)
}

func (b *bench) asUser(argv ...string) *exec.Cmd { return b.user.Command(b.project, argv...) }

// ackRun starts ack-run as sudo would have, which leaves sudo's own time out.
func (b *bench) ackRun(program, persona string, args ...string) *exec.Cmd {
	cmd := testhost.Root().Command(b.project, slices.Concat([]string{"ack-run", program, persona, "--"}, args)...)
	cmd.Env = append(b.user.Environ(),
		"SUDO_USER="+b.user.Name, "SUDO_UID="+strconv.Itoa(b.user.UID), "SUDO_GID="+strconv.Itoa(b.user.UID))
	return cmd
}

// output runs cmd and returns its stdout. It collects both streams in files, so that
// the time is the command's, and not also that of goroutines draining pipes.
func output(cmd *exec.Cmd) (stdout []byte, elapsed time.Duration, err error) {
	var streams [2]*os.File
	for i := range streams {
		if streams[i], err = os.CreateTemp("/dev/shm", "bench"); err != nil {
			return nil, 0, err
		}
		defer os.Remove(streams[i].Name()) //nolint:errcheck // the host is thrown away
		defer streams[i].Close()
	}
	cmd.Stdout, cmd.Stderr = streams[0], streams[1]
	start := time.Now()
	err = cmd.Run()
	elapsed = time.Since(start)
	if err != nil {
		stderr, _ := os.ReadFile(streams[1].Name())
		return nil, 0, fmt.Errorf("%q: %w: %s", cmd.Args, err, bytes.TrimSpace(stderr))
	}
	stdout, err = os.ReadFile(streams[0].Name())
	return stdout, elapsed, err
}

// trial does one round of a contender's work, and returns the time of each of its parts.
type trial func() ([]time.Duration, error)

// whole times a command from launch to exit.
func whole(command func() *exec.Cmd) trial {
	return func() ([]time.Duration, error) {
		_, elapsed, err := output(command())
		return []time.Duration{elapsed}, err
	}
}

// reported takes the times that a command prints, which ends in this program's work function.
func reported(command func() *exec.Cmd) trial {
	return func() ([]time.Duration, error) {
		stdout, _, err := output(command())
		if err != nil {
			return nil, err
		}
		var times []time.Duration
		err = json.Unmarshal(stdout, &times)
		return times, err
	}
}

// inside times work where it runs: natively, or in the sandbox under a persona.
func (b *bench) inside(persona string, work ...string) trial {
	return reported(func() *exec.Cmd {
		switch persona {
		case native:
			return b.asUser(append([]string{"bench"}, work...)...)
		case minimal, empty:
			return b.asUser(append([]string{"bench", persona}, work[1:]...)...)
		case codex:
			return b.codexSandbox(append([]string{"bench"}, work...)...)
		}
		return b.ackRun("bench", persona, work...)
	})
}

// These stand in for a persona where there is no sandbox, Codex's, or for the work "shell" a prototype of the gate.
const (
	native  = "native"
	codex   = "codex"
	minimal = "minimal gate"
	empty   = "empty gate"
)

func (b *bench) codexSandbox(argv ...string) *exec.Cmd {
	return b.asUser(append([]string{"codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--"}, argv...)...)
}

// interleave returns the median time of each part of each trial. The first round only
// warms up. Each round is shuffled, so that no trial always pays for the same one's aftermath.
func (b *bench) interleave(trials ...trial) ([][]time.Duration, error) {
	samples := make([][][]time.Duration, len(trials)) // by trial, then round, then part
	for round := range b.rounds + 1 {
		for _, index := range rand.Perm(len(trials)) {
			times, err := trials[index]()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				samples[index] = append(samples[index], times)
			}
		}
	}
	medians := make([][]time.Duration, len(trials))
	for index, rounds := range samples {
		for part := range rounds[0] {
			slices.SortFunc(rounds, func(a, b []time.Duration) int { return cmp.Compare(a[part], b[part]) })
			medians[index] = append(medians[index], rounds[len(rounds)/2][part])
		}
	}
	return medians, nil
}

// againstNative compares one piece of work under the persona dev with the same work outside.
func (b *bench) againstNative(label string, target float64, work ...string) ([]line, error) {
	times, err := b.interleave(b.inside("dev", work...), b.inside(native, work...))
	if err != nil {
		return nil, err
	}
	return []line{ratio(label, times[0][0], native, times[1][0], target)}, nil
}
