//go:build e2e

package tracer

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/scripts/testhost"
)

func TestMain(m *testing.M) {
	if err := testhost.Require(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// rig is a run with no sandbox: a cgroup, a shell for init, and a harness that reads its commands
// from the test.
type rig struct {
	*Tracer
	t      *testing.T
	init   *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	slot   *bpf.Slot

	mu     sync.Mutex
	events []policy.Event
}

func newRig(t *testing.T, config Config, harness ...string) *rig {
	t.Helper()
	top := "/sys/fs/cgroup"
	if _, err := os.Stat(top + "/unified"); err == nil {
		top += "/unified"
	}
	dir, err := os.MkdirTemp(top, "trace") //nolint:usetesting // it must be a cgroup
	must(t, err)
	group, err := os.Open(dir)
	must(t, err)
	defer group.Close()
	var info unix.Stat_t
	must(t, unix.Stat(dir, &info))
	config.Cgroup.ID = info.Ino
	config.Cgroup.Threads, err = os.Open(dir + "/cgroup.threads")
	must(t, err)
	config.Cgroup.Freeze, err = os.OpenFile(dir+"/cgroup.freeze", os.O_WRONLY, 0)
	must(t, err)

	r := &rig{t: t, init: exec.Command("sh", append([]string{"-c", `read go; "$@"; :`, "init"}, harness...)...)}
	r.init.Dir = t.TempDir()
	r.init.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd()), Setsid: true}
	r.input, err = r.init.StdinPipe()
	must(t, err)
	output, err := r.init.StdoutPipe()
	must(t, err)
	r.output = bufio.NewReader(output)
	must(t, r.init.Start())
	t.Cleanup(func() {
		must(t, os.WriteFile(dir+"/cgroup.kill", []byte("1"), 0))
		_ = r.init.Wait()
		r.await("the cgroup to empty", func() bool { return unix.Rmdir(dir) == nil })
		if r.Tracer != nil {
			_ = r.Close()
		}
		if r.slot != nil {
			must(t, r.slot.Release())
		}
	})

	config.InitPid = r.init.Process.Pid
	config.Kernel = &ownKernel{r, config.Cgroup.ID}
	if config.Emit == nil {
		config.Emit = func(event policy.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, event)
		}
	}
	r.Tracer, err = Start(config)
	must(t, err)
	r.send("go")
	return r
}

// ownKernel does the monitor's part in this process.
type ownKernel struct {
	rig    *rig
	cgroup uint64
}

func (k *ownKernel) Trace(maxTasks int, spareHarness bool) (_ *bpf.Watch, err error) {
	var namespace unix.Stat_t
	must(k.rig.t, unix.Stat("/proc/self/ns/pid", &namespace))
	k.rig.slot, err = bpf.ClaimSlot(bpf.Traced{
		Cgroup: k.cgroup, PidNamespace: uint32(namespace.Ino), InitPid: k.rig.init.Process.Pid, MaxTasks: maxTasks, SpareHarness: spareHarness,
	})
	must(k.rig.t, err)
	duplicate := func(fd int) int {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		must(k.rig.t, err)
		return copied
	}
	return bpf.OpenWatch(k.cgroup, duplicate(k.rig.slot.Ring.FD()), duplicate(k.rig.slot.Verdicts.FD()), duplicate(k.rig.slot.ReadCreator))
}

func (k *ownKernel) Lost() int { return k.rig.slot.Lost() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%+v", err)
	}
}

func (r *rig) send(line string) {
	r.t.Helper()
	_, err := fmt.Fprintln(r.input, line)
	must(r.t, err)
}

// ask sends a command and returns the line that it prints.
func (r *rig) ask(line string) string {
	r.t.Helper()
	r.send(line)
	answer, err := r.output.ReadString('\n')
	must(r.t, err)
	return strings.TrimSpace(answer)
}

func (r *rig) askPid(line string) int {
	r.t.Helper()
	pid, err := strconv.Atoi(r.ask(line))
	must(r.t, err)
	return pid
}

func (r *rig) process(tid int) Process {
	r.t.Helper()
	p, ok := r.Process(tid)
	if !ok {
		r.t.Fatalf("thread %d is unknown", tid)
	}
	return p
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// finish ends the harness's input, waits for it, and returns all events.
func (r *rig) finish() []policy.Event {
	r.t.Helper()
	r.input.Close()
	_, err := r.init.Process.Wait()
	must(r.t, err)
	must(r.t, r.Close())
	return r.seen()
}

func (r *rig) seen() []policy.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// awaitEvent does not call the Tracer, so it also shows that events arrive unasked.
func (r *rig) awaitEvent(kind policy.EventType, argv ...string) (found policy.Event) {
	r.t.Helper()
	r.await(fmt.Sprintf("%s %.50q", kind, argv), func() bool {
		events := r.seen()
		i := slices.IndexFunc(events, func(e policy.Event) bool { return e.Type == kind && (argv == nil || slices.Equal(e.Argv, argv)) })
		if i >= 0 {
			found = events[i]
		}
		return i >= 0
	})
	return found
}

func statusOf(events []policy.Event, pid int) int {
	for _, event := range events {
		if event.Type == policy.EventExit && event.Pid == pid {
			return *event.Status
		}
	}
	return -1
}

func count(events []policy.Event, kind policy.EventType) (n int) {
	for _, event := range events {
		if event.Type == kind {
			n++
		}
	}
	return n
}
