//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"ack-run/scripts/testhost"
)

// tui behaves as a harness's interface does: it takes raw keys, and on Ctrl-Z stops only itself.
const tui = `#!/usr/bin/python3
import os, signal, termios, tty
cooked = termios.tcgetattr(0)
def show(text): os.write(1, text.encode() + b"\r\n")
def size(*_): show("size %dx%d" % tuple(os.get_terminal_size(0)))
signal.signal(signal.SIGWINCH, size)
tty.setraw(0)
size()
while (key := os.read(0, 1)) != b"q":
    show("key " + key.hex())
    if key in b"\x1as":
        termios.tcsetattr(0, termios.TCSANOW, cooked)
        os.kill(os.getpid(), signal.SIGTSTP if key == b"\x1a" else signal.SIGSTOP)
        tty.setraw(0)
        show("back after " + key.hex())
raise SystemExit(3) # and leaves the terminal raw
`

// inTerminal runs a test for each way to launch: sudo may or may not put a pty of its own in between,
// and the service's supervisor is in another session.
func inTerminal(t *testing.T, test func(*Fixture, Terminal)) {
	t.Helper()
	t.Parallel()
	for name, option := range map[string]string{"sudo-pty": "use_pty", "no-sudo-pty": "!use_pty"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Check(f.SetSudoers(fmt.Sprintf("Defaults:%s %s\n%[1]s ALL=(ALL) NOPASSWD: ALL", f.Name, option)))
			f.Write("tui", tui)
			test(f, f.Terminal())
		})
	}
	t.Run("service", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		f.UseServiceForSudo()
		f.Write("tui", tui)
		test(f, f.Terminal())
	})
}

func typeLaunch(terminal Terminal, script string) {
	terminal.f.T.Helper()
	terminal.Type(testhost.ShellLine(Launch("dev", script)...))
}

func awaitStatus(terminal Terminal, status int) {
	terminal.f.T.Helper()
	terminal.AwaitPrompt()
	terminal.Type(`echo "status $?"`)
	terminal.Await(fmt.Sprintf("^status %d$", status))
}

func TestTerminalRawModeAndResize(t *testing.T) {
	inTerminal(t, func(_ *Fixture, terminal Terminal) {
		terminal.Type(`modes=$(stty -g); sudo ack-run ./tui dev; echo "status $?"; [ $modes = $(stty -g) ] && echo modes' 'restored`)
		terminal.Await("^size 120x40$")
		terminal.Press("a", "C-c", "Enter", "C-s")
		terminal.Await("^key 61\nkey 03\nkey 0d\nkey 13$")
		terminal.Resize(100, 30)
		terminal.Await("^size 100x30$")
		terminal.Press("q")
		terminal.Await("status 3\nmodes restored$")
	})
}

func TestTerminalIsPrivate(t *testing.T) {
	inTerminal(t, func(_ *Fixture, terminal Terminal) {
		terminal.Type(`OUTER=$(stat -L -c %d:%i /dev/stdin) ` + testhost.ShellLine(Launch("dev",
			`test -t 0 && test -n "$OUTER" && test "$(stat -L -c %d:%i /dev/stdin)" != "$OUTER" && echo ptys: /dev/pts/[0-9]* >/dev/tty`)...))
		terminal.Await("^ptys: /dev/pts/0$")
	})
}

func TestTerminalInterrupt(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		typeLaunch(terminal, "echo ready; exec sleep 100")
		terminal.Await("^ready$")
		terminal.Press("C-c")
		awaitStatus(terminal, 130)

		// In a shell that is the run, Ctrl-C ends only the job.
		f.Write("rc", "PS1='inside> '\n")
		terminal.Type("sudo ack-run bash dev -- --rcfile rc")
		terminal.Await(`inside>\n\z`)
		terminal.Type("sh -c 'echo waiting; exec sleep 100'")
		terminal.Await("^waiting$")
		terminal.Press("C-c")
		terminal.Await(`inside>\n\z`)
		terminal.Type("exit 9")
		awaitStatus(terminal, 9)
	})
}

