package undo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const (
	folderName    = "undo"
	logName       = "journal"
	currentFormat = 2

	magicPrefix = "ack-run undo journal "
	magicSize   = len(magicPrefix) + len("2\n")
	headerSize  = magicSize + 20
)

// header follows the first line from format 2 on, and is rewritten in place.
type header struct {
	Length int64  // of the journal when this was written; one that is shorter has been cut
	Boot   uint32 // identifies the boot of the machine in which the run started
	Closed bool   // the run ended cleanly
	Behind bool   // the supervisor has records that the disk has no room for
	_      uint16
}

func (h header) encode() []byte {
	out, _ := binary.Append(nil, binary.LittleEndian, h) // fails only for a type of no fixed size
	return binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

func currentBoot() uint32 {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, all boots look alike
	return crc32.ChecksumIEEE(id)
}

// logFile is the list of records. The supervisor and `ack-run undo` take turns at it, and whoever
// holds the lock records a change and makes it before letting go. So only the last record can stand
// for a change that never happened, and only after a crash.
type logFile struct {
	file   *os.File
	fd     int
	format int   // a journal keeps the one that it was made with
	start  int64 // of the first record
	end    int64 // of the last record that this process knows
	latest stamp
	holds  int    // of the lock
	buffer []byte // the last record appended

	isSupervisors bool
	backlog       []byte // records that wait for others, or that the disk had no room for
	behind        bool   // the header says that there was no room
}

// createLog makes the file appear with its whole header, so that a shorter one is known to be damaged.
func createLog(folder string) error {
	head := fmt.Appendf(nil, "%s%d\n", magicPrefix, currentFormat)
	head = append(head, header{Length: int64(headerSize), Boot: currentBoot()}.encode()...)
	return linux.WriteAtomic(unix.AT_FDCWD, filepath.Join(folder, logName), head, 0o600)
}

func openLog(folder string) (*logFile, error) {
	file, err := os.OpenFile(filepath.Join(folder, logName), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	l := &logFile{file: file, fd: int(file.Fd())}
	if err := l.readFormat(); err != nil {
		file.Close()
		return nil, err
	}
	return l, nil
}

func (l *logFile) readFormat() error {
	magic := make([]byte, magicSize)
	n, err := l.file.ReadAt(magic, 0)
	switch {
	case unlessCutShort(err) != nil:
		return err
	case string(magic) == magicPrefix+"1\n":
		l.format, l.start = 1, int64(magicSize)
	case string(magic) == magicPrefix+"2\n":
		l.format, l.start = 2, int64(headerSize)
	case n == magicSize && bytes.HasPrefix(magic, []byte(magicPrefix)):
		return fmt.Errorf("%s is not a journal that this version of ack-run can read", l.file.Name())
	default:
		return fmt.Errorf("%s is damaged: its first line is missing. Any saved files are beside it", l.file.Name())
	}
	l.end = l.start
	return nil
}

// readHeader reports false for a header that is damaged. Format 1 has none, and is given one with no length to
// check.
func (l *logFile) readHeader() (h header, sound bool) {
	if l.format == 1 {
		return header{Boot: currentBoot()}, true
	}
	data := make([]byte, headerSize-magicSize)
	_, errRead := l.file.ReadAt(data, int64(magicSize))
	_, errDecode := binary.Decode(data, binary.LittleEndian, &h)
	if errRead != nil || errDecode != nil || !bytes.Equal(h.encode(), data) {
		return header{}, false
	}
	return h, true
}

// writeHeader notes the present length. With closed it also notes that the run is over.
func (l *logFile) writeHeader(closed bool) error {
	if l.format == 1 {
		return nil
	}
	h, _ := l.readHeader()
	if h.Length, h.Closed = l.end, h.Closed || closed; l.isSupervisors {
		h.Behind = l.behind
	}
	_, err := l.file.WriteAt(h.encode(), int64(magicSize))
	return err
}

// lock waits for the journal, and reports whether someone else has added to it. Calls nest, and each
// needs an unlock, also after a failure.
func (l *logFile) lock() (grown bool, err error) {
	if l.holds++; l.holds > 1 {
		return false, nil
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(l.fd, unix.LOCK_EX)
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w", l.file.Name(), err)
	}
	size, err := unix.Seek(l.fd, 0, io.SeekEnd)
	return size > l.end, err
}

func (l *logFile) unlock() {
	if l.holds--; l.holds == 0 {
		_ = unix.Flock(l.fd, unix.LOCK_UN) // fails only on a closed descriptor
	}
}

// next returns the stamp for a new record.
func (l *logFile) next() stamp {
	l.latest = max(l.latest+1, stamp(time.Now().UnixNano()))
	return l.latest
}

// takes reports whether the journal's format has a record's kind.
func (l *logFile) takes(r *record) bool { return l.format > 1 || r.kind <= kindAdopt }

// append hands the record to the kernel, which keeps it if this process is killed. Those that wait share the write.
func (l *logFile) append(r *record) error {
	if !l.takes(r) {
		return nil
	}
	if l.behind {
		if err := l.writeBacklog(); err != nil {
			return err
		}
	}
	l.buffer = r.encode(l.buffer, l.format)
	records := append(l.backlog, l.buffer...) //nolint:gocritic // a failure must leave the backlog as it is
	err := l.write(records)
	if killPoint(); err == nil {
		l.backlog = records[:0]
	}
	return err
}

func (l *logFile) write(records []byte) error {
	if _, err := l.file.WriteAt(records, l.end); err != nil {
		return errors.Join(err, l.cut(l.end))
	}
	l.end += int64(len(records))
	return nil
}

func (l *logFile) writeBacklog() error {
	if len(l.backlog) == 0 {
		return nil
	}
	err := l.write(l.backlog)
	if killPoint(); err != nil {
		return err
	}
	if l.backlog = l.backlog[:0]; !l.behind {
		return nil
	}
	l.behind = false
	return l.writeHeader(false)
}

// cut forgets everything from an offset on.
func (l *logFile) cut(offset int64) error {
	l.end = offset
	return l.file.Truncate(offset)
}

// snapshot is the journal as it is now, for a goroutine that reads it while this one adds to it.
func (l *logFile) snapshot() *logFile {
	return &logFile{file: l.file, fd: l.fd, format: l.format, start: l.start, end: l.end}
}

// scan is readRecords on the known part of the journal, from an offset on.
func (l *logFile) scan(offset int64, visit func(r *record, offset int64) bool) (int64, error) {
	offset = max(offset, l.start)
	return readRecords(io.NewSectionReader(l.file, offset, l.end-offset), offset, visit)
}

// scanKinds is scan for some kinds of record.
func (l *logFile) scanKinds(offset int64, wanted func(kind) bool, visit func(*record)) error {
	offset = max(offset, l.start)
	_, err := readKinds(io.NewSectionReader(l.file, offset, l.end-offset), offset, wanted, func(r *record, _ int64) bool {
		visit(r)
		return true
	})
	return err
}

// each visits every record from an offset on, except those that a later record cancels. A checksum that was
// taken later appears in the record that it belongs to.
func (l *logFile) each(offset int64, visit func(*record)) error {
	type lateSum struct {
		of  stamp
		sum checksum
	}
	var (
		cancelled = map[stamp]bool{}
		sums      []lateSum // in the order of their records
	)
	amends := func(k kind) bool { return k == kindCancel || k == kindSum }
	if err := l.scanKinds(offset, amends, func(r *record) {
		if r.kind == kindCancel {
			cancelled[r.refers] = true
		} else {
			sums = append(sums, lateSum{r.refers, r.sum})
		}
	}); err != nil {
		return err
	}
	return l.scanKinds(offset, func(k kind) bool { return !amends(k) }, func(r *record) {
		for ; len(sums) > 0 && sums[0].of <= r.stamp; sums = sums[1:] {
			if sums[0].of == r.stamp {
				r.flags, r.sum = r.flags|flagSummed, sums[0].sum
			}
		}
		if !cancelled[r.stamp] {
			visit(r)
		}
	})
}
