// Package hostguard logs or stops the harnesses that are started outside ack-run, anywhere on the host. It
// implements `ack-run guard`, a systemd service that root can turn on. That is no part of a run, and runs as a
// temporary user with the capabilities for eBPF and for killing processes.
//
// It recognises a harness by its file name, so it catches mistakes but not deliberate evasion.
package hostguard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/bpf"
	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/record/journald"
)

// Mode is what happens to a harness outside a run.
type Mode string

// The modes.
const (
	Log  Mode = "log"
	Stop Mode = "stop"
)

// Unsupervised is the type of the guard's entries in the journal.
const Unsupervised policy.EventType = "unsupervised"

const (
	hostPidNamespace = 0xEFFFFFFC // PROC_PID_INIT_INO
	clockTick        = 10 * time.Millisecond
	messageTime      = time.Second
	parentTime       = 500 * time.Millisecond // for a parent to act on its child's stop
	maxMessages      = 64                     // that may wait on a blocked stderr
)

// Config says what to watch for.
type Config struct {
	Mode      Mode
	Harnesses map[string]string // by the names of their files
	Persona   string            // for the message
	Ready     func()
}

type guard struct {
	Config
	kills    sync.WaitGroup
	messages chan struct{}
}

// Run watches until the context ends.
func Run(ctx context.Context, config Config) error {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil || namespace.Ino != hostPidNamespace {
		return errors.New("the guard acts on the whole machine, so it cannot run in a container")
	}
	watch, err := bpf.WatchHostExecs(slices.Sorted(maps.Keys(config.Harnesses)), config.Mode == Stop)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = watch.Stop() }) // fails only when called twice
	config.Ready()
	g := &guard{Config: config, messages: make(chan struct{}, maxMessages)}
	defer g.kills.Wait()
	return watch.Each(g.handle)
}

func (g *guard) handle(seen bpf.HostExec) {
	harness := g.Harnesses[seen.Name]
	message := harness + " was started outside ack-run"
	if g.Mode == Stop {
		message = harness + " was stopped: this machine runs it only under ack-run"
		g.kills.Go(func() {
			g.kill(seen, fmt.Sprintf("ack-run: error: %s\nack-run: hint: start it with: %s\n", message, policy.ShellWords("ack-run", harness, g.Persona)))
		})
	}
	journald.Send(policy.Event{Time: time.Now(), Type: Unsupervised, Pid: seen.Pid, Path: seen.Path, Message: message},
		map[string]string{"HARNESS": harness, "UID": strconv.Itoa(seen.UID), "ACTION": string(g.Mode)})
}

// kill ends a process that the kernel holds. Errors mean that it is gone already.
func (g *guard) kill(seen bpf.HostExec, message string) {
	process, err := unix.PidfdOpen(seen.Pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(process)
	if stat, _ := os.ReadFile(linux.ProcPath(seen.Pid, "stat")); startTicks(stat) != int64(seen.Started/clockTick) {
		return // its pid has been reused
	}
	if stderr, err := unix.PidfdGetfd(process, unix.Stderr, 0); err == nil {
		g.tell(stderr, message)
	}
	parent := linux.ReadStatus(seen.Pid).Int("PPid")
	_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
	continueParent(parent)
}

// continueParent is for su, runuser and sudo, which stop themselves when their command stops. In a script or
// a cron job, nothing else would wake them.
func continueParent(pid int) {
	parent, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(parent)
	time.Sleep(parentTime)
	if strings.HasPrefix(linux.ReadStatus(pid).Field("State"), "T") {
		_ = unix.PidfdSendSignal(parent, unix.SIGCONT, nil, 0)
	}
}

// tell writes to a descriptor that the process's owner chose, so it waits only for a moment.
func (g *guard) tell(stderr int, message string) {
	select {
	case g.messages <- struct{}{}:
	default:
		unix.Close(stderr)
		return
	}
	written := make(chan struct{})
	go func() {
		if _, err := unix.IoctlGetTermios(stderr, unix.TCGETS); err == nil {
			message = "\r\n" + strings.ReplaceAll(message, "\n", "\r\n") // the shell may be showing its prompt by now
		}
		_, _ = unix.Write(stderr, []byte(message))
		unix.Close(stderr)
		<-g.messages
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(messageTime):
	}
}

// startTicks reads the 22nd field of /proc/PID/stat, or returns -1.
func startTicks(stat []byte) int64 {
	const afterName = 22 - 3
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= afterName {
		return -1
	}
	ticks, _ := strconv.ParseInt(string(fields[afterName]), 10, 64)
	return ticks
}
