package bpf

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// Quiet is how long after waking its reader the kernel sends routine events without waking it again.
const Quiet = time.Duration(traceLimitLIMIT_QUIET_MILLIS) * time.Millisecond

// Watched names the tasks that a Watch reports.
type Watched struct {
	Cgroup       *os.File
	InitPid      int // never reported
	MaxTasks     int
	SpareHarness bool // the first process to exec is never killed for passing MaxTasks
}

// Watch is the stream of one cgroup's task events. Only Wait and Expect may overlap other calls.
type Watch struct {
	cgroup   uint64
	key      [4]uint64
	runs     *ebpf.Map
	verdicts *ebpf.Map
	reader   *ringbuf.Reader
	record   ringbuf.Record
	wakeUps  *os.File
	owned    []io.Closer
}

// StartWatch needs root, and the Watch then works without.
func StartWatch(watched Watched) (*Watch, error) {
	w := &Watch{}
	if err := w.start(watched); err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

func (w *Watch) start(watched Watched) error {
	var cgroup, pidNamespace unix.Stat_t
	if err := errors.Join(unix.Fstat(int(watched.Cgroup.Fd()), &cgroup), unix.Stat("/proc/self/ns/pid", &pidNamespace)); err != nil {
		return fmt.Errorf("identify the cgroup and the pid namespace: %w", err)
	}
	w.cgroup = cgroup.Ino
	if err := binary.Read(rand.Reader, binary.LittleEndian, w.key[:]); err != nil {
		return err
	}

	object, err := pin("trace", _TraceBytes, attachForGood)
	if err != nil {
		return err
	}
	w.owned = append(w.owned, object.dir)
	if w.runs, err = object.openMap(traceMapRuns); err != nil {
		return err
	}
	w.owned = append(w.owned, w.runs)
	if w.verdicts, err = object.openMap(traceMapVerdicts); err != nil {
		return err
	}
	w.owned = append(w.owned, w.verdicts)
	slot, err := claimSlot(object)
	if err != nil {
		return err
	}
	w.owned = append(w.owned, slot.claim, slot.ring)
	forgetDeadRuns(object, w.runs, slot.number)
	if err := w.openRing(slot.ring); err != nil {
		return err
	}

	run := traceRun{Slot: slot.number, PidNs: uint32(pidNamespace.Ino), Init: uint32(watched.InitPid), MaxTasks: int32(min(watched.MaxTasks, 1<<30))}
	if watched.SpareHarness {
		run.SpareHarness = 1
	}
	return w.runs.Put(unsafe.Pointer(&w.cgroup), unsafe.Pointer(&run))
}

// attachForGood pins the links too. Attaching patches kernel text, and soon after a detach it also
// waits for an RCU grace period.
func attachForGood(loaded *ebpf.Collection, dir string) error {
	for _, name := range slices.Sorted(maps.Keys(loaded.Programs)) { // each before its twin
		attached, err := link.AttachTracing(link.TracingOptions{Program: loaded.Programs[name]})
		if err != nil {
			return fmt.Errorf("attach %s: %w", name, err)
		}
		if err := errors.Join(attached.Pin(filepath.Join(dir, name+"-link")), attached.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watch) openRing(ring *ebpf.Map) (err error) {
	if w.reader, err = ringbuf.NewReader(ring); err != nil {
		return err
	}
	w.owned = append(w.owned, w.reader)
	w.reader.SetDeadline(time.Unix(1, 0))
	for w.Pending() { // what a killed run left
		if err := w.read(); err != nil {
			return err
		}
	}

	// The reader's own wait returns while anything is unread, and holds its lock meanwhile. Go's
	// poller is edge-triggered, so it returns only when the program asks for it.
	fd, err := unix.FcntlInt(uintptr(ring.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	w.wakeUps = os.NewFile(uintptr(fd), "ring")
	w.owned = append(w.owned, w.wakeUps)
	return err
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

// Serve calls drain whenever the kernel asks for it, and once more when Quiet has passed. It
// returns after Interrupt.
func (w *Watch) Serve(drain func()) {
	conn, err := w.wakeUps.SyscallConn()
	if err != nil {
		return
	}
	straggler := time.AfterFunc(time.Hour, drain)
	defer straggler.Stop()
	_ = conn.Read(func(uintptr) bool { // ends only with Interrupt's error
		drain()
		straggler.Reset(Quiet + Quiet/4)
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

// Lost counts the events that found the ring full.
func (w *Watch) Lost() int {
	var run traceRun
	_ = w.runs.Lookup(unsafe.Pointer(&w.cgroup), unsafe.Pointer(&run)) // the entry stays until Close
	return int(run.Lost)
}

// Close stops the reports and frees the ring for another run.
func (w *Watch) Close() error {
	defer w.release()
	return w.runs.Delete(unsafe.Pointer(&w.cgroup))
}

func (w *Watch) release() {
	for _, resource := range w.owned {
		resource.Close()
	}
}
