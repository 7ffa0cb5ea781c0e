package undo

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	// headroom is the space that a copy of more than smallFile leaves free for the work itself.
	headroom  = 64 << 20
	smallFile = 1 << 20
	// maxSummedClone is the largest reflink that gets a checksum, for which all of it must be read.
	maxSummedClone = 256 << 20

	copySuffix = ".copy"
)

var errTooLarge = errors.New("it is larger than undo.fileSize")

// copyLimit is the most data that may be copied for one file. A reflink has no limit.
type copyLimit struct {
	overwritten int64 // for a file that is changed in place, or removed from another file system
	linked      int64 // for a removed file that the store holds already, but that someone can still write to
}

// store is the folder of saved files. Each is named after its record, and is either the removed
// file itself, held by a hard link, or a copy.
type store struct {
	*host
	dir int
}

// saved is one file in the store.
type saved struct {
	stamp stamp
	how   flags // flagLinked or flagCopied
	flags flags // of its record
	was   state
	sum   checksum
}

func (s saved) name() string {
	if s.how == flagCopied {
		return strconv.FormatInt(int64(s.stamp), 10) + copySuffix
	}
	return strconv.FormatInt(int64(s.stamp), 10)
}

// weight is about what a saved file takes on disk.
func (s saved) weight() int64 { return (s.was.dataSize()/blockSize + 1) * blockSize }

// savedFiles lists what the store was given for a record, a copy first.
func (r *record) savedFiles() (files []saved) {
	for _, how := range [...]flags{flagCopied, flagLinked} {
		if r.has(how) {
			files = append(files, saved{r.stamp, how, r.flags, r.victim(), r.sum})
		}
	}
	return files
}

func (s store) place(file saved) place { return s.named(file.name()) }

// exists is false once the user has deleted the run's folder.
func (s store) exists() bool {
	var stat unix.Stat_t
	return unix.Fstat(s.dir, &stat) == nil && stat.Nlink > 0
}

func (s store) named(name string) place { return place{s.host, s.dir, name, s.folder + "/" + name} }

// eachSaved visits the files in the store, each with the stamp of its record.
func (s store) eachSaved(visit func(name string, owner stamp)) {
	entries, _ := os.ReadDir(s.folder) // the journal in it is open
	for _, entry := range entries {
		if number, err := strconv.ParseInt(strings.TrimSuffix(entry.Name(), copySuffix), 10, 64); err == nil {
			visit(entry.Name(), stamp(number))
		}
	}
}

// condition is what has become of a saved file.
type condition int

const (
	missing   condition = iota
	spoiled             // it is damaged, or was written through another name
	continued           // the process that had it open when it was removed has gone on writing to it
	intact
)

// check reads a file whole, to compare it with its checksum.
func (s store) check(file saved) condition {
	found, err := s.place(file).look()
	switch {
	case err != nil || !found.isRegular():
		return missing
	case file.how == flagLinked && file.flags&flagInUse != 0:
		if found.sameData(file.was) {
			return intact
		}
		return continued
	case file.how == flagLinked && !found.sameData(file.was), found.size != file.was.size:
		return spoiled
	case file.flags&flagSummed != 0 && !s.place(file).hasChecksum(file.sum, found.size):
		return spoiled
	}
	return intact
}

// readIntact reads a file once, and checks what it has read.
func (s store) readIntact(file saved) ([]byte, bool) {
	unsummed := file
	if unsummed.flags &^= flagSummed; s.check(unsummed) != intact {
		return nil, false
	}
	data, ok := s.place(file).readAll(file.was.size)
	return data, ok && (file.flags&flagSummed == 0 || checksum(0).add(0, data) == file.sum)
}

// remove deletes a saved file, and reports whether it was there.
func (s store) remove(file saved) bool { return unix.Unlinkat(s.dir, file.name(), 0) == nil }

// discard deletes a record's saved files.
func (s store) discard(r *record) {
	for _, file := range r.savedFiles() {
		s.remove(file)
	}
	r.flags &^= flagLinked | flagCopied | flagSummed | flagInUse
}

// keepRemoved saves a file that is about to lose a name.
//
// A hard link costs no time or space, but it is a safe copy only if nothing can write to the file
// later: it has no other name and no writer. A file with a writer is linked as well as copied, so
// that the very file that its writer holds can be put back. One with other names is linked only if
// it cannot be copied, since they would show one link too many.
func (s store) keepRemoved(r *record, from place, limit copyLimit) error {
	if r.victim().isShared() {
		if s.copy(r, from, limit.linked) == nil {
			return nil
		} else if s.link(r, from.path); r.has(flagLinked) {
			return nil
		}
	} else if open := s.link(r, from.path); r.has(flagLinked) {
		if open != noWriters && !r.has(flagHistory|flagOutsideUser) {
			_ = s.copy(r, from, limit.linked) // the link is there in any case
		}
		return nil
	}
	return s.copy(r, from, limit.overwritten)
}

// link goes through the host's path, because the kernel links only within one mount. It reports the
// writers of a file that it linked.
func (s store) link(r *record, hostPath string) writers {
	fd, found, err := openExactly(hostPath, r.victim().inode)
	if err != nil {
		return unknownWriters
	}
	defer unix.Close(fd)
	name := saved{stamp: r.stamp, how: flagLinked}.name()
	if err = unix.Linkat(fd, "", s.dir, name, unix.AT_EMPTY_PATH); errors.Is(err, unix.ENOENT) { // before Linux 6.10, the slower way
		err = unix.Linkat(unix.AT_FDCWD, linux.FdPath(fd), s.dir, name, unix.AT_SYMLINK_FOLLOW)
	}
	if err != nil {
		return unknownWriters
	}
	r.flags |= flagLinked
	open := writersOf(fd)
	if !found.sameData(r.victim()) { // written since the gate looked
		open = someWriters
	}
	if open != noWriters {
		r.flags |= flagInUse
	}
	return open
}

// copy saves the content of a file, as a reflink where the file system has them.
func (s store) copy(r *record, from place, maxSize int64) error {
	source, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	to := s.place(saved{stamp: r.stamp, how: flagCopied})
	target, err := to.open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
	if err != nil {
		return err
	}
	if err = errors.Join(s.fill(r, target, source, maxSize), target.Close()); err != nil {
		return errors.Join(err, unix.Unlinkat(to.dir, to.name, 0))
	}
	r.flags |= flagCopied
	return nil
}

func (s store) fill(r *record, target, source *os.File, maxSize int64) (err error) {
	size, data := r.victim().size, r.victim().dataSize()
	switch {
	case size == 0:
		return nil
	case clone(target, source, size):
		if data > maxSummedClone {
			return nil
		}
		r.sum, err = s.sumClone(r, size)
	case data > maxSize:
		return errTooLarge
	case data > smallFile && s.free() < data+headroom:
		return unix.ENOSPC
	default:
		r.sum, err = copyData(target, source, size)
	}
	if err == nil {
		r.flags |= flagSummed
	}
	return err
}

// sumClone reads the reflink and not its source, which a writer may have changed by now.
func (s store) sumClone(r *record, size int64) (checksum, error) {
	file, err := s.place(saved{stamp: r.stamp, how: flagCopied}).open(unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return checksumOf(file, size)
}

// free is the space left on the store's disk. A file system that tells nothing counts as empty.
func (s store) free() int64 {
	var disk unix.Statfs_t
	if unix.Fstatfs(s.dir, &disk) != nil || disk.Blocks == 0 {
		return 1 << 60
	}
	return int64(disk.Bavail) * disk.Bsize
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
