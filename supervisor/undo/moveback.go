package undo

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Most lone deletions are routine: the store holds the removed file itself, unchanged, and its name is free.
// A plan would find no obstacle, and the restorer would only rename the file, so these skip the plan. Whatever is
// unusual in any way, or fails here, is left to a plan, which explains it or finds another way.

// folderHandle keeps a folder of the host open while consecutive paths lie in it. It never widens a mode.
type folderHandle struct {
	path string // empty while none is open
	fd   int
}

func (f *folderHandle) placeOf(h *host, agentPath string) (at place, err error) {
	folder, name := path.Split(agentPath)
	if folder != f.path {
		f.close()
		if f.fd, err = openHost(path.Clean(folder), unix.O_PATH|unix.O_DIRECTORY); err != nil {
			return place{}, err
		}
		f.path = folder
	}
	return place{h, f.fd, name, agentPath}, nil
}

func (f *folderHandle) close() {
	if f.path != "" {
		unix.Close(f.fd)
		f.path = ""
	}
}

// routineCheck picks out the routine deletions. It changes nothing, so it can work ahead of the restorer.
type routineCheck struct {
	*plan
	folder  folderHandle
	content []byte
}

// separateRoutine takes over a list of lone deletions.
func (p *plan) separateRoutine(removals []record) loneRecords {
	check, batch := routineCheck{plan: p}, loneRecords{routine: removals[:0]}
	defer check.folder.close()
	for i := range removals {
		if check.passes(&removals[i]) {
			batch.routine = append(batch.routine, removals[i])
		} else {
			batch.others = append(batch.others, removals[i])
		}
	}
	return batch
}

func (c *routineCheck) passes(r *record) bool {
	if r.flags&(flagLinked|flagCopied|flagInUse) != flagLinked || r.at.attrs != "" || !c.isUnchanged(r) {
		return false
	}
	at, err := c.folder.placeOf(c.host, r.path)
	if err != nil {
		return errors.Is(err, unix.ENOENT) // in a preview, the folder is not back yet
	}
	return at.isFree() && (!hasWholePages(r.at) || at.member(walSuffix).isFree())
}

func (p place) isFree() bool {
	found, err := p.look()
	return err == nil && !found.exists()
}

// isUnchanged reports whether the store has the removed file as its record describes it.
func (c *routineCheck) isUnchanged(r *record) bool {
	file := c.store.place(saved{stamp: r.stamp, how: flagLinked})
	var stat unix.Stat_t
	if unix.Fstatat(file.dir, file.name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Ino != r.at.ino || !stateOf(&stat).same(r.at) {
		return false
	}
	switch {
	case c.rescue: // as in conditionOf
		return true
	case !r.has(flagSummed):
		return !c.end.isKnown || stamp(stat.Ctim.Nano()) <= c.lastChange()
	case r.at.size > chunkSize:
		return false
	}
	fd, err := unix.Openat(file.dir, file.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NOATIME|plainOpen, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	c.content = slices.Grow(c.content, int(r.at.size))
	n, err := unix.Read(fd, c.content[:r.at.size])
	return err == nil && int64(n) == r.at.size && checksum(0).add(0, c.content[:n]) == r.sum
}

// moveBack restores routine deletions, and returns those that it could not. It calls restored for each of the others.
// A file's result is written with the next file's record, so after a kill only the last record can lack one.
func (x *restorer) moveBack(removals []record, restored func(removal *record, at place)) (failed []record) {
	var folder folderHandle
	defer folder.close()
	for i := range removals {
		removal := &removals[i]
		at, err := folder.placeOf(x.host, removal.path)
		if err == nil {
			from := x.store.place(saved{stamp: removal.stamp, how: flagLinked})
			r := record{kind: kindMake, at: removal.at, recreates: removal.stamp, refers: removal.stamp}
			err = x.commit(r, at, func() error { return from.renameTo(at) })
		}
		if err != nil {
			failed = append(failed, *removal)
			continue
		}
		if len(x.storage.log.backlog) == 0 { // or the disk is full, and a rescue goes on without records
			x.storage.queue(&record{kind: kindResult, step: x.step, path: at.path, at: removal.at})
			x.keepResult(at, removal.at)
		}
		restored(removal, at)
		x.advance()
	}
	x.storage.writeQueued()
	return failed
}
