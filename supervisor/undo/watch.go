package undo

import (
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

const watchedEvents = unix.FAN_MODIFY | unix.FAN_CLOSE_WRITE

// watcher learns from fanotify which process writes to the pending files, and when it closes them.
type watcher struct {
	group  int
	wake   int // an eventfd that ends wait
	files  map[fileHandle]inode
	buffer []byte // outlives a kill; see newEventBuffer
}

// fileHandle is how fanotify names a file: the type and bytes of its handle.
type fileHandle string

// watch is what is known of a file just before the run opens or alters it.
type watch struct {
	isNew       bool        // a mark has just been placed
	handle      fileHandle  // empty if the file cannot be watched
	closes      *closeCount // in that case, if its closes can be counted
	heldOutside bool        // it cannot be watched, and another process has it open for writing, or may
}

// startWatching leaves the watcher nil if it fails. Files are then judged by their closes.
func (j *Journal) startWatching() (err error) {
	if j.ended, err = createEnded(j.storage.folder); err != nil {
		return err
	}
	unrecorded, buffer, err := newEventBuffer()
	if err != nil {
		return err
	}
	defer unrecorded.Close()
	group, err := j.config.WatchWrites(j.ended, unrecorded)
	if err != nil {
		return err
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		unix.Close(group)
		return err
	}
	j.watcher = &watcher{group: group, wake: wake, files: map[fileHandle]inode{}, buffer: buffer}
	go j.followEvents(j.watcher)
	return nil
}

// followEvents reads events as they come, so that a kill loses few, but at most once a poll interval.
func (j *Journal) followEvents(w *watcher) {
	defer unix.Close(w.wake)
	defer unix.Close(w.group)
	for w.wait() {
		j.inBackground(j.readEvents)
		time.Sleep(minPollInterval)
	}
}

// wait blocks until there is an event, and returns false after stop. It does not use Go's poller,
// which would wake a thread for every event.
func (w *watcher) wait() bool {
	fds := []unix.PollFd{{Fd: int32(w.wake), Events: unix.POLLIN}, {Fd: int32(w.group), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, -1) // after a signal, reading finds nothing
	return fds[0].Revents == 0
}

func (w *watcher) stop() {
	if w != nil {
		_, _ = unix.Write(w.wake, binary.NativeEndian.AppendUint64(nil, 1)) // fails only when the counter is full
	}
}

// add fails for another user's file that may not be read, and on a file system without file handles.
func (w *watcher) add(at place) (fileHandle, error) {
	handle, err := w.mark(at.dir, at.name)
	if errors.Is(err, unix.EACCES) {
		err = at.withRights(unix.S_IRUSR, func(string) (err error) {
			handle, err = w.mark(at.dir, at.name)
			return err
		})
	}
	return handle, err
}

// mark takes the name "" for the descriptor itself.
func (w *watcher) mark(dir int, name string) (fileHandle, error) {
	if w == nil {
		return "", errors.ErrUnsupported
	}
	handle, err := handleOf(dir, name)
	if err != nil {
		return "", err
	}
	// An evictable mark does not keep a file in memory if it is never removed.
	if err := unix.FanotifyMark(w.group, unix.FAN_MARK_ADD|unix.FAN_MARK_EVICTABLE|unix.FAN_MARK_DONT_FOLLOW, watchedEvents, dir, name); err != nil {
		return "", err
	}
	return handle, nil
}

func handleOf(dir int, name string) (fileHandle, error) {
	const forEventsOnly = 0x200 // AT_HANDLE_FID, from Linux 6.5, for a file system that cannot open by handle
	handle, _, err := unix.NameToHandleAt(dir, name, unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.EOPNOTSUPP) {
		handle, _, err = unix.NameToHandleAt(dir, name, unix.AT_EMPTY_PATH|forEventsOnly)
	}
	if err != nil {
		return "", err
	}
	return fileHandle(append(binary.NativeEndian.AppendUint32(nil, uint32(handle.Type())), handle.Bytes()...)), nil
}

// remove takes the name "" for the descriptor itself. A mark that stays causes only events that are ignored.
func (w *watcher) remove(dir int, name string) {
	_ = unix.FanotifyMark(w.group, unix.FAN_MARK_REMOVE|unix.FAN_MARK_DONT_FOLLOW, watchedEvents, dir, name)
}

// writeEvent is one or more writes or closes by one process. The kernel merges them while they wait.
type writeEvent struct {
	mask   uint64
	pid    int
	handle fileHandle
}

// read visits every event that is waiting.
func (w *watcher) read(visit func(writeEvent)) {
	const largestEvent = 256
	for {
		n, err := unix.Read(w.group, w.buffer)
		if err != nil {
			return
		}
		parseEvents(w.buffer[:n], visit)
		if clear(w.buffer[:n]); n <= len(w.buffer)-largestEvent {
			return
		}
	}
}

// The offsets of two fields in struct fanotify_event_metadata.
const eventMaskAt, eventPidAt = 8, 20

// parseEvents reads struct fanotify_event_metadata, each followed by a struct fanotify_event_info_fid.
func parseEvents(data []byte, visit func(writeEvent)) {
	const (
		lengthAt = unix.FAN_EVENT_METADATA_LEN + 12 // of the handle; before it are the info's header and the fsid
		handleAt = lengthAt + 4                     // its type, and then its bytes
	)
	order := binary.NativeEndian
	for len(data) >= unix.FAN_EVENT_METADATA_LEN {
		size := int(order.Uint32(data))
		if size < unix.FAN_EVENT_METADATA_LEN || size > len(data) {
			return
		}
		event := writeEvent{mask: order.Uint64(data[eventMaskAt:]), pid: int(int32(order.Uint32(data[eventPidAt:])))}
		if size >= handleAt {
			event.handle = fileHandle(data[handleAt:min(size, handleAt+4+int(order.Uint32(data[lengthAt:])))])
		}
		visit(event)
		data = data[size:]
	}
}

// watchBefore starts to watch the existing file that a change opens or alters, so that no write is
// missed between its copy and the change.
func (j *Journal) watchBefore(c *gate.Change) watch {
	found := stateOf(&c.At.Stat)
	changesInPlace := c.Op == policy.OpWrite || c.Op == policy.OpTruncate || c.Op == policy.OpChmod || c.Op == policy.OpTouch
	if !c.At.Exists || !found.isRegular() || !changesInPlace {
		return watch{}
	}
	if file := j.pending[found.inode]; file != nil {
		j.readEvents()
		return watch{handle: file.handle}
	}
	j.concludeIfReplaced(c.At.Path, found.inode)
	w := j.watchFile(&c.At)
	w.heldOutside = w.heldOutside || !w.isNew && writersAt(c.At.Path, found.inode) == someWriters
	return w
}

func (j *Journal) watchFile(entry *gate.Entry) watch {
	if j.storage == nil {
		return watch{}
	}
	if handle, err := j.watcher.add(j.placeOf(entry)); err == nil {
		return watch{isNew: true, handle: handle}
	}
	closes, err := j.closes.add(j.placeOf(entry))
	return watch{closes: closes, heldOutside: err != nil}
}

// readEvents brings the pending files up to date with the kernel's queue.
func (j *Journal) readEvents() {
	if j.closes.read(); j.watcher == nil {
		return
	}
	lastPid, inRun := -1, false
	j.watcher.read(func(event writeEvent) {
		if event.mask&unix.FAN_Q_OVERFLOW != 0 {
			j.distrustWatches()
			return
		}
		id, watched := j.watcher.files[event.handle]
		if !watched {
			return
		}
		if event.pid != lastPid {
			lastPid, inRun = event.pid, j.config.InRun(event.pid)
		}
		j.takeEvent(id, j.pending[id], event.mask, inRun)
	})
}

func (j *Journal) takeEvent(id inode, file *pendingFile, mask uint64, inRun bool) {
	switch {
	case mask&unix.FAN_MODIFY == 0, file.isSharedMemory():
	case inRun:
		file.interval.markWritten()
		j.noteAlive()
	default:
		j.noteOutsideWrite(id, file)
	}
	if mask&unix.FAN_CLOSE_WRITE == 0 {
		return
	}
	// The last close of one of the run's own descriptors can be another process's: a child of the supervisor has
	// copies of the gate's descriptors until its exec. So only a close too many shows an outsider.
	if inRun {
		file.opens = max(file.opens-1, 0)
	} else {
		file.otherCloses++
	}
	if file.otherCloses > file.opens || file.otherCloses > 0 && file.uncounted {
		file.heldOutside, file.otherCloses = true, 0
		j.noteUnwatched(id, file) // it may have written through memory
	}
	if inRun && file.opens == 0 {
		file.closed = time.Now()
	}
	if inRun && file.opens == 0 || file.otherCloses > 0 {
		j.pollSoon(file)
	}
}

// distrustWatches is for when events were lost. Any pending file that changes may then have an outside write.
func (j *Journal) distrustWatches() {
	clear(j.watcher.files)
	for id, file := range j.pending {
		file.handle, file.heldOutside = "", true
		j.noteUnwatched(id, file)
		j.pollSoon(file)
	}
}
