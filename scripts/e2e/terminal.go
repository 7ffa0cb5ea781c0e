//go:build e2e

package e2e

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// ShellPrompt is the whole of the last line while the terminal's shell waits for a command.
const ShellPrompt = "outside>"

const promptPattern = ShellPrompt + `\n\z`

// Terminal is an interactive bash of the user's, in a tmux of its own, 120 columns by 40 rows.
type Terminal struct{ f *Fixture }

// Terminal opens the user's terminal, with the fixture's folder and environment as they are now.
func (f *Fixture) Terminal() Terminal {
	f.T.Helper()
	terminal := Terminal{f}
	terminal.Tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "40",
		"env", "PS1="+ShellPrompt+" ", "HISTFILE=", "bash", "--norc", "--noprofile")
	terminal.AwaitPrompt()
	return terminal
}

// Tmux runs a tmux command on the terminal's server, and returns its output.
func (t Terminal) Tmux(args ...string) string {
	t.f.T.Helper()
	return t.f.Run(slices.Concat([]string{"tmux"}, args)...).OK().Stdout
}

// Type types a line, and then Enter.
func (t Terminal) Type(line string) {
	t.f.T.Helper()
	t.Tmux("send-keys", "-l", "--", line)
	t.Press("Enter")
}

// Press presses keys by tmux's names for them, such as C-c, Escape and Down.
func (t Terminal) Press(keys ...string) {
	t.f.T.Helper()
	t.Tmux(slices.Concat([]string{"send-keys"}, keys)...)
}

// PressUntil presses a key until the screen matches pattern, for a dialog that drops early keys.
func (t Terminal) PressUntil(key, pattern string) {
	t.f.T.Helper()
	t.pressUntil(key, *patience/10, func() error { return match("the screen", t.Screen(), pattern) })
}

// pressUntil gives each press a pause in which to show, so that no second one is left waiting.
func (t Terminal) pressUntil(key string, pause time.Duration, check func() error) {
	t.f.T.Helper()
	var pressed time.Time
	t.f.Await(func() error {
		err := check()
		if err != nil && time.Since(pressed) > pause {
			t.Press(key)
			pressed = time.Now()
		}
		return err
	})
}

// Resize changes the size of the window.
func (t Terminal) Resize(columns, rows int) {
	t.f.T.Helper()
	t.Tmux("resize-window", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows))
}

// Screen returns the text on screen and above it, without spaces at the ends of lines.
func (t Terminal) Screen() string {
	t.f.T.Helper()
	var screen strings.Builder
	for line := range strings.Lines(t.Tmux("capture-pane", "-p", "-J", "-S", "-")) {
		screen.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return strings.TrimRight(screen.String(), "\n") + "\n"
}

// Await waits until the screen matches pattern.
func (t Terminal) Await(pattern string) {
	t.f.T.Helper()
	t.f.Await(func() error { return match("the screen", t.Screen(), pattern) })
}

// AwaitPrompt waits until the shell's prompt is the last thing on the screen.
func (t Terminal) AwaitPrompt() {
	t.f.T.Helper()
	t.Await(promptPattern)
}
