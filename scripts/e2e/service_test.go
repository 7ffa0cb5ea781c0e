//go:build e2e

package e2e

import (
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

func init() {
	ScriptCommands["use-service"] = ScriptCommand{Usage: "(in place of sudo)", Run: func(s *Script, _ []string) {
		s.F.UseService()
		s.Check(become(s.F.User))
	}}
}

func TestServiceIsLikeSudo(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"launch/streams", "held/terminal", "policy/dot-env"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.UseServiceForSudo()
			runScript(f, "testdata/"+name+".txtar")
		})
	}
}

func serviceUser(t *testing.T) *Fixture {
	t.Helper()
	f := New(t)
	f.UseService()
	return f
}

func TestServiceKeepsUsersApart(t *testing.T) {
	t.Parallel()
	owner, other := serviceUser(t), serviceUser(t)
	run := owner.Start(Launch("dev", "rm README.md; echo ready; sleep 1000")[1:]...)
	run.AwaitOutput("^ready$")
	row := strings.Fields(strings.Split(owner.Run("ack-run", "ps").OK().Stdout, "\n")[1])
	id, supervisor := row[0], row[3]

	other.Run("ack-run", "ps", "--all").OK().Omits(id)
	other.Shell("kill " + supervisor).Fails().Warns("not permitted")
	for _, state := range []string{"", owner.Path("~/.local/state")} {
		other.Setenv("XDG_STATE_HOME=" + state)
		for _, command := range [][]string{{"log", id}, {"stop", id}, {"undo", id, "--yes"}, {"allow", id, "example.com"}} {
			other.Run(append([]string{"ack-run"}, command...)...).Exits(1).Omits("README")
		}
	}
	// Nor does the service lend its rights to one who names another's folders.
	other.Run("ack-run", "true", "dev").Exits(125).Warns("permission denied")
	other.Run("ack-run", "--user", owner.Name, "true", "dev").Exits(125).Warns("only for root")

	owner.Run("ack-run", "stop", id).OK()
	run.Wait().Exits(143)
	owner.Run("ack-run", "undo", id, "--yes").OK()
	owner.Read("README.md")
}

func TestServiceRunEndsWithItsClient(t *testing.T) {
	t.Parallel()
	f := serviceUser(t)
	run := f.Start(Launch("dev", stubborn+`trap "echo saved >farewell; exit" TERM; echo ready; sleep 1000 & wait`)[1:]...)
	run.AwaitOutput("^ready$")
	run.Signal(unix.SIGKILL)
	f.AwaitFile("farewell", "saved")
	awaitNoProcesses(f)
	f.Run("ack-run", "log", "--verify").OK()
}

func TestServiceLeavesTheKeyboardInTheBackground(t *testing.T) {
	t.Parallel()
	f := serviceUser(t)
	terminal := f.Terminal()
	terminal.Type(`ack-run sh dev -- -c 'echo ready; read -r line; echo "got $line"' &`)
	terminal.Await("ready$")
	terminal.Type("echo the' 'shell")
	terminal.Await("^the shell$")
	terminal.Type("fg")
	terminal.Await(`^ack-run sh dev`)
	// Once the run has the keyboard, the modes of its own pty are what ends a line.
	tty := strings.TrimSpace(terminal.Tmux("display-message", "-p", "#{pane_tty}"))
	f.Await(func() error { return match("the modes", f.Run("stty", "-F", tty).OK().Stdout, "-isig") })
	terminal.Type("hello")
	terminal.Await("^got hello$")
	awaitStatus(terminal, 0)
}

func dialService(f *Fixture) (conn *net.UnixConn) {
	f.T.Helper()
	f.AsUser(func() (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: policy.ServiceSocket})
		return err
	})
	f.T.Cleanup(func() { _ = conn.Close() })
	f.Check(conn.SetDeadline(time.Now().Add(*patience)))
	return conn
}

func TestServiceRefusesBadRequests(t *testing.T) {
	t.Parallel()
	f := serviceUser(t)
	header := func(version, size string) string {
		return version + strings.Repeat("\x00", 8) + size + strings.Repeat("\x00", 48)
	}
	stdio := unix.UnixRights(0, 0, 0)
	for want, request := range map[string]struct {
		data   string
		rights []byte
	}{
		"must come with stdin": {"hello", nil},
		"has version 7":        {header("\x07\x00\x00\x00", "\x00\x00\x00\x00"), stdio},
		"pass 8 MiB":           {header("\x01\x00\x00\x00", "\xff\xff\xff\xff"), stdio},
		"EOF":                  {header("\x01\x00\x00\x00", "\x09\x00\x00\x00") + "/", stdio},
	} {
		conn := dialService(f)
		_, _, err := conn.WriteMsgUnix([]byte(request.data), request.rights, nil)
		f.Check(err)
		f.Check(conn.CloseWrite())
		answer, _ := io.ReadAll(conn) // it ends in a reset if part of the request is unread
		f.Check(match("the answer", string(answer), want))
	}
	f.Run("ack-run", "true", "dev").OK()
}

func TestServiceLimitsAUsersRuns(t *testing.T) {
	t.Parallel()
	f := serviceUser(t)
	// The locks that 63 other supervisors would hold.
	f.Check(os.MkdirAll("/run/ack-run/callers", 0o700))
	places, err := os.Create("/run/ack-run/callers/" + strconv.Itoa(f.UID))
	f.Check(err)
	defer places.Close()
	f.Check(unix.FcntlFlock(places.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 1, Len: 63}))

	last := f.Start(Launch("dev", "echo ready; sleep 1000")[1:]...)
	last.AwaitOutput("^ready$")
	f.Run("ack-run", "true", "dev").Exits(125).Warns("you have 64 runs under way")
	serviceUser(t).Run("ack-run", "true", "dev").OK()

	last.Signal(unix.SIGTERM)
	last.Wait().Exits(143)
	awaitNoProcesses(f)
	f.Run("ack-run", "true", "dev").OK()
}
