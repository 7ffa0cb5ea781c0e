package bpf

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// Quiet limits wake-ups: after the eBPF program has woken the reader, it queues routine events for this long
// without waking it again.
const Quiet = time.Duration(traceLimitLIMIT_QUIET_MILLIS) * time.Millisecond

// Watch is the supervisor's side of a Slot: the stream of one cgroup's task events. It needs no
// privilege. Only Serve, Expect and ReadCreator may overlap other calls.
type Watch struct {
	cgroup   uint64
	key      hashKey
	ring     *ebpf.Map
	verdicts *ebpf.Map
	reader   *ringbuf.Reader
	record   ringbuf.Record
	wakeUps  *os.File

	readCreator int
}

// OpenWatch takes over the descriptors of a Slot. cgroup is the id of the traced cgroup.
func OpenWatch(cgroup uint64, ring, verdicts, readCreator int) (_ *Watch, err error) {
	w := &Watch{cgroup: cgroup, key: newHashKey(), readCreator: readCreator}
	if w.ring, err = ebpf.NewMapFromFD(ring); err != nil {
		return nil, err
	}
	if w.verdicts, err = ebpf.NewMapFromFD(verdicts); err != nil {
		return nil, err
	}
	if w.reader, err = ringbuf.NewReader(w.ring); err != nil {
		return nil, err
	}
	w.reader.SetDeadline(time.Unix(1, 0))
	for w.Pending() { // what a killed run left
		if err := w.read(); err != nil {
			return nil, err
		}
	}

	// The reader's own wait returns while anything is unread, and holds its lock meanwhile. Go's
	// poller is edge-triggered, so it returns only when the program asks for it.
	fd, err := unix.FcntlInt(uintptr(ring), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	w.wakeUps = os.NewFile(uintptr(fd), "ring")
	return w, err
}

// Pending reports, with no system call, whether Next has something.
func (w *Watch) Pending() bool { return w.reader.AvailableBytes() > 0 }

func (w *Watch) read() error {
	if err := w.reader.ReadInto(&w.record); err != nil {
		return fmt.Errorf("read the ring buffer: %w", err)
	}
	return nil
}

// Next returns the oldest unread event, and never waits.
func (w *Watch) Next() (TaskEvent, bool) {
	for w.Pending() && w.read() == nil {
		if event, cgroup := decodeTask(w.record.RawSample); cgroup == w.cgroup {
			return event, true
		}
	}
	return TaskEvent{}, false
}

// Serve calls drain whenever the kernel asks for it, which it does at most once in Quiet for routine
// events, and not at all if they have been read by then. It returns after Interrupt.
func (w *Watch) Serve(drain func()) {
	conn, err := w.wakeUps.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(uintptr) bool { // ends only with Interrupt's error
		drain()
		return false
	})
}

// Interrupt ends Serve.
func (w *Watch) Interrupt() { _ = w.wakeUps.SetReadDeadline(time.Unix(1, 0)) }

// Expect announces a process's next exec. The kernel kills it if it turns out to be another.
func (w *Watch) Expect(pid int, filename string, argv []string) error {
	key, verdict := traceProcessKey{Cgroup: w.cgroup, Pid: uint64(pid)}, newVerdict(w.key, filename, argv)
	return w.verdicts.Put(unsafe.Pointer(&key), unsafe.Pointer(&verdict))
}

// Close releases the descriptors.
func (w *Watch) Close() error {
	return errors.Join(w.wakeUps.Close(), w.reader.Close(), w.ring.Close(), w.verdicts.Close(), unix.Close(w.readCreator))
}
