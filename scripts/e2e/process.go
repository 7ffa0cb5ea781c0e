//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ack-run/scripts/testhost"
)

// Command is a program to run. Only Argv is required.
type Command struct {
	Argv  []string
	Stdin string
	Root  bool // run as plain root, with no sudo caller
}

// Process is a running command.
type Process struct {
	f              *Fixture
	cmd            *exec.Cmd
	argv           []string
	stdout, stderr lockedBuffer
}

// Result is a finished command. Its checks fail the test at once, and can be chained.
type Result struct {
	Stdout, Stderr string
	Status         int // 128 plus the signal, if one ended it
	argv           []string
	t              *testing.T
}

// Run runs a program as the user, and returns whatever its status.
func (f *Fixture) Run(argv ...string) Result {
	f.T.Helper()
	return f.Start(argv...).Wait()
}

// Root runs a program as plain root.
func (f *Fixture) Root(argv ...string) Result {
	f.T.Helper()
	return f.StartCommand(Command{Argv: argv, Root: true}).Wait()
}

// Shell runs a shell script as the user, outside the sandbox.
func (f *Fixture) Shell(script string) Result {
	f.T.Helper()
	return f.Run("sh", "-c", script)
}

// Sandboxed runs `sudo ack-run FLAGS sh PERSONA -- -c SCRIPT`.
func (f *Fixture) Sandboxed(persona, script string, flags ...string) Result {
	f.T.Helper()
	return f.Run(Launch(persona, script, flags...)...)
}

// Launch is the command line that Sandboxed runs.
func Launch(persona, script string, flags ...string) []string {
	return slices.Concat([]string{"sudo", "ack-run"}, flags, []string{"sh", persona, "--", "-c", script})
}

// Start starts a program as the user.
func (f *Fixture) Start(argv ...string) *Process {
	f.T.Helper()
	return f.StartCommand(Command{Argv: argv})
}

// StartCommand starts a command in a session of its own.
func (f *Fixture) StartCommand(c Command) *Process {
	f.T.Helper()
	// env finds the program on the fixture's PATH, and then is replaced by it.
	p := &Process{f: f, argv: c.Argv, cmd: exec.Command("env", c.Argv...)}
	p.cmd.Dir, p.cmd.Env = f.Dir, f.Env
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.cmd.WaitDelay = *patience
	if c.Stdin != "" {
		p.cmd.Stdin = strings.NewReader(c.Stdin)
	}
	user := f.User
	if c.Root {
		user = testhost.Root()
		p.cmd.Env = slices.Concat(f.Env, []string{"HOME=/root", "USER=root", "LOGNAME=root"})
	}
	f.Check(as(user, p.cmd.Start))
	return p
}

// Pid is the id of the program that was started, which is often sudo.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal to the program that was started.
func (p *Process) Signal(signal syscall.Signal) {
	p.f.T.Helper()
	p.f.Check(p.cmd.Process.Signal(signal))
}

// AwaitOutput waits until stdout or stderr matches pattern.
func (p *Process) AwaitOutput(pattern string) {
	p.f.T.Helper()
	p.f.Await(func() error { return match("the output", p.stdout.String()+p.stderr.String(), pattern) })
}

// Wait waits for the command to end.
func (p *Process) Wait() Result {
	p.f.T.Helper()
	if err := p.cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		p.f.T.Fatalf("%q: %v", p.argv, err)
	}
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus) // always, on Linux
	return Result{p.stdout.String(), p.stderr.String(), testhost.ShellStatus(status), p.argv, p.f.T}
}

func (r Result) String() string {
	return fmt.Sprintf("%s\n[status] %d\n[stdout]\n%s[stderr]\n%s", testhost.ShellLine(r.argv...), r.Status, r.Stdout, r.Stderr)
}

func (r Result) require(holds bool, format string, args ...any) Result {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("%s, from %s", fmt.Sprintf(format, args...), r)
	}
	return r
}

// OK requires status 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits requires exactly this status.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	return r.require(r.Status == status, "want status %d", status)
}

// Fails requires any status but 0.
func (r Result) Fails() Result {
	r.t.Helper()
	return r.require(r.Status != 0, "want a failure")
}

// Prints requires stdout to match pattern, in which ^ and $ match at each line.
func (r Result) Prints(pattern string) Result {
	r.t.Helper()
	return r.require(matches(r.Stdout, pattern), "want stdout to match %#q", pattern)
}

// Warns requires stderr to match pattern.
func (r Result) Warns(pattern string) Result {
	r.t.Helper()
	return r.require(matches(r.Stderr, pattern), "want stderr to match %#q", pattern)
}

// Omits requires that neither stdout nor stderr matches pattern.
func (r Result) Omits(pattern string) Result {
	r.t.Helper()
	return r.require(!matches(r.Stdout, pattern) && !matches(r.Stderr, pattern), "want nothing to match %#q", pattern)
}

func matches(text, pattern string) bool {
	return regexp.MustCompile("(?m)" + pattern).MatchString(text)
}

func match(what, text, pattern string) error {
	if !matches(text, pattern) {
		return fmt.Errorf("%s does not match %#q:\n%s", what, pattern, text)
	}
	return nil
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
