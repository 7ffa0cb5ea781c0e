package session

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/wire"
	"ack-run/supervisor/console"
	"ack-run/supervisor/control"
	"ack-run/supervisor/feedback"
	"ack-run/supervisor/network/relay"
	"ack-run/supervisor/tracer"
)

const (
	// hangUpGrace is how long a command may take to end after its client has gone.
	hangUpGrace = 5 * time.Second
	// maxSteps is for how many of the latest steps a refusal still finds its session.
	maxSteps = 4096
)

// Config is the run that a Server starts commands in.
type Config struct {
	RunDir    string
	Workspace string
	Dir       string // the harness's working folder
	Box       *sandbox.Sandbox
	Tracer    *tracer.Tracer
	Flush     func() // delivers the events of all that has happened so far
}

// Server is safe for concurrent use.
type Server struct {
	config   Config
	dir      *os.File
	listener *net.UnixListener
	notices  *lru.Cache[policy.Step, *feedback.Queue]
}

// NewServer returns a Server that can already take events.
func NewServer() *Server {
	notices, _ := lru.New[policy.Step, *feedback.Queue](maxSteps) // fails only for a size below 1
	return &Server{notices: notices}
}

// Listen makes the socket. Clients wait until Serve.
func (s *Server) Listen(config Config) (err error) {
	s.config = config
	if s.dir, err = os.Open(config.RunDir); err != nil {
		return err
	}
	if s.listener, err = net.ListenUnix("unixpacket", address(s.dir)); err != nil {
		s.dir.Close()
		return fmt.Errorf("listen for `ack-run exec`: %w", err)
	}
	return nil
}

// Serve answers clients until Close. The harness must have started.
func (s *Server) Serve() {
	relay.AcceptAll(s.listener.AcceptUnix, func(conn *net.UnixConn) {
		if !control.IsOutsideRuns(s.listener, conn) {
			_ = conn.Close() // nothing was sent on it
		} else if client, err := channelOf(conn); err == nil {
			go s.serve(client)
		}
	})
}

// Close removes the socket.
func (s *Server) Close() error { return errors.Join(s.listener.Close(), s.dir.Close()) }

// Observe takes every event of the run. It returns true for one of a session, whose refusals are explained to the
// person there, and not to the model.
func (s *Server) Observe(event policy.Event) bool {
	notices, found := s.notices.Peek(event.Step)
	if found {
		notices.Observe(event)
	}
	return found
}

func (s *Server) serve(client wire.Channel) {
	defer client.Close()
	var asked request
	extras, err := client.Receive(&asked, maxMessage)
	if linux.CloseAll(extras.Fds); err != nil {
		return
	}
	stdio, err := s.openStreams(client, &asked)
	if err != nil {
		_ = client.SendError(err) // a client that is gone needs no answer
		return
	}
	lines := newLines(client)
	s.config.Flush() // or a port that the model has just been told of would not be explained again
	status, err := s.run(client, &asked, stdio, feedback.NewPrinter(lines.Print))
	s.config.Flush()
	end := report{last: true, status: status}
	if failure, ok := errors.AsType[*sandbox.StartError](err); ok {
		end.text, end.status = failure.Text, failure.Status
	} else if err != nil {
		end.text, end.status = err.Error(), sandbox.StatusFailed
	}
	lines.end(&end)
}

// openStreams sends the client its ends, and returns the command's. Two of those may be one descriptor.
func (s *Server) openStreams(client wire.Channel, asked *request) (stdio [3]int, err error) {
	stdio = [3]int{-1, -1, -1}
	var ends []int
	defer func() {
		if linux.CloseAll(ends); err != nil {
			closeStdio(stdio)
		}
	}()
	for _, stream := range asked.piped() {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return stdio, err
		}
		inner := min(stream, 1) // stdin gets the end to read from
		stdio[stream], ends = pipe[inner], append(ends, pipe[1-inner])
	}
	if asked.oneLog {
		stdio[unix.Stderr] = stdio[unix.Stdout]
	}
	if !asked.hasTerminal() {
		return stdio, client.Send(&wire.None{}, ends...)
	}
	master, slave, err := s.config.Box.OpenPty(&asked.terminal)
	if err != nil {
		return stdio, fmt.Errorf("open a terminal in the run: %w", err)
	}
	defer master.Close()
	for stream, onTerminal := range asked.terminal.Stdio {
		if onTerminal {
			stdio[stream] = slave
		}
	}
	return stdio, linux.Control(master, func(fd int) error { return client.Send(&wire.None{}, append(ends, fd)...) })
}

func closeStdio(stdio [3]int) {
	for fd := range map[int]bool{stdio[0]: true, stdio[1]: true, stdio[2]: true} {
		unix.Close(fd)
	}
}

// run closes stdio.
func (s *Server) run(client wire.Channel, asked *request, stdio [3]int, notices *feedback.Queue) (int, error) {
	command, err := s.command(asked)
	session := &tracer.Session{
		Argv: command.Args, Interactive: asked.terminal.Stdio[unix.Stdin],
		OnStep: func(step policy.Step) { s.notices.Add(step, notices) },
	}
	var process *sandbox.Process
	if err == nil {
		s.config.Tracer.Spawning(session, func() { process, err = s.config.Box.Spawn(command, stdio) })
	}
	if closeStdio(stdio); err != nil {
		return 0, err
	}
	defer process.Close()
	ended, forwarded := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(forwarded)
		s.forwardSignals(client, session)
		select {
		case <-ended:
		case <-time.After(hangUpGrace):
			process.Kill()
		}
	}()
	status, err := process.Wait()
	close(ended)
	_ = unix.Shutdown(int(client), unix.SHUT_RD) // fails only if the client has gone
	<-forwarded
	return status, err
}

// forwardSignals ends with SIGHUP once the client has gone.
func (s *Server) forwardSignals(client wire.Channel, session *tracer.Session) {
	for {
		var sent signalMessage
		extras, err := client.Receive(&sent, maxMessage)
		if linux.CloseAll(extras.Fds); err != nil {
			s.config.Tracer.Signal(session, unix.SIGHUP)
			return
		}
		s.config.Tracer.Signal(session, unix.Signal(sent.number))
	}
}

// command starts in the client's folder if that is in the project.
func (s *Server) command(asked *request) (command policy.Command, err error) {
	command = policy.Command{Args: asked.args, Dir: s.config.Dir, Env: policy.ParseEnv(asked.env)}
	if policy.Within(asked.dir, s.config.Workspace) {
		command.Dir = asked.dir
	}
	if len(command.Args) > 0 {
		command.Path, err = s.config.Box.LookPath(command.Dir, command.Args[0])
		return command, err
	}
	command.Path, err = s.config.Box.LookPath(command.Dir, cmp.Or(command.Env["SHELL"], "bash"), "bash", "/bin/sh")
	command.Args = []string{command.Path}
	return command, err
}

// lines sends reports without letting a client that does not read stall the run's events.
type lines struct {
	*console.Printer
	client wire.Channel

	mu    sync.Mutex
	ended bool
}

func newLines(client wire.Channel) *lines {
	l := &lines{client: client}
	l.Printer = console.NewPrinter(func(line string) { l.send(&report{text: line}) })
	return l
}

func (l *lines) send(next *report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended { // a process that outlives the command can still be refused something
		_ = l.client.Send(next) // a client that is gone needs none
		l.ended = next.last
	}
}

func (l *lines) end(last *report) {
	l.Close()
	l.send(last)
}
