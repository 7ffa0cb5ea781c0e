//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// stubborn starts processes that ignore polite signals and leave the session, and then goes on.
const stubborn = `setsid sh -c 'trap "" HUP TERM; touch started; while :; do sleep 1; done' >/dev/null 2>&1 &
	until test -e started; do sleep 0.01; done; `

func awaitNoProcesses(f *Fixture) {
	f.T.Helper()
	f.Await(func() error {
		var errs []error
		for _, pid := range f.Processes() {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty if it has just ended
			errs = append(errs, fmt.Errorf("process %d is left: %q", pid, command))
		}
		return errors.Join(errs...)
	})
}

// hostState lists the host's mounts, cgroups and network links.
func hostState(f *Fixture) []string {
	f.T.Helper()
	state := strings.Split(f.Read("/proc/self/mounts"), "\n")
	f.Check(filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && !strings.Contains(path, "system.slice/systemd-") {
			state = append(state, path)
		}
		return err
	}))
	links, err := filepath.Glob("/sys/class/net/*")
	f.Check(err)
	return append(state, links...)
}

func requireNothingNew(f *Fixture, before []string) {
	f.T.Helper()
	if left := addedSince(f, before); len(left) > 0 {
		f.T.Fatalf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

func addedSince(f *Fixture, before []string) []string {
	f.T.Helper()
	return slices.DeleteFunc(hostState(f), func(item string) bool { return slices.Contains(before, item) })
}

// These compare the whole host before and after, so nothing may run beside them.
func TestRunLeavesNothing(t *testing.T) {
	t.Run("exit", func(t *testing.T) {
		f := New(t)
		before := hostState(f)
		f.Sandboxed("dev", stubborn+"exit 0").OK()
		if left := f.Processes(); len(left) > 0 {
			t.Errorf("processes %v outlive the run", left)
		}
		requireNothingNew(f, before)
	})

	t.Run("failed launch", func(t *testing.T) {
		f := New(t)
		before := hostState(f)
		f.Write("orphan", "#!/no/such/interpreter\n") // fails at the last step, with all else set up
		f.Run("sudo", "ack-run", "./orphan", "dev").Exits(127)
		awaitNoProcesses(f)
		requireNothingNew(f, before)
	})

	t.Run("supervisor killed", func(t *testing.T) {
		f := New(t)
		before := hostState(f)
		run := startWithoutSudo(f, stubborn+"echo ready; sleep 1000")
		run.AwaitOutput("^ready$")
		if len(addedSince(f, before)) == 0 {
			t.Fatal("a live run adds nothing to the host's state, so this test could see no leftovers")
		}
		run.Signal(unix.SIGKILL)
		awaitNoProcesses(f)
		run.Wait().Exits(137)
		f.Sandboxed("dev", "true").OK()
		requireNothingNew(f, before)
	})

	t.Run("supervisor killed while launching", func(t *testing.T) {
		f := New(t)
		before := hostState(f)
		for delay := time.Millisecond; delay < 100*time.Millisecond; delay += 1 + delay/4 {
			run := startWithoutSudo(f, "sleep 1000")
			time.Sleep(delay)
			run.Signal(unix.SIGKILL)
			run.Wait().Exits(137)
			awaitNoProcesses(f)
		}
		f.Sandboxed("dev", "echo works").OK().Prints("works")
		requireNothingNew(f, before)
	})
}

// startWithoutSudo makes the supervisor itself the process that the test holds.
func startWithoutSudo(f *Fixture, script string) *Process {
	f.T.Helper()
	return f.StartCommand(Command{Argv: Launch("dev", script, "--user", f.Name)[1:], Root: true})
}
