package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// An errand is a command that init starts for the supervisor, confined exactly as the harness is.
// Each has a socket of its own, over which the request goes in and the outcome comes back.
type errand struct {
	Path, Dir []byte // which JSON carries whole, unlike a string that is not UTF-8
	Args, Env [][]byte
}

type outcome struct {
	Status int
	Error  string
}

// maxErrandOutput is how much of an errand's output is kept.
const maxErrandOutput = 128 << 10

func convert[To, From string | []byte](list []From) []To {
	converted := make([]To, len(list))
	for i, entry := range list {
		converted[i] = To(entry)
	}
	return converted
}

// Errand runs a command in the run, with the harness's variables and then its own, and returns the start
// of what it prints. The command has no input and no terminal. Its process group is killed when it ends,
// or at the limit.
func (s *Sandbox) Errand(command policy.Command, limit time.Duration) (status int, output string, err error) {
	talk, printed, err := s.sendErrand()
	if err != nil {
		return 0, "", fmt.Errorf("ask init to run it: %w", err)
	}
	defer talk.Close()
	defer printed.Close()
	deadline := time.Now().Add(limit)
	if err := errors.Join(talk.SetDeadline(deadline), printed.SetDeadline(deadline)); err != nil {
		return 0, "", err
	}
	kept := make(chan []byte, 1)
	go func() {
		start, _ := io.ReadAll(io.LimitReader(printed, maxErrandOutput)) // what came before the deadline will do
		kept <- start
		_, _ = io.Copy(io.Discard, printed)
	}()
	var ended outcome
	err = json.NewEncoder(talk).Encode(errand{
		Path: []byte(command.Path), Dir: []byte(command.Dir), Args: convert[[]byte](command.Args), Env: convert[[]byte](command.Env.List()),
	})
	if err == nil {
		err = json.NewDecoder(talk).Decode(&ended)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return 0, "", fmt.Errorf("it took more than %v", limit)
	case err != nil:
		return 0, "", ErrRunEnded
	case ended.Error != "":
		return 0, "", errors.New(ended.Error)
	}
	_ = printed.SetDeadline(time.Now().Add(time.Second)) // a process that left the group may hold the pipe
	return ended.Status, string(<-kept), nil
}

// ErrRunEnded is Errand's error when the run ends first.
var ErrRunEnded = errors.New("the run has ended")

func (s *Sandbox) sendErrand() (talk, printed *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(pair[1])
	talk = os.NewFile(uintptr(pair[0]), "errand")
	printed, output, err := os.Pipe()
	if err == nil {
		defer output.Close()
		if s.control.send(message{kind: kindErrand, fds: []int{pair[1], int(output.Fd())}}) == nil { // Fd makes that end blocking
			return talk, printed, nil
		}
		printed.Close()
		err = ErrRunEnded
	}
	talk.Close()
	return nil, nil, err
}

// errands is init's side.
type errands struct {
	confined chan func() // work for the one thread that has Landlock and seccomp

	mu      sync.Mutex
	over    bool
	running map[int]chan<- int
}

// serveErrand takes the descriptors of a kindErrand message.
func (p *initProcess) serveErrand(talkFd, output int) {
	// The descriptor may be 1 or 2, and a File that finds one of those broken ends the program.
	file := os.NewFile(uintptr(talkFd), "errand")
	talk, err := net.FileConn(file)
	if file.Close(); err != nil {
		unix.Close(output)
		return
	}
	defer talk.Close()
	var asked errand
	pid, ended, started := 0, make(chan int, 1), make(chan error)
	err = json.NewDecoder(talk).Decode(&asked)
	if err == nil {
		p.errands.confined <- func() {
			var err error
			pid, err = p.startErrand(asked, output, ended)
			started <- err
		}
		err = <-started
	}
	if unix.Close(output); err != nil {
		_ = json.NewEncoder(talk).Encode(outcome{Error: err.Error()}) // fails only if nobody waits
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, talk) // until either side closes it
		p.errands.kill(pid)
	}()
	_ = json.NewEncoder(talk).Encode(outcome{Status: <-ended})
}

func (p *initProcess) startErrand(asked errand, output int, ended chan<- int) (pid int, err error) {
	p.errands.mu.Lock() // so that reap cannot come upon an unknown pid
	defer p.errands.mu.Unlock()
	if p.errands.over {
		return 0, ErrRunEnded
	}
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(null)
	env := policy.ParseEnv(p.Command.Env.List())
	maps.Copy(env, policy.ParseEnv(convert[string](asked.Env)))
	pid, err = syscall.ForkExec(string(asked.Path), convert[string](asked.Args), &syscall.ProcAttr{
		Dir: string(asked.Dir), Env: env.List(), Files: []uintptr{uintptr(null), uintptr(output), uintptr(output)},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		p.errands.running[pid] = ended
	}
	return pid, err
}

func (e *errands) kill(pid int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running[pid] != nil {
		_ = unix.Kill(-pid, unix.SIGKILL) // it may have just ended
	}
}

// reaped takes every process that init collects, but the harness.
func (e *errands) reaped(pid, status int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if ended := e.running[pid]; ended != nil {
		_ = unix.Kill(-pid, unix.SIGKILL) // mostly nothing is left
		delete(e.running, pid)
		ended <- status
	}
}

// end lets no other errand start, and kills every process.
func (e *errands) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.over = true
	clear(e.running)
	_ = unix.Kill(-1, unix.SIGKILL)
}
