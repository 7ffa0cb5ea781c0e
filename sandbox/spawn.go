package sandbox

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/wire"
)

// Process is a command that Spawn has started.
type Process struct{ reports wire.Channel }

// Spawn starts a command in the live run, confined as the harness is and with none of its rights. The command has
// the harness's variables and then its own. It leads a session, whose controlling terminal is the first pty in
// stdio. The descriptors stay the caller's. Call it only after Launch.
func (s *Sandbox) Spawn(command policy.Command, stdio [3]int) (*Process, error) {
	return s.spawnLike(s.template, command, stdio)
}

func (s *Sandbox) spawnLike(asked monitor.Command, command policy.Command, stdio [3]int) (*Process, error) {
	env := policy.ParseEnv(s.template.Env)
	maps.Copy(env, command.Env)
	asked.Path, asked.Dir, asked.Args, asked.Env = command.Path, command.Dir, command.Args, env.List()
	asked.Terminal = slices.IndexFunc(stdio[:], term.IsTerminal) // or monitor.NoTerminal
	reports, err := s.spawn(asked, stdio)
	if errors.Is(err, monitor.ErrOver) || errors.Is(err, monitor.ErrGone) {
		return nil, ErrRunEnded
	} else if err != nil {
		return nil, err
	}
	return &Process{reports}, nil
}

// Wait returns the exit status, or ErrRunEnded. What is left of the process's group is killed when it ends.
func (p *Process) Wait() (int, error) {
	var exit monitor.Report
	if _, err := monitor.Await(p.reports, &exit); err != nil {
		return 0, ErrRunEnded
	}
	return exit.Value, nil
}

// Kill kills the process's group, and ends a Wait.
func (p *Process) Kill() { p.reports.Shutdown() }

// Close kills the process's group if it still lives. No other method may be in use.
func (p *Process) Close() { p.reports.Close() }

// LookPath returns the first of the programs that the run has, each found as a shell in dir would find it.
// The error is a *StartError.
func (s *Sandbox) LookPath(dir string, names ...string) (string, error) {
	for _, name := range names {
		folders := filepath.SplitList(policy.ParseEnv(s.template.Env)["PATH"])
		if strings.Contains(name, "/") {
			folders = []string{""}
		}
		for _, folder := range folders {
			path := filepath.Join(folder, name)
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			if s.isProgram(path) {
				return path, nil
			}
		}
	}
	return "", &StartError{StatusNotFound, "the run sees no program called " + policy.ShellWords(names[0])}
}

func (s *Sandbox) isProgram(path string) bool {
	fd, err := linux.OpenInFollowing(s.Twin(), path, unix.O_PATH)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	return unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG && info.Mode&0o111 != 0
}
