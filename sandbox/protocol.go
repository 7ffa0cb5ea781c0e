package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/privilege"
	"ack-run/sandbox/rootfs"
)

// The supervisor and init talk over a socket pair that nothing in the run can reach. Init gives up
// root before it reads its first message, and asks nothing of the supervisor: it only reports.
//
//	supervisor                    init
//	spec (on a pipe)       ->
//	                       <-     built: twin, run folder, [pty master]
//	launch: [fanotify]     ->
//	                       <-     gated: seccomp listener
//	                       <-     started
//	signal                 ->
//	errand: socket, output ->
//	                       <-     stopped
//	                       <-     exited: status
//
// Init may send failed at any point. When the supervisor's end closes, init kills the run.
type kind uint32

const (
	kindBuilt kind = iota + 1
	kindLaunch
	kindGated
	kindStarted
	kindSignal
	kindStopped
	kindExited
	kindFailed
	kindErrand
)

// The descriptors that init starts with, after stdio.
const (
	controlFd = 3 + iota
	specFd
	selfFd
)

const (
	headerSize = 8
	maxText    = 8 << 10
	maxFds     = 3
)

// spec is all that init is told.
type spec struct {
	Caller   privilege.Caller
	Root     rootfs.Spec
	Command  policy.Command
	Terminal *Terminal
}

// Terminal asks for a private pty.
type Terminal struct {
	Stdio [3]bool // which of stdin, stdout and stderr it stands in for
	Modes unix.Termios
	Size  unix.Winsize
}

type message struct {
	kind  kind
	value int // a signal or an exit status
	text  string
	fds   []int
}

// control is one end of the socket pair.
type control int

func (c control) send(m message) error {
	packet := binary.LittleEndian.AppendUint32(nil, uint32(m.kind))
	packet = binary.LittleEndian.AppendUint32(packet, uint32(m.value))
	packet = append(packet, m.text[:min(len(m.text), maxText)]...)
	var rights []byte
	if len(m.fds) > 0 {
		rights = unix.UnixRights(m.fds...)
	}
	return unix.Sendmsg(int(c), packet, rights, nil, unix.MSG_NOSIGNAL)
}

func (c control) receive() (message, error) {
	packet, rights := make([]byte, headerSize+maxText), make([]byte, unix.CmsgSpace(4*maxFds))
	size, rightsSize, _, _, err := unix.Recvmsg(int(c), packet, rights, unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EINTR), errors.Is(err, unix.ECONNRESET): // a reset comes ahead of queued messages
		return c.receive()
	case err != nil:
		return message{}, err
	case size < headerSize:
		return message{}, io.EOF
	}
	m := message{
		kind:  kind(binary.LittleEndian.Uint32(packet)),
		value: int(binary.LittleEndian.Uint32(packet[4:])),
		text:  string(packet[headerSize:size]),
	}
	if rightsSize > 0 {
		header, data, _, err := unix.ParseOneSocketControlMessage(rights[:rightsSize])
		if err != nil {
			return message{}, err
		}
		m.fds, err = unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
		return m, err
	}
	return m, nil
}

// expect receives a message of one kind, or turns init's failure into an error.
func (c control) expect(want kind) (message, error) {
	m, err := c.receive()
	switch {
	case err != nil:
		return m, fmt.Errorf("the sandbox's init process is gone: %w", err)
	case m.kind == kindFailed:
		return m, &InitError{Status: m.value, Text: m.text}
	case m.kind != want:
		return m, fmt.Errorf("init sent message %d in place of %d", m.kind, want)
	}
	return m, nil
}

// Exit statuses of a launch that failed.
const (
	StatusFailed        = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// InitError is init's report that the run could not start.
type InitError struct {
	Status int
	Text   string
}

func (f *InitError) Error() string { return f.Text }
