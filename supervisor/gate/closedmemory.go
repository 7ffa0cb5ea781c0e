package gate

import (
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/monitor"
)

// readClosedPage fills t.page for a thread that is not dumpable.
func (t *thread) readClosedPage(start uint64) error {
	if t.gate.threaded.read(t.tid, &t.page, start) {
		return nil
	}
	if t.memoryFd == 0 {
		status := t.status()
		pid, threads := status.Int("Tgid"), status.Int("Threads")
		fd, err := t.inspect(monitor.Memory, 0)
		if err != nil {
			return err
		}
		if t.memoryFd = fd; threads > 1 {
			t.gate.threaded.keep(t, pid)
		}
	}
	return when(!readPage(t.memoryFd, &t.page, start), unix.EFAULT)
}

func readPage(memory int, page *[pageSize]byte, start uint64) bool {
	size, _ := unix.Pread(memory, page[:], int64(start))
	return size == pageSize
}

// processMemory keeps open the memory of one non-dumpable process with threads, which is mostly the harness.
// Asking the Inspector costs more than most calls do.
//
// A process with one thread is never kept: it may be the child of a vfork, whose memory is its parent's.
type processMemory struct {
	mu            sync.RWMutex
	pid           int // 0 if there is none
	pidfd, memory int
}

// has reports whether a thread is of the kept process. The pidfd shows that no other has taken its pid.
func (m *processMemory) has(tid int) bool {
	return m.pid != 0 && unix.Tgkill(m.pid, tid, 0) == nil && unix.PidfdSendSignal(m.pidfd, 0, nil, 0) == nil
}

func (m *processMemory) read(tid int, page *[pageSize]byte, start uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.has(tid) && readPage(m.memory, page, start)
}

// keep copies t.memoryFd. A failure only costs time.
func (m *processMemory) keep(t *thread, pid int) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	memory := -1
	if t.waiting() { // so the pidfd is of the thread's process
		memory, _ = unix.FcntlInt(uintptr(t.memoryFd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if memory < 0 {
		unix.Close(pidfd)
		return
	}
	m.release()
	m.pid, m.pidfd, m.memory = pid, pidfd, memory
}

// forget is for a thread that makes an exec, which gives its process other memory.
func (m *processMemory) forget(tid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.has(tid) {
		m.release()
	}
}

func (m *processMemory) release() {
	if m.pid != 0 {
		unix.Close(m.pidfd)
		unix.Close(m.memory)
		m.pid = 0
	}
}
