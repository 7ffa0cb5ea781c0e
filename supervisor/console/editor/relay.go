// Package editor keeps an agent from acting through the editor that started it.
//
// Editors talk to agents on stdin and stdout, with one JSON message on a line: over the Agent Client Protocol, or
// over Claude Code's own control protocol. Both let the agent ask the editor, which is outside the sandbox, to read and
// write files and to run things. When the client's first message opens one of them, a Relay takes those offers out
// of it, and from then on passes only a closed list of calls. Any other traffic on stdin and stdout stays byte for
// byte as it is. See docs/editors.md.
package editor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	maxLine       = 64 << 20 // a prompt may hold images
	maxInitialize = 64 << 10
	// initializeWait is how long the rest of the client's first message is waited for.
	initializeWait = 2 * time.Second
)

// Config is what a Relay needs.
type Config struct {
	Refused func(method string) // a call was not passed on
	Omitted func(what string)   // the agent was not offered something of the editor's
	HungUp  func()              // the editor has closed both stdin and stdout

	// ClaudeApp says that the client is one of Claude Code's own, such as its VS Code extension. Other clients of its
	// control protocol are the user's programs, which chose the tools and hooks that they offer.
	ClaudeApp bool
	// SeesWhole reports whether the run may read all that the editor finds at a path.
	SeesWhole func(path string) bool
	// Folder returns the name that the run has for the folder of a session.
	Folder func(dir string) string
}

// Relay stands between the process's stdin and stdout and their real ends. A nil *Relay does nothing.
type Relay struct {
	protocol atomic.Int32
	dialects map[protocol]dialect
	Config

	saved    map[int]*os.File // the real ends, by the descriptor that they had
	input    *input
	toAgent  *lineWriter
	toEditor *lineWriter
	relays   sync.WaitGroup
}

// lineWriter keeps the lines of two writers from mixing.
type lineWriter struct {
	mu   sync.Mutex
	file *os.File
}

