// Package wire carries messages and file descriptors between the supervisor and the monitor, over Unix sockets.
// The monitor decodes them as root, so every field has a size limit. Package monitor defines the messages.
package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	// MaxMessage is the size of the largest message, which is a run's mounts and files.
	MaxMessage = 256 << 20
	packetSize = 8 << 10
	maxError   = 8 << 10
)

// A message is sent as packets. Each starts with one of these bytes, and the first has the descriptors.
const (
	partial byte = iota
	whole
	failure // whole, and the message is an Error
)

var buffers = sync.Pool{New: func() any { return new([packetSize]byte) }}

// Channel is one end of a SOCK_SEQPACKET pair. One goroutine may send while another receives.
type Channel int

// Pair makes both ends of a channel.
func Pair() (ours, theirs Channel, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	return Channel(pair[0]), Channel(pair[1]), err
}

// Close closes this end.
func (c Channel) Close() { unix.Close(int(c)) }

// Shutdown ends the channel for both sides, and wakes a Receive that waits.
func (c Channel) Shutdown() { _ = unix.Shutdown(int(c), unix.SHUT_RDWR) } // fails only if it has ended

// Extras is what the kernel passes along with a message; see linux.Packet.
type Extras struct {
	Fds []int
	Pid int
}

// Send sends a message with copies of the descriptors.
func (c Channel) Send(m Message, fds ...int) error { return c.SendWith(m, Extras{Fds: fds}) }

// SendWith is Send with a pid too.
func (c Channel) SendWith(m Message, extras Extras) error { return c.send(m, whole, extras) }

// SendError makes the other side's Receive fail with an *Error.
func (c Channel) SendError(err error) error {
	sent := &Error{Text: err.Error()}
	sent.Text = sent.Text[:min(len(sent.Text), maxError)]
	errors.As(err, &sent.Errno)
	return c.send(sent, failure, Extras{})
}

func (c Channel) send(m Message, last byte, extras Extras) error {
	data, err := Encode(m)
	for kind := partial; err == nil && kind == partial; extras = (Extras{}) {
		size := min(len(data), packetSize-1)
		if size == len(data) {
			kind = last
		}
		err = linux.Send(int(c), linux.Packet{Data: append([]byte{kind}, data[:size]...), Fds: extras.Fds, Pid: extras.Pid})
		data = data[size:]
	}
	return err
}

// Receive fills m from the next message, which may have at most limit bytes. The caller closes the descriptors.
func (c Channel) Receive(m Message, limit int) (extras Extras, err error) {
	var data []byte
	buffer, _ := buffers.Get().(*[packetSize]byte)
	defer buffers.Put(buffer)
	for first, kind := true, partial; err == nil && kind == partial; first = false {
		var packet linux.Packet
		if packet, err = linux.Receive(int(c), buffer[:]); err != nil {
			break
		}
		if first {
			extras = Extras{packet.Fds, packet.Pid}
		} else {
			linux.CloseAll(packet.Fds)
		}
		if cap(data)-len(data) < len(packet.Data) {
			data = slices.Grow(data, len(data)) // append would copy a large message four times over
		}
		switch kind, data = packet.Data[0], append(data, packet.Data[1:]...); {
		case kind == failure:
			err = decodeError(data)
		case len(data) > max(limit, 2*maxError):
			err = fmt.Errorf("a message is larger than %d bytes", limit)
		case kind != partial:
			err = Decode(data, m)
		}
	}
	if err != nil {
		linux.CloseAll(extras.Fds)
		return Extras{}, err
	}
	return extras, nil
}

// Error is a failure on the other side of a channel.
type Error struct {
	Text  string
	Errno unix.Errno // 0 if it was no system call's
}

func decodeError(data []byte) error {
	received := &Error{}
	if err := Decode(data, received); err != nil {
		return err
	}
	return received
}

// Fields implements Message.
func (e *Error) Fields(c *Codec) {
	text := []byte(e.Text)
	c.Bytes(&text, maxError)
	e.Text = string(text)
	Int(c, &e.Errno, 0, math.MaxInt16)
}

func (e *Error) Error() string { return e.Text }

func (e *Error) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}
