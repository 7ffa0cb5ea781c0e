package feedback

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/overlay/harness"
	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// A hook whose input takes longer, or is larger, starts as a process. So the supervisor never holds a large tool result.
const (
	inlineWait     = 10 * time.Millisecond
	maxInlineInput = 256 << 10
)

// inlineHooks tracks the hooks that are being answered at the gate.
type inlineHooks struct {
	count     atomic.Int32
	answering sync.RWMutex // read-held during an answer, but not during I/O on the run's descriptors
}

func (h *inlineHooks) close() { h.answering.Lock() }

// Intercept takes an exec that the policy allows, and reports whether it is a hook's whose line ends in
// policy.HookInline. The server then does the hook's work on its stdin and stdout, and fails the exec.
// A nil *Server takes none.
func (s *Server) Intercept(call *gate.Exec) bool {
	if s == nil || call.Path != policy.SelfPath || len(call.Argv) != 3 {
		return false
	}
	event := call.Argv[2]
	line := policy.HookCommand + " " + event
	if strings.Join(call.Argv, " ") != line || s.inline.count.Load() >= maxInFlight || s.shellLine(call.Tid) != line+policy.HookInline {
		return false
	}
	stdin, inErr := stream(call, unix.Stdin)
	stdout, outErr := stream(call, unix.Stdout)
	if inErr != nil || outErr != nil {
		stdin.Close()
		stdout.Close()
		return false
	}
	s.inline.count.Add(1)
	call.Later(func() *policy.Refusal {
		defer s.inline.count.Add(-1)
		defer stdout.Close()
		input, complete := takeInput(stdin)
		if stdin.Close(); !complete {
			return nil
		}
		s.answerInline(event, input, stdout)
		return gate.Unexplained
	})
	return true
}

func (s *Server) answerInline(event string, input []byte, stdout io.Writer) {
	var reply string
	output := harness.Hook(event, bytes.NewReader(input), func(request policy.HookRequest) string {
		if s.inline.answering.TryRLock() { // or the run has ended
			defer s.inline.answering.RUnlock()
			reply = s.answer(request)
		}
		return reply
	})
	if _, err := stdout.Write(append(output, '\n')); err != nil && reply != "" {
		s.putBack(reply)
	}
}

// stream duplicates one of the program's descriptors, which must be a pipe or a socket.
func stream(call *gate.Exec, fd int) (*os.File, error) {
	copied, err := call.Duplicate(fd)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(copied), "hook")
	if info, err := file.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		file.Close()
		return nil, errors.New("it is no pipe or socket")
	}
	return file, nil
}

// takeInput reads a stream once its writer has closed it. Otherwise it reads nothing.
func takeInput(file *os.File) (input []byte, complete bool) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, false
	}
	_ = raw.Control(func(fd uintptr) { // fails only once closed
		if closed, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, int(inlineWait.Milliseconds())); closed != 1 {
			return
		}
		if size, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ); err == nil && size <= maxInlineInput {
			input, complete = make([]byte, size), true
		}
	})
	size, _ := io.ReadFull(file, input) // a short read makes invalid JSON, as it would in the hook's process
	return input[:size], complete
}
