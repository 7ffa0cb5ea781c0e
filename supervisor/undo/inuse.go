package undo

import "cmp"

// leaveFilesInUse blocks the work on each file that a process has open for writing. That process would
// overwrite what undo restores, or go on writing to a file that is no longer there.
func (p *plan) leaveFilesInUse() {
	for at, t := range p.tasks {
		if !t.blocked() {
			p.checkInUse(at.path(), t.found, &t.verdict)
			if t.to == nil && t.found.isSocket() && isBound(at.path()) {
				t.verdict = verdict{obstacle: InUse, note: "a process is listening on it"}
			}
			p.applyForce(&t.verdict)
		}
	}
	for _, r := range p.repairs {
		if !r.blocked() && r.content {
			p.checkInUse(r.object.home().path(), r.found, &r.verdict)
			p.applyForce(&r.verdict)
		}
	}
}

func (p *plan) checkInUse(path string, found state, v *verdict) {
	if !found.isRegular() {
		return
	}
	open := writersAt(path, found.inode)
	if open == noWriters {
		return
	}
	if p.writers == nil {
		p.writers = indexWriters()
	}
	if process := p.writers.describe(found.inode); process != "" || open == someWriters {
		*v = verdict{obstacle: InUse, note: cmp.Or(process, "a process that cannot be named") + " has it open for writing"}
	}
}
