package undo

// Adopt is for a file that the supervisor has rewritten or removed by itself, on the run's behalf. It keeps
// that from looking like a change from outside.
func (j *Journal) Adopt(hostPath string) {
	j.inBackground(func() {
		found, err := j.storage.lookAt(hostPath)
		if err != nil {
			return
		}
		for id, file := range j.pending {
			if file.path == hostPath && j.own.has(id) && found.exists() { // it stands in for a file that the run made
				j.own.remove(id)
				j.own.add(found.inode)
			}
			if id == found.inode || file.path == hostPath {
				file.interval.markWritten()
				j.removePending(id, file.start, noWriters)
			}
		}
		j.saves.Remove(found.inode)
		j.storage.noteInTime(record{kind: kindAdopt, path: hostPath, at: found})
		j.keepResult(&resultJob{stamp: j.storage.log.latest, path: hostPath, left: found, fd: -1})
	})
}

// Adopt is for a file that has been given the run's change after the run, and is otherwise as that left it.
// After an undo it does nothing, so the file counts as changed from outside, as it does after a failure.
func (h *History) Adopt(hostPath string) {
	if h.lock() != nil {
		return
	}
	defer h.storage.log.unlock()
	found, err := h.storage.lookAt(hostPath)
	if err != nil || h.storage.hasUndo || h.storage.note(record{kind: kindAdopt, path: hostPath, at: found}) != nil {
		return
	}
	results := newResultWriter(h.storage.store, maxResultSize, func(string) bool { return true })
	defer results.close()
	results.copy(resultJob{stamp: h.storage.log.latest, path: hostPath, left: found, fd: -1})
}
