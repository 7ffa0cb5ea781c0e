package undo

import (
	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// remember notes a change that was made, for the changes to come.
func (j *Journal) remember(r *record, c *gate.Change, watch watch) {
	if r.has(flagHistory) {
		return
	}
	own := j.own.has(r.at.inode)
	j.noteDatabaseChange(r)
	switch r.kind {
	case kindMake:
		j.rememberMade(r, c)
	case kindWrite:
		j.noteSave(r)
		j.addPending(r.at, r, c, watch)
		if file := j.pending[r.at.inode]; c.Staged && file != nil {
			file.interval.markWritten() // or its copy would be gone by the time that it is replaced
		}
		if r.has(flagTruncates) && j.watcher != nil {
			// After a kill, an unread event of the supervisor's own would look like an outside write.
			j.readEvents()
			_ = j.storage.note(record{kind: kindAlive}) // so that the truncation is not the last record
		}
	case kindAlter:
		if last, known := j.saves.Peek(r.at.inode); known && j.pending[r.at.inode] == nil && last.mtime != r.at.mtime {
			j.saves.Remove(r.at.inode) // the result must not hide a change from outside
		}
		j.addPending(r.at, r, c, watch)
	case kindLink:
		if last, known := j.saves.Peek(r.at.inode); known && own && last.step == r.step && !last.copied {
			last.linked = true
			j.saves.Add(r.at.inode, last)
		}
	default:
		j.forgetName(r)
		j.followRename(r)
		if r.kind == kindMove && r.at.isRegular() && mayBeIndex(r.newPath) { // a prompt may replace it before its result
			fd, _, _ := openExactly(r.newPath, r.at.inode)
			j.keepResult(&resultJob{stamp: r.stamp, step: r.step, path: r.newPath, left: r.at, fd: fd, onlySum: true})
		}
	}
	j.counter.count(r, j.config.GitDirs, own)
	if step := r.step; j.counter.alarm {
		j.counter.alarm = false
		j.reports = append(j.reports, func() { j.config.ManyDeleted(step) })
	}
}

func (j *Journal) rememberMade(r *record, c *gate.Change) {
	var watch watch
	at := j.placeOf(&c.At)
	if c.Op == policy.OpCreate { // its descriptor saves looking the name up again
		at.dir, at.name = c.Opened, ""
		watch.handle, _ = j.watcher.mark(at.dir, at.name)
	}
	if watch.isNew = watch.handle != ""; !watch.isNew && r.at.isRegular() {
		watch = j.watchFile(&c.At)
	}
	made, err := at.look()
	if err != nil || !made.exists() {
		return
	}
	j.own.add(made.inode)
	j.step(r.step).made.add(made.inode)
	j.saves.Add(made.inode, lastSave{step: r.step, pid: r.pid})
	j.addPending(made, r, c, watch)
	// Only a file that was made without a name (O_TMPFILE) has content before the run gets its descriptor.
	if file := j.pending[made.inode]; file != nil && made.isRegular() && made.size > 0 && opensToWrite(c) {
		j.noteOutsideWrite(made.inode, file)
	}
}

// forgetName notes that a file has lost a name, and with its last one its inode number.
func (j *Journal) forgetName(r *record) {
	gone := r.victim()
	if !gone.exists() {
		return
	}
	if file := j.pending[gone.inode]; file != nil {
		j.loseName(file, r)
	}
	if !gone.isShared() {
		j.own.remove(gone.inode)
		j.step(r.step).made.remove(gone.inode)
		j.dropSpare(gone.inode)
	}
	j.saves.Remove(gone.inode)
}
