package undo

import (
	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// keepsMode reports whether a change sets the mode that its file has. It may still set an ACL.
func keepsMode(c *gate.Change) bool {
	return c.Op == policy.OpChmod && c.Mode&^unix.S_IFMT == c.At.Stat.Mode&^unix.S_IFMT
}

func truncates(c *gate.Change) bool { return c.Op == policy.OpTruncate || c.Flags&unix.O_TRUNC != 0 }

// needsRecord leaves out the calls that change no file. Of a harness's history, only the names are recorded.
func needsRecord(c *gate.Change, history bool) bool {
	switch c.Op {
	case policy.OpWrite, policy.OpTruncate:
		return !history && c.At.Stat.Mode&unix.S_IFMT == unix.S_IFREG
	case policy.OpTouch, policy.OpChmod:
		return !history
	case policy.OpRename: // between two names of one file, it does nothing
		return !c.To.Exists || stateOf(&c.At.Stat).inode != stateOf(&c.To.Stat).inode
	default:
		return true
	}
}

// describe fills in what a change is and what it finds. When the gate's own look is stale, it looks again.
func (j *Journal) describe(r *record, c *gate.Change, stale bool) (err error) {
	if r.at, err = j.stateAt(&c.At, stale); err != nil {
		return err
	}
	switch c.Op {
	case policy.OpCreate, policy.OpWrite, policy.OpTruncate:
		if r.kind = kindWrite; !r.at.exists() {
			r.kind, r.at = kindMake, state{mode: unix.S_IFREG}
			if r.has(flagHistory) && c.Flags&(unix.O_APPEND|unix.O_TRUNC) == unix.O_APPEND {
				r.flags |= flagAppends
			}
		}
	case policy.OpMkdir:
		r.kind, r.at = kindMake, state{mode: unix.S_IFDIR}
	case policy.OpSymlink:
		r.kind, r.at = kindMake, state{mode: unix.S_IFLNK}
	case policy.OpMknod:
		if r.kind, r.at = kindMake, (state{mode: c.Mode & unix.S_IFMT}); !r.at.exists() {
			r.at.mode = unix.S_IFREG
		}
	case policy.OpDelete:
		r.kind = kindRemove
	case policy.OpLink:
		r.kind = kindLink
	case policy.OpRename:
		if r.kind = kindMove; c.Flags&unix.RENAME_EXCHANGE != 0 {
			r.kind = kindSwap
		}
		r.over, err = j.stateAt(&c.To, stale)
	default:
		r.kind = kindAlter
	}
	if j.classify(r); deletesHistory(r, j.config.GitDirs) && !j.config.IsGit(c.Tid) {
		r.flags |= flagBehindGit
	}
	return err
}

func (j *Journal) placeOf(entry *gate.Entry) place {
	at := place{dir: entry.Dir, name: entry.Name, path: entry.Path}
	if j.storage != nil {
		at.host = j.storage.host
	}
	return at
}

func (j *Journal) stateAt(entry *gate.Entry, stale bool) (state, error) {
	switch {
	case stale:
		return j.placeOf(entry).look()
	case entry.Exists:
		return j.placeOf(entry).describe(&entry.Stat)
	}
	return state{}, nil
}
