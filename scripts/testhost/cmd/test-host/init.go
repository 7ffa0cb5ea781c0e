package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ack-run/scripts/testhost"
)

// runInit is the host's first process. When it returns, the kernel ends all the others.
func runInit(o options) (int, error) {
	unix.Umask(0o022)
	// A command given by path, such as a test binary, is somewhere that the host cannot see.
	if program := o.command[0]; strings.Contains(program, "/") && unix.Access(program, unix.X_OK) == nil {
		o.programs = append(o.programs, program)
		o.command[0] = "/usr/local/bin/" + filepath.Base(program)
	}
	if err := enterNewRoot(o); err != nil {
		return 0, err
	}
	if err := writeFiles(accountFiles()); err != nil {
		return 0, err
	}
	return runCommand(o)
}

// runInVM uses the system that scripts/test-vm booted as it is, with its own accounts and services.
func runInVM(o options) (int, error) {
	if !testhost.InVM() {
		return 0, errors.New("this is not the virtual machine of scripts/test-vm")
	}
	for _, program := range o.programs {
		if err := install(program, "/"); err != nil {
			return 0, err
		}
	}
	return runCommand(o)
}

func runCommand(o options) (int, error) {
	if err := errors.Join(os.Setenv("PATH", testhost.UserPath), replaceEtc()); err != nil {
		return 0, err
	}
	if err := testhost.StartNetwork(); err != nil {
		return 0, err
	}
	cmd, err := command(o)
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		for received := range resized {
			_ = cmd.Process.Signal(received) // fails only when the command has ended
		}
	}()
	return reapUntil(cmd.Process.Pid)
}

func command(o options) (*exec.Cmd, error) {
	dev, err := testhost.AddUser("dev", 4242)
	if err != nil {
		return nil, err
	}
	project, err := dev.AddProject()
	if err != nil {
		return nil, err
	}
	argv := o.command
	if term.IsTerminal(0) && term.IsTerminal(1) {
		// The host has its own session, so an interactive command needs a terminal of the host's.
		argv = []string{"script", "--quiet", "--return", "--command", testhost.ShellLine(argv...), "/dev/null"}
	}
	cmd := testhost.Root().Command(o.dir, argv...)
	if o.asUser {
		cmd = dev.Command(project, argv...)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

func reapUntil(pid int) (int, error) {
	for {
		var status syscall.WaitStatus
		switch reaped, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case reaped == pid:
			return testhost.ShellStatus(status), nil
		}
	}
}