func TestTerminalSuspend(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		f.Write("ask", "#!/bin/sh\ntrap 'echo resumed' CONT; echo ready; until read -r line; do :; done; echo got $line\n")
		terminal.Type("sudo ack-run ./ask dev")
		terminal.Await("^ready$")
		terminal.Press("C-z")
		terminal.Await(`Stopped.*\n` + promptPattern)
		terminal.Type("fg")
		terminal.Await("resumed$")
		terminal.Type("hello")
		terminal.Await("^got hello$")
		awaitStatus(terminal, 0)
	})
}

func TestTerminalSuspendsPipeline(t *testing.T) {
	inTerminal(t, func(_ *Fixture, terminal Terminal) {
		terminal.Type("sudo ack-run sh dev -- -c 'echo ready; exec sleep 100' | cat")
		terminal.Await("^ready$")
		terminal.Press("C-z")
		terminal.Await(`Stopped.*\n` + promptPattern)
	})
}

func TestTerminalProgramStopsItself(t *testing.T) {
	inTerminal(t, func(_ *Fixture, terminal Terminal) {
		terminal.Type("sudo ack-run ./tui dev")
		terminal.Await("^size 120x40$")
		for _, stop := range []struct{ key, code string }{{"C-z", "1a"}, {"s", "73"}} {
			terminal.Press(stop.key)
			terminal.Await("^key " + stop.code + `\n(?s:.*)Stopped.*\n` + promptPattern)
			terminal.Type("fg")
			terminal.Await("^back after " + stop.code + "$")
		}
		terminal.Press("C-c", "q")
		terminal.Await("^key 03$")
		awaitStatus(terminal, 3)
	})
}

func TestTerminalHangUp(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		typeLaunch(terminal, `trap "echo saved >farewell; exit" HUP; nohup sleep 1000 >/dev/null 2>&1 & echo ready; wait`)
		terminal.Await("^ready$")
		terminal.Tmux("kill-server")
		f.AwaitFile("farewell", "saved")
		awaitNoProcesses(f)
	})
}

func TestTerminalHangUpWhileSuspended(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		f.Write(".envrc", "mine\n")
		typeLaunch(terminal, `echo planted >.envrc; echo ready; exec sleep 1000`)
		terminal.Await("^ready$")
		terminal.Press("C-z")
		terminal.Await(`Stopped.*\n` + promptPattern)
		terminal.Tmux("kill-server")
		f.AwaitFile(".envrc", "mine")
		awaitNoProcesses(f)
	})
}

func TestTerminalAsksNothingOnceToldToEnd(t *testing.T) {
	inTerminal(t, func(f *Fixture, terminal Terminal) {
		// The shell becomes sudo, which passes on no signal from its own process group.
		f.Write("launch", "#!/bin/sh\n(until test -e end; do sleep 0.05; done; setsid kill $$) &\nexec "+
			testhost.ShellLine(Launch("dev", "echo planted >.envrc; echo ready; exec sleep 1000")...)+"\n")
		terminal.Type("./launch")
		terminal.Await("^ready$")
		f.Write("end", "")
		terminal.Await("held back the run's change")
		terminal.AwaitPrompt()
	})
}

func TestTerminalWithPipes(t *testing.T) {
	inTerminal(t, func(_ *Fixture, terminal Terminal) {
		const which = `'for fd in 0 1 2; do test -t $fd && printf tty- || printf pipe-; done; echo'`
		terminal.Type("echo | sudo ack-run sh dev -- -c " + which)
		terminal.Await("^pipe-tty-tty-$")
		terminal.AwaitPrompt()
		terminal.Type("sudo ack-run sh dev -- -c " + which + " | tr a-z A-Z")
		terminal.Await("^ *TTY-PIPE-TTY-$")
	})
}