func (w *lineWriter) Write(lines []byte) (int, error) {
	if len(lines) == 0 {
		return 0, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.file.Write(lines)
}

// Start replaces stdin and stdout with pipes, for the run to inherit, unless it is already clear that
// no editor is at their other end. Then it returns nil, and the run gets the real ones.
func Start(config Config) (*Relay, error) {
	var stdin, stdout, stderr unix.Stat_t
	isStream := func(fd int, info *unix.Stat_t) bool {
		return unix.Fstat(fd, info) == nil && (info.Mode&unix.S_IFMT == unix.S_IFIFO || info.Mode&unix.S_IFMT == unix.S_IFSOCK)
	}
	if !isStream(unix.Stdin, &stdin) || !isStream(unix.Stdout, &stdout) {
		return nil, nil //nolint:nilnil // no editor is no error
	}
	outputs := []int{unix.Stdout}
	if isStream(unix.Stderr, &stderr) && stderr.Dev == stdout.Dev && stderr.Ino == stdout.Ino {
		outputs = append(outputs, unix.Stderr) // or it would be a way around
	}
	r, err := start(unix.Stdin, stdin.Mode&unix.S_IFMT == unix.S_IFIFO, outputs, config)
	if err != nil {
		return nil, fmt.Errorf("watch stdin for an editor: %w", err)
	}
	return r, nil
}

func start(stdin int, isPipe bool, outputs []int, config Config) (_ *Relay, err error) {
	r := &Relay{Config: config, saved: map[int]*os.File{}}
	r.dialects = map[protocol]dialect{agentClient: acp{folder: config.Folder}, claudeControl: &control{Config: config, asked: map[string]question{}}}
	if r.input, err = newInput(stdin, isPipe); err != nil {
		return nil, err
	}
	waiting, ended := r.input.peek(make([]byte, maxInitialize))
	if r.protocol.Store(int32(r.detect(waiting, ended != nil))); r.is(other) {
		r.input.close()
		return nil, nil //nolint:nilnil // as in Start
	}
	agentIn, toAgent, inErr := os.Pipe()
	fromAgent, agentOut, outErr := os.Pipe()
	defer agentIn.Close()
	defer agentOut.Close()
	err = errors.Join(inErr, outErr, r.divert(stdin, agentIn))
	for _, fd := range outputs {
		err = errors.Join(err, r.divert(fd, agentOut))
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	r.input.fd = descriptor(r.saved[stdin])
	r.toAgent, r.toEditor = &lineWriter{file: toAgent}, &lineWriter{file: r.saved[outputs[0]]}
	r.relays.Go(func() {
		r.relayInput()
		if toAgent.Close(); r.dialect() != nil {
			if _, err := r.input.await(descriptor(r.toEditor.file), 0, -1); err == nil { // poll always reports a hang-up
				r.HungUp()
			}
		}
	})
	r.relays.Go(func() {
		defer fromAgent.Close() // so that the agent learns of a reader that has gone
		r.relayOutput(fromAgent)
	})
	return r, nil
}

func (r *Relay) divert(fd int, pipe *os.File) error {
	saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	r.saved[fd] = os.NewFile(uintptr(saved), "stdio")
	return unix.Dup3(int(pipe.Fd()), fd, 0)
}

// descriptor is File.Fd without its change of the blocking mode.
func descriptor(file *os.File) (fd int) {
	_ = linux.Control(file, func(open int) error { fd = open; return nil }) // the file is open
	return fd
}

func (r *Relay) detect(input []byte, final bool) protocol {
	if found := detect(input, final); found != claudeControl || r.ClaudeApp {
		return found
	}
	return other
}

func (r *Relay) is(p protocol) bool { return r.protocol.Load() == int32(p) }

// dialect is nil unless the client is known to be an editor.
func (r *Relay) dialect() dialect { return r.dialects[protocol(r.protocol.Load())] }

// relayInput ends with the input, with the agent, or at Stop. None of those needs a report.
func (r *Relay) relayInput() {
	if r.is(unknown) && r.awaitProtocol() != nil {
		return
	}
	if r.is(other) {
		_ = r.input.lend(descriptor(r.toAgent.file))
		return
	}
	r.relayLines(r.input, r.dialect().forAgent, r.toAgent, r.toEditor)
}

func (r *Relay) awaitProtocol() error {
	if _, err := r.input.await(r.input.fd, unix.POLLIN, -1); err != nil {
		return err
	}
	buffer, deadline := make([]byte, maxInitialize), time.Now().Add(initializeWait)
	for final := false; ; {
		waiting, err := r.input.peek(buffer)
		if found := r.detect(waiting, final || err != nil || len(waiting) == len(buffer)); found != unknown {
			r.protocol.Store(int32(found))
			return nil
		}
		// Input that is only peeked at stays readable, so poll cannot wait for more of it.
		hungUp, err := r.input.await(r.input.fd, unix.POLLRDHUP, 5)
		if err != nil {
			return err
		}
		final = hungUp != 0 || time.Now().After(deadline)
	}
}

func (r *Relay) relayLines(from io.Reader, pass func(object) object, receiver, sender io.Writer) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		result := filterLine(lines.Bytes(), r.dialect(), pass)
		for _, method := range result.refused {
			r.Refused(method)
		}
		_, _ = sender.Write(result.reply) // a sender that no longer reads may still have things to say
		if _, err := receiver.Write(result.forward); err != nil {
			return
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		fmt.Fprintf(os.Stderr, "ack-run: error: a message between the editor and the agent is longer than %d MiB\n", maxLine>>20)
	}
}

func (r *Relay) relayOutput(fromAgent *os.File) {
	var pending []byte // output that may turn out to be a call
	for chunk := make([]byte, 64<<10); ; {
		size, err := fromAgent.Read(chunk)
		pending = append(pending, chunk[:size]...)
		switch rest := io.MultiReader(bytes.NewReader(pending), fromAgent); {
		case r.dialect() != nil:
			r.relayLines(rest, r.dialect().forEditor, r.toEditor, r.toAgent)
			return
		case r.is(other):
			_, _ = io.Copy(r.toEditor, rest)
			return
		}
		var ready []byte
		ready, pending = screen(pending, len(pending)-size, err != nil || len(pending) > maxLine)
		if _, failure := r.toEditor.Write(ready); failure != nil || err != nil {
			return
		}
	}
}

// screen handles output that comes before any input. It returns what can go on, and what must wait:
// an unfinished line that begins like a message. The first seen bytes are known to hold no line end.
func screen(output []byte, seen int, final bool) (ready, pending []byte) {
	for len(output) > 0 {
		end := seen + bytes.IndexByte(output[seen:], '\n') + 1
		if end == seen {
			if end = len(output); !final && isUnfinishedMessage(output) {
				break
			}
		}
		if line := output[:end]; !bytes.ContainsRune(line, '{') || beforeInitialize(line) {
			ready = append(ready, line...)
		}
		output, seen = output[end:], 0
	}
	return ready, output
}

func isUnfinishedMessage(line []byte) bool {
	start := bytes.TrimLeft(line, " \t\r[\ufeff")
	return bytes.HasPrefix(start, []byte("{")) && (!bytes.ContainsAny(line[len(line)-1:], "}]") || !json.Valid(line))
}

// Stop puts the real stdin and stdout back, once all output has gone through. Every program that got
// the pipes must have ended.
func (r *Relay) Stop() {
	if r == nil || r.input == nil {
		return
	}
	r.input.interrupt()
	for fd, end := range r.saved {
		_ = unix.Dup3(descriptor(end), fd, 0) // both are open
	}
	r.relays.Wait()
	for _, end := range r.saved {
		end.Close()
	}
	r.input.close()
	r.input = nil
}
