//go:build e2e

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/privilege"
	"ack-run/sandbox/seccomp"
	"ack-run/sandbox/wire"
	"ack-run/scripts/testhost"
)

// These tests play a supervisor, hostile in some, against a real monitor: the test binary is its own.
func TestMain(m *testing.M) {
	if monitor.IsMonitor() {
		monitor.Main()
	}
	if err := testhost.Require(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

const callerID = 4711

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// hostFolder returns a new folder that all may enter, with a file "file" in it. Both are the owner's.
func hostFolder(t *testing.T, owner int) string {
	t.Helper()
	dir, err := os.MkdirTemp("/opt", "host") //nolint:usetesting // the caller must be able to reach it
	must(t, err)
	must(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(dir+"/file", []byte("the host's\n"), 0o644),
		os.Chown(dir, owner, owner), os.Chown(dir+"/file", owner, owner)))
	return dir
}

// start stays root, which no request depends on.
func start(t *testing.T) *Sandbox {
	t.Helper()
	client, err := monitor.Start(linux.User{UID: callerID, GID: callerID})
	must(t, err)
	s := newSandbox(client)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func planWith(mounts []policy.Mount, files ...policy.File) policy.Plan {
	for _, name := range []string{"bin", "lib", "lib64"} {
		files = append(files, policy.File{Path: "/" + name, Link: "usr/" + name})
	}
	return policy.Plan{
		Places: policy.Places{Home: "/home/caller", Workspace: "/project"},
		Mounts: append(mounts, policy.Mount{Kind: policy.MountReadOnly, Path: "/usr"}), Files: files,
	}
}

func built(t *testing.T, plan policy.Plan) (*Sandbox, error) {
	t.Helper()
	s := start(t)
	s.SetUp(plan)
	_, networkErr := s.Network()
	_, cgroupErr := s.Cgroup()
	must(t, errors.Join(networkErr, cgroupErr))
	_, err := s.Built(nil)
	return s, err
}

// launch starts a harness that sleeps, behind a gate that leaves every call to the kernel.
func launch(t *testing.T, s *Sandbox) {
	t.Helper()
	s.Confine()
	listener, err := s.Listener()
	must(t, err)
	go func() {
		for calls := seccomp.Listener(listener); ; {
			var call seccomp.Notification
			if received, _ := calls.Receive(&call); !received {
				return
			}
			calls.Continue(call.ID)
		}
	}()
	must(t, s.Launch(policy.Command{Path: "/usr/bin/sleep", Args: []string{"sleep", "600"}, Dir: "/"}, privilege.Caller{Umask: 0o027}, func() {}))
}

func running(t *testing.T, mounts ...policy.Mount) *Sandbox {
	t.Helper()
	s, err := built(t, planWith(mounts))
	must(t, err)
	launch(t, s)
	return s
}

func shell(t *testing.T, s *Sandbox, script string) string {
	t.Helper()
	_, output, err := s.Run(policy.Command{Path: "/usr/bin/sh", Args: []string{"sh", "-c", script}, Dir: "/", Env: policy.Env{"PATH": "/usr/bin"}}, time.Minute)
	must(t, err)
	return strings.TrimSpace(output)
}

func wantOutput(t *testing.T, s *Sandbox, script, want string) {
	t.Helper()
	if got := shell(t, s, script); !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q in it", script, got, want)
	}
}

func TestAnotherProcessIsConfinedAsTheHarnessIs(t *testing.T) {
	s := running(t)
	const facts = `grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Umask)' /proc/%[1]s/status; cat /proc/%[1]s/cgroup; readlink /proc/%[1]s/ns/*`
	own, harness := shell(t, s, fmt.Sprintf(facts, "$$")), shell(t, s, fmt.Sprintf(facts, "$(pgrep -x sleep)"))
	if own != harness || !strings.Contains(own, "Uid:\t4711\t4711\t4711\t4711") || strings.Count(own, "\t0000000000000000") != 5 || !strings.Contains(own, "/ack-run-") {
		t.Errorf("it has\n%s\nand the harness\n%s", own, harness)
	}
	wantOutput(t, s, "echo >/tmp/new", "Permission denied") // Landlock's, since this gate makes no change
	wantOutput(t, s, "ls /proc/$$/fd | xargs", "0 1 2")

	_, _, err := s.Run(policy.Command{Path: "/usr/bin/sleep", Args: []string{"sleep", "601"}, Dir: "/"}, 50*time.Millisecond)
	wantError(t, err, "it took more than")
	shell(t, s, "while pgrep -f '^sleep 601'; do :; done")
	s.Stop()
	if _, _, err := s.Run(policy.Command{Path: "/usr/bin/true", Dir: "/"}, time.Minute); !errors.Is(err, ErrRunEnded) {
		t.Errorf("after the end: %v", err)
	}
}

func TestAddMountShowsWhatTheCallerCanReachAndNoMore(t *testing.T) {
	s, own, closed := running(t), hostFolder(t, callerID), hostFolder(t, 0)
	must(t, os.Chmod(closed, 0o700))
	must(t, os.Symlink(closed, own+"/link"))
	wantOutput(t, s, "cat "+own+"/file", "No such file")

	must(t, s.AddMount(policy.Addition{Mount: policy.Mount{Kind: policy.MountReadOnly, Path: own}}))
	wantOutput(t, s, "cat "+own+"/file; grep ' / ' /proc/self/mounts", "the host's\nack-run / tmpfs ro,")
	if _, err := linux.OpenIn(s.Twin(), own+"/file", unix.O_WRONLY, 0); !errors.Is(err, unix.EROFS) {
		t.Errorf("writing through the new twin: %v", err)
	}
	for text, mount := range map[string]policy.Mount{
		"permission denied":  {Kind: policy.MountReadOnly, Path: closed + "/file"},
		"symbolic links":     {Kind: policy.MountReadOnly, Path: "/a", Source: own + "/link"},
		"no such file":       {Kind: policy.MountReadOnly, Path: own + "/absent"},
		"nothing can be":     {Kind: policy.MountReadOnly, Path: "/proc/1", Source: own},
		"cannot be added to": {Kind: policy.MountCache, Path: own},
	} {
		wantError(t, s.AddMount(policy.Addition{Mount: mount}), text)
	}
}

func TestAnAddedMountIsWatchedWithThoseInsideIt(t *testing.T) {
	own := hostFolder(t, callerID)
	must(t, errors.Join(os.Mkdir(own+"/inner", 0o755), unix.Mount("none", own+"/inner", "tmpfs", 0, ""),
		os.WriteFile(own+"/inner/file", nil, 0o644), os.WriteFile(own+"/inner/open", []byte("allowed"), 0o644)))
	s, err := built(t, planWith(nil))
	must(t, err)
	opens, _, err := s.WatchOpens(nil)
	must(t, err)
	go func() {
		for open := (monitor.Open{}); ; {
			if _, err := opens.Receive(&open, 1<<16); err != nil || opens.Send(&monitor.Verdict{Allow: filepath.Base(open.Path) != "file"}) != nil {
				return
			}
		}
	}()
	launch(t, s)
	must(t, s.AddMount(policy.Addition{Mount: policy.Mount{Kind: policy.MountWritable, Path: own}}))
	wantOutput(t, s, "cat "+own+"/file", "not permitted")
	wantOutput(t, s, "cat "+own+"/inner/file", "not permitted")
	wantOutput(t, s, "cat "+own+"/inner/open", "allowed")
}

func TestCoverTakesOnlyTheCallersOwnFileAndStaysInTheRun(t *testing.T) {
	own := hostFolder(t, callerID)
	s := running(t, policy.Mount{Kind: policy.MountWritable, Path: own})
	for name, owner := range map[string]int{"mine": callerID, "roots": 0} {
		must(t, linux.WriteAtomic(s.RunDir(), name, []byte(name), 0o644))
		must(t, unix.Fchownat(s.RunDir(), name, owner, owner, 0))
	}
	must(t, s.Cover(own+"/file", "mine"))
	must(t, s.Cover(own+"/file", "mine"))
	wantOutput(t, s, "cat "+own+"/file", "mine")
	if host, _ := os.ReadFile(own + "/file"); string(host) != "the host's\n" {
		t.Errorf("the host has %q", host)
	}
	must(t, s.Uncover(own+"/file"))
	wantOutput(t, s, "cat "+own+"/file", "the host's")

	for _, source := range []string{"roots", "bin/ack-run", "../.." + own + "/file"} {
		wantError(t, s.Cover(own+"/file", source), "not permitted")
	}
	must(t, errors.Join(s.Uncover(own), s.Uncover(policy.SelfPath)))
	wantOutput(t, s, "cat "+own+"/file; test -x "+policy.SelfPath+" && echo there", "the host's\nthere")
}

func TestNoSpecMakesRootChangeTheHost(t *testing.T) {
	roots := hostFolder(t, 0)
	whole, file := policy.Mount{Kind: policy.MountWritable, Path: roots}, policy.Mount{Kind: policy.MountWritable, Path: roots + "/file"}
	for name, plan := range map[string]policy.Plan{
		"a file on a mounted file":       planWith([]policy.Mount{file}, policy.File{Path: file.Path, Data: []byte("planted")}),
		"a file mounted on a folder":     planWith([]policy.Mount{whole, {Kind: policy.MountReadOnly, Path: roots, Source: file.Path}}),
		"a path that climbs":             planWith([]policy.Mount{whole}, policy.File{Path: "/a/.." + roots + "/new"}),
		"a mount point in a host folder": planWith([]policy.Mount{whole, {Kind: policy.MountTemp, Path: roots + "/new"}}),
		"a mount on /proc":               planWith([]policy.Mount{{Kind: policy.MountTemp, Path: "/proc"}}),
	} {
		if _, err := built(t, plan); err == nil {
			t.Errorf("%s: it was built", name)
		}
		entries, _ := os.ReadDir(roots)
		if content, _ := os.ReadFile(file.Path); len(entries) != 1 || string(content) != "the host's\n" {
			t.Fatalf("%s: the host has %v, and the file %q", name, entries, content)
		}
	}
	_, err := built(t, planWith([]policy.Mount{whole, file}))
	must(t, err)
}

// The supervisor can rename what is in the run's own folder, mount points too, so a path there may lead anywhere.
func TestRootMakesNothingThroughARenamedMountPoint(t *testing.T) {
	s, roots := running(t), hostFolder(t, 0)
	add := func(name, source string) error {
		return s.AddMount(policy.Addition{Mount: policy.Mount{Kind: policy.MountWritable, Path: policy.RunDir + "/" + name, Source: source}})
	}
	must(t, add("first", roots))
	must(t, unix.Renameat(s.RunDir(), "first", s.RunDir(), "second"))
	wantError(t, add("second/folder", roots), "permission denied")
	wantError(t, add("second/plain", roots+"/file"), "permission denied")
	if entries, _ := os.ReadDir(roots); len(entries) != 1 {
		t.Errorf("the host has %v", entries)
	}
	must(t, add("third/folder", roots))
}

func TestOnlyTheCallersThreadsInTheRunCanBeInspected(t *testing.T) {
	s := running(t)
	inspect := func(tids string) (opened int) {
		for word := range strings.FieldsSeq(tids) {
			var tid int
			_, _ = fmt.Sscan(word, &tid)
			if fd, err := s.Inspect(monitor.Inspection{Tid: tid, Part: monitor.Duplicate, Fd: 2}); err == nil {
				opened++
				unix.Close(fd)
			}
		}
		return opened
	}
	if monitors := shell(t, s, "ls /proc/1/task"); inspect(monitors) > 0 || len(strings.Fields(monitors)) < 2 {
		t.Errorf("one of the monitor's threads %q was opened", monitors)
	}
	if inspect(shell(t, s, "pgrep -x sleep")) != 1 {
		t.Error("the harness was not opened")
	}
}

func TestRequestsOutOfTurnAreRefused(t *testing.T) {
	s := start(t)
	_, err := s.call(monitor.OpIdentify, &monitor.Identity{PidNamespace: 1, Pid: 1}) // as root
	wantError(t, err, "only once")
	_, err = s.spawn(monitor.Command{Path: "/usr/bin/true"}, s.stdio)
	wantError(t, err, "wrong time")
	_, err = s.call(monitor.OpCountLost, &wire.None{})
	wantError(t, err, "must follow trace")
	_, err = s.call(monitor.OpSignal, &wire.None{})
	wantError(t, err, "malformed")

	s.SetUp(planWith(nil))
	_, networkErr := s.Network()
	_, cgroupErr := s.Cgroup()
	_, err = s.Built(nil)
	must(t, errors.Join(networkErr, cgroupErr, err))
	launch(t, s)
	wantOutput(t, s, "id -u", "4711")
	_, err = s.Trace(1, false)
	wantError(t, err, "wrong time")
}
