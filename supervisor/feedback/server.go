package feedback

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

const (
	maxRequest  = 8 * policy.MaxHookLabel // JSON can make six bytes of one
	maxInFlight = 64
	ioTimeout   = 2 * time.Second // for reading a request, and for writing its reply
)

// Steps is told where tool calls begin and end.
type Steps interface {
	BeginStep(call, label string) policy.Step
	EndStep(call string)
	EndSteps()
}

// Config is what a Server works with.
type Config struct {
	Listener net.Listener
	Queue    *Queue
	Steps    Steps
	// Classify says whether a process is the harness itself, or a direct child of it.
	Classify func(pid int) (isHarness, isChild bool)
	// AtMoment is called before a step begins and after one has ended, in time to add to the Queue.
	AtMoment func(policy.Moment)
}

// Server answers hooks.
type Server struct {
	Config
	serving sync.WaitGroup
	inline  inlineHooks
	watches watches
	working atomic.Pointer[string] // the id of the last session without a transcript that called a tool
	silent  atomic.Pointer[string] // the last call, if no hook may come at its end
}

// Serve answers hooks until Close.
func Serve(config Config) *Server {
	s := &Server{Config: config}
	s.serving.Go(s.accept)
	return s
}

// Close stops the server. Call it after the run's processes have ended.
func (s *Server) Close() error {
	err := s.Listener.Close()
	s.watches.endAll()
	s.serving.Wait()
	s.inline.close()
	return err
}

func (s *Server) accept() {
	inFlight := make(chan struct{}, maxInFlight)
	for {
		conn, err := s.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		// Other processes are refused before they count towards the limit, or they could starve the real hooks.
		if !s.isHook(linux.PeerPid(conn)) || len(inFlight) == maxInFlight {
			conn.Close()
			continue
		}
		inFlight <- struct{}{}
		s.serving.Go(func() {
			defer func() { conn.Close(); <-inFlight }()
			s.serve(conn)
		})
	}
}

// isHook accepts the harness itself, and a hook command that it started, directly or through a shell
// that was given nothing else to do. Nothing that a tool call starts in turn passes.
func (s *Server) isHook(pid int) bool {
	isHarness, isChild := s.Classify(pid)
	if isHarness {
		return true
	}
	line := strings.Join(commandLine(pid), " ")
	if !strings.HasPrefix(line, policy.HookCommand+" ") {
		return false
	}
	return isChild || strings.TrimSuffix(s.shellLine(pid), policy.HookInline) == line
}

// shellLine returns the line that a process's parent runs, if that is a shell which the harness started.
func (s *Server) shellLine(pid int) string {
	parent := linux.ReadStatus(pid).Int("PPid")
	shell := commandLine(parent)
	if _, isChild := s.Classify(parent); !isChild || len(shell) < 3 {
		return ""
	}
	last := len(shell) - 1
	if !slices.ContainsFunc(policy.HookShellOptions(), func(options []string) bool { return slices.Equal(options, shell[1:last]) }) {
		return ""
	}
	return shell[last]
}

// commandLine returns the start of a process's arguments, which is enough to recognise a hook.
func commandLine(pid int) []string {
	file, err := os.Open(linux.ProcPath(pid, "cmdline"))
	if err != nil {
		return nil
	}
	defer file.Close()
	start := make([]byte, 512)
	n, _ := file.Read(start) // a process that has ended reads as empty
	return strings.Split(strings.TrimSuffix(string(start[:n]), "\x00"), "\x00")
}

func (s *Server) serve(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(ioTimeout)) // fails only when closed, and then so does the read
	line, err := bufio.NewReader(io.LimitReader(conn, maxRequest)).ReadBytes('\n')
	var request policy.HookRequest
	if err != nil || json.Unmarshal(line, &request) != nil {
		return
	}
	reply := s.answer(request)
	_ = conn.SetDeadline(time.Now().Add(ioTimeout))
	if _, err := io.WriteString(conn, reply); err != nil && reply != "" {
		s.putBack(reply)
	}
}

// putBack has the next hook bring a reply whose own hook has given up.
func (s *Server) putBack(reply string) { s.Queue.Tell(strings.TrimPrefix(reply, heading)) }

// isBackgroundSession recognises a session that the harness runs beside the user's, for example to
// choose a title. It has no transcript and calls no tool. Its turns begin and end in the middle of the
// real session's steps, so it must neither end those nor take their notices.
func (s *Server) isBackgroundSession(request policy.HookRequest) bool {
	if request.Unrecorded == "" {
		return false
	} else if request.Moment != policy.MomentIdle && request.Moment != policy.MomentStop {
		s.working.Store(&request.Unrecorded)
	}
	working := s.working.Load()
	return working == nil || *working != request.Unrecorded
}

// beginCall also ends an earlier call whose own end has not been announced.
func (s *Server) beginCall(request policy.HookRequest) {
	if earlier := s.silent.Load(); earlier != nil && *earlier == request.Call {
		return
	} else if earlier != nil {
		s.silent.Store(nil)
		s.watches.end(*earlier)
		s.Steps.EndStep(*earlier)
	}
	s.AtMoment(policy.MomentBefore)
	if s.Steps.BeginStep(request.Call, request.Label); request.Silent {
		s.silent.Store(&request.Call)
	}
}

func (s *Server) answer(request policy.HookRequest) string {
	if s.isBackgroundSession(request) {
		return ""
	}
	switch request.Moment {
	case policy.MomentBefore:
		s.beginCall(request)
		return ""
	case policy.MomentWatch:
		return s.watch(request.Call)
	case policy.MomentAfter:
		s.watches.end(request.Call)
		s.Steps.EndStep(request.Call)
		if request.Silent {
			s.silent.Store(nil)
		}
	case policy.MomentIdle, policy.MomentTurn, policy.MomentStop:
		s.watches.endAll()
		s.Steps.EndSteps()
		s.silent.Store(nil)
	default:
		return ""
	}
	s.AtMoment(request.Moment)
	if request.Moment == policy.MomentTurn {
		s.Steps.BeginStep("", "the model's tool calls")
	}
	return s.Queue.Take()
}
