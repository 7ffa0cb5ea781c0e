package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Traced names the tasks whose events go to a Slot.
type Traced struct {
	UID          int    // the caller, whose supervisor gets the slot's maps
	Cgroup       uint64 // its id
	PidNamespace uint32 // the inode of the namespace in which ids are reported
	InitPid      int    // never reported
	MaxTasks     int
	SpareHarness bool // the first process to exec is never killed for passing MaxTasks
}

// Slot is root's side of tracing one run: a ring buffer and a map of verdicts, which the run's supervisor uses
// through a Watch. Giving the programs a new map waits for an RCU grace period, so slots are kept for reuse. There
// are as many as there have ever been concurrent runs.
type Slot struct {
	Ring, Verdicts *ebpf.Map
	ReadCreator    int // the program

	object *pinned
	runs   *ebpf.Map
	cgroup uint64
	number uint32
	claim  *os.File // locked; the kernel releases the lock when the monitor exits
}

// ClaimSlot starts the tracing. It needs root. The descriptors last as long as the process.
func ClaimSlot(traced Traced) (_ *Slot, err error) {
	s := &Slot{cgroup: traced.Cgroup}
	if s.object, err = pin("trace", _TraceBytes, attachForGood); err != nil {
		return nil, err
	}
	if s.runs, err = s.object.openMap(traceMapRuns); err != nil {
		return nil, err
	}
	if s.ReadCreator, err = openPinned(s.object.path(traceProgReadCreator)); err != nil {
		return nil, err
	}
	if err := s.lockFree(); err != nil {
		return nil, err
	}
	s.forgetDeadRuns()
	if s.Ring, err = s.mapOf(traced.UID, traceMapRings, &ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: uint32(traceLimitLIMIT_RING)}); err != nil {
		return nil, err
	}
	s.Verdicts, err = s.mapOf(traced.UID, traceMapVerdicts, &ebpf.MapSpec{
		Type: ebpf.LRUHash, MaxEntries: uint32(traceLimitLIMIT_VERDICTS),
		KeySize: uint32(unsafe.Sizeof(traceProcessKey{})), ValueSize: uint32(unsafe.Sizeof(traceVerdict{})),
	})
	if err != nil {
		return nil, err
	}
	run := traceRun{Slot: s.number, PidNs: traced.PidNamespace, Init: uint32(traced.InitPid), MaxTasks: int32(min(traced.MaxTasks, 1<<30))}
	if traced.SpareHarness {
		run.SpareHarness = 1
	}
	return s, s.runs.Put(unsafe.Pointer(&s.cgroup), unsafe.Pointer(&run))
}

// attachForGood pins the links too. Attaching patches kernel text, and soon after a detach it also
// waits for an RCU grace period.
func attachForGood(loaded *ebpf.Collection, dir string) error {
	for _, name := range slices.Sorted(maps.Keys(loaded.Programs)) { // each before its second copy; see trace.bpf.c
		if name == traceProgReadCreator {
			continue
		}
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

func (s *Slot) dirOf(number uint32) string { return s.object.path("slot-" + strconv.Itoa(int(number))) }

func (s *Slot) lock(number uint32) (*os.File, error) {
	return lockFolder(s.dirOf(number), unix.LOCK_EX|unix.LOCK_NB)
}

// lockFree takes the first slot that no run holds.
func (s *Slot) lockFree() (err error) {
	for s.number = range uint32(traceLimitLIMIT_RUNS) {
		if err := os.Mkdir(s.dirOf(s.number), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if s.claim, err = s.lock(s.number); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
	}
	return fmt.Errorf("%d runs are under way, which is the limit", traceLimitLIMIT_RUNS)
}

// mapOf returns the slot's entry in a table of maps. One that another user has had is replaced,
// because their supervisor may have kept a descriptor of it.
func (s *Slot) mapOf(uid int, table string, spec *ebpf.MapSpec) (*ebpf.Map, error) {
	prefix := filepath.Join(s.claim.Name(), table+"-")
	own, err := ebpf.LoadPinnedMap(prefix+strconv.Itoa(uid), nil)
	if !errors.Is(err, fs.ErrNotExist) {
		return own, err
	}
	others, _ := filepath.Glob(prefix + "*") // the pattern is valid
	for _, other := range others {
		if err := os.Remove(other); err != nil {
			return nil, err
		}
	}
	all, err := s.object.openMap(table)
	if err != nil {
		return nil, err
	}
	defer all.Close() //nolint:errcheck // only a descriptor
	if own, err = ebpf.NewMap(spec); err != nil {
		return nil, err
	}
	if err := all.Put(s.number, own); err != nil {
		return nil, err
	}
	return own, own.Pin(prefix + strconv.Itoa(uid))
}

// forgetDeadRuns removes the entries of runs whose monitors were killed.
func (s *Slot) forgetDeadRuns() {
	var cgroup uint64
	var run traceRun
	slots := map[uint64]uint32{}
	for entries := s.runs.Iterate(); entries.Next(&cgroup, &run); {
		slots[cgroup] = run.Slot
	}
	for cgroup, number := range slots {
		if number == s.number {
			_ = s.runs.Delete(cgroup) // another launch may have been first
		} else if claim, err := s.lock(number); err == nil {
			_ = s.runs.Delete(cgroup)
			claim.Close()
		}
	}
}

// Lost counts the events that found the ring full.
func (s *Slot) Lost() int {
	var run traceRun
	_ = s.runs.Lookup(unsafe.Pointer(&s.cgroup), unsafe.Pointer(&run)) // the entry stays until Release
	return int(run.Lost)
}

// Release stops the tracing and frees the slot for another run.
func (s *Slot) Release() error {
	defer s.object.close()
	defer s.claim.Close()
	return s.runs.Delete(unsafe.Pointer(&s.cgroup))
}
