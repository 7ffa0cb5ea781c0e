package undo

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// endedName is the file that tells how a killed run ended. It is locked while the run's processes may be
// alive, and its modification time is zero. After a kill, once they are dead, the monitor adds the fanotify events that
// the supervisor has not read, then its event buffer, and sets the time.
const endedName = "ended"

func createEnded(folder string) (*os.File, error) {
	ended, err := os.OpenFile(filepath.Join(folder, endedName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return ended, errors.Join(unix.Flock(int(ended.Fd()), unix.LOCK_EX), os.Chtimes(ended.Name(), time.Time{}, time.Unix(0, 0)))
}

// newEventBuffer makes the memory that events are read into, in a file that the monitor keeps. Reading an event
// takes it from the kernel's queue, so a kill before it is recorded would otherwise lose it. The file starts with
// an event that has no mask and the supervisor's pid. The events in hand follow, and then zeros.
func newEventBuffer() (file *os.File, buffer []byte, err error) {
	const size = 16 << 10
	fd, err := unix.MemfdCreate("write-events", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	if err = unix.Ftruncate(fd, size); err == nil {
		buffer, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		unix.Close(fd)
		return nil, nil, err
	}
	binary.NativeEndian.PutUint32(buffer, unix.FAN_EVENT_METADATA_LEN)
	binary.NativeEndian.PutUint32(buffer[eventPidAt:], uint32(os.Getpid()))
	return os.NewFile(uintptr(fd), "write-events"), buffer[unix.FAN_EVENT_METADATA_LEN:], nil
}

// runEnd says which writes can be the run's, to a file that has no result.
type runEnd struct {
	time    stamp // none after it is; 0 if it is not known
	slack   stamp // for how long after its last record the run is taken to have lived
	running bool
	closed  bool // it ended cleanly, so the journal has every outside write
	isKnown bool // the run is over, and changed nothing after time or its last record

	outsideWrites    map[fileHandle]bool  // that the supervisor did not live to read
	unrecordedWrites map[fileHandle][]int // the pids in the events that it had read, and did not live to record
}

func (h *History) endOfRun() (end runEnd) {
	if h.storage.log.format == 1 { // it has a record every second while a file is open, and no other sign
		return runEnd{slack: stamp(2 * time.Second)}
	}
	// If the last records or events are lost, an outside write may be among them.
	unknown := runEnd{slack: -stamp(maxPollInterval)}
	head, _ := h.storage.log.readHeader()
	ended, err := os.Open(filepath.Join(h.storage.folder, endedName))
	if err != nil {
		return unknown
	}
	defer ended.Close()
	if head.Behind {
		return unknown
	} else if errors.Is(unix.Flock(int(ended.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return runEnd{time: stamp(time.Now().UnixNano()), running: true}
	}
	events, errRead := io.ReadAll(ended)
	found, err := stateOfFd(int(ended.Fd()))
	if errRead != nil || err != nil || found.mtime == 0 && !head.Closed {
		return unknown
	}
	end = runEnd{time: stamp(found.mtime), closed: head.Closed, isKnown: !h.storage.damaged}
	end.outsideWrites, end.unrecordedWrites = map[fileHandle]bool{}, map[fileHandle][]int{}
	supervisor, overflowed := 0, false
	parseEvents(events, func(event writeEvent) {
		switch {
		case event.mask == 0:
			supervisor = event.pid
		case event.mask&unix.FAN_MODIFY == 0:
			overflowed = overflowed || event.mask&unix.FAN_Q_OVERFLOW != 0
		case supervisor == 0 && event.pid == 0:
			end.outsideWrites[event.handle] = true
		case supervisor != 0 && event.pid != supervisor:
			end.unrecordedWrites[event.handle] = append(end.unrecordedWrites[event.handle], event.pid)
		}
	})
	if overflowed {
		return unknown
	}
	return end
}

// AwaitEnd is for a run whose supervisor has gone. It waits for the run's last processes, which can
// outlive a killed supervisor by a moment and go on writing.
func (h *History) AwaitEnd() {
	const patience = 10 * time.Second
	for deadline := time.Now().Add(patience); h.endOfRun().running && time.Now().Before(deadline); {
		time.Sleep(minPollInterval)
	}
}

// lastChange is the time after which a run that is known to be over changed nothing.
func (p *plan) lastChange() stamp { return max(p.alive, p.end.time) }

// checkUnfinished judges a file that has no result, because the run lives or was killed.
func (p *plan) checkUnfinished(o *object, found state, v *verdict) {
	var handle fileHandle
	_ = p.visit(o.home().path(), func(at place) (err error) { // a file without a handle was not watched
		handle, err = handleOf(at.dir, at.name)
		return err
	})
	// The supervisor itself causes an event by truncating a file for the run, or by setting an old time.
	mayBeSupervisors := o == p.truncating || stamp(found.mtime) < p.alive-stamp(time.Minute)
	base := p.objects[o]
	switch {
	case p.end.closed:
	case p.end.outsideWrites[handle] && !mayBeSupervisors:
		v.conflict(interference{both: true})
	case base.unwatched, slices.ContainsFunc(p.end.unrecordedWrites[handle], func(pid int) bool { return !p.pids[pid] }):
		v.conflict(interference{both: true})
		v.note = "the run had it open, and the journal does not say who wrote to it"
	case !p.end.running && base.open: // an outside write through memory would have shown only in its result
		v.note = "it was open when the run was killed, so check it; a redo brings this version back"
	}
}
