package undo

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"ack-run/policy"
)

// kind says what a record stands for. The numbers are part of the stored format.
type kind uint8

const (
	kindMake   kind = iota + 1 // path is created, with the file type in at
	kindWrite                  // path is opened for writing, or truncated
	kindAlter                  // its mode, times or attributes change
	kindRemove                 // it is unlinked
	kindMove                   // it is renamed to newPath, in place of over
	kindSwap                   // it changes places with newPath
	kindLink                   // newPath becomes another name for it
	kindResult                 // the run has finished changing path, and left it as at
	kindLabel                  // path says what the step is; or see mark
	kindAlive                  // the run still lives, with a file open
	kindAdopt                  // ack-run has put at, which may be nothing, in the place of what the run left at path

	// Format 2 adds these.

	kindMember       // path is one of a database's files, and is as at (or absent) before the step changes the database
	kindCancel       // the record in refers led to no change by the run, and is to be ignored
	kindOutsideWrite // a process outside wrote to path, or may have, while the run had it open
	kindDigest       // sum is of the content in which the step left the database that refers saved
	kindDamage       // records are missing here; path says why
	kindUnwatched    // until path has its result, a process outside may write to it with no record of that
	kindSum          // sum is of the file that refers saved
)

func (k kind) isChange() bool { return k <= kindLink }

// flags say more about a record. The bits are part of the stored format.
type flags uint16

const (
	flagLinked  flags = 1 << iota // the store holds the victim itself
	flagCopied                    // the store holds a copy of it
	flagOwn                       // the run had made that file
	flagHistory                   // the path is in a harness's own records
	flagHarness                   // the process of an adapted harness made the change

	// Format 2 adds these.

	flagSummed      // sum is the checksum of the copy
	flagInUse       // the linked file had a writer, which may have gone on writing to it
	flagOutsideUser // and that writer was not the run
	flagScratch     // the same step had made the victim
	flagOutput      // the victim is build output, or belongs to an installed package
	flagRepeat      // an earlier step has saved a version of the victim
	flagTruncates   // the change itself, and not only a later write, alters the content
	flagAppends     // a file of history is made by an open to append
	flagBehindGit   // a program other than git removes an object or a ref of the project's

	formatOneFlags = flagSummed - 1
)

// record is one entry of the journal. A change is recorded before it is made, with what it finds.
type record struct {
	stamp     stamp
	kind      kind
	flags     flags
	step      policy.Step
	pid       int
	path      string
	at        state
	newPath   string
	over      state
	recreates stamp // for kindMake: the record that removed what now comes back
	refers    stamp // for kindMake: the record that saved its content
	sum       checksum
}

func (r *record) has(f flags) bool { return r.flags&f != 0 }

// showsLife reports whether the run was alive when the record was written.
func (r *record) showsLife() bool { return r.step >= 0 && r.kind != kindDamage && r.kind != kindAdopt }

// victim is the file whose content the change puts at risk, if any.
func (r *record) victim() state {
	switch r.kind {
	case kindWrite, kindRemove, kindMember:
		return r.at
	case kindMove:
		return r.over
	default:
		return state{}
	}
}

func (r *record) victimPath() string {
	if r.kind == kindMove {
		return r.newPath
	}
	return r.path
}

// keepsName reports whether the victim is changed in place, so that only a copy can save it.
func (r *record) keepsName() bool { return r.kind == kindWrite || r.kind == kindMember }

// A record is framed by the length and the CRC-32 of its body.
const (
	frameSize = 8
	maxBody   = 1 << 20
)

// encode writes the fields of format 1 and then, for a later format, those that it adds.
func (r *record) encode(buffer []byte, format int) []byte {
	out := slices.Grow(buffer[:0], frameSize)[:frameSize]
	out = append(out, byte(r.kind), byte(r.flags&formatOneFlags))
	out = appendNumbers(out, int64(r.stamp), int64(r.step), int64(r.pid), int64(r.recreates))
	out = r.at.appendTo(appendText(out, r.path))
	out = r.over.appendTo(appendText(out, r.newPath))
	if format > 1 {
		out = appendNumbers(out, int64(r.flags), int64(r.refers), int64(r.sum), r.at.holes, r.over.holes)
		out = appendText(appendText(out, string(r.at.attrs)), string(r.over.attrs))
	}
	binary.LittleEndian.PutUint32(out, uint32(len(out)-frameSize))
	binary.LittleEndian.PutUint32(out[4:], crc32.ChecksumIEEE(out[frameSize:]))
	return out
}

func (s state) appendTo(out []byte) []byte {
	return appendText(appendNumbers(out, int64(s.mode), int64(s.dev), int64(s.ino), int64(s.links), s.size, s.mtime), s.target)
}

func appendNumbers(out []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		out = binary.AppendVarint(out, number)
	}
	return out
}

func appendText(out []byte, text string) []byte {
	return append(appendNumbers(out, int64(len(text))), text...)
}

// decode reads a record's body, of either format.
func decode(body []byte) (r record, ok bool) {
	if len(body) < 2 {
		return r, false
	}
	d := decoder{rest: body[2:]}
	r = record{
		kind: kind(body[0]), flags: flags(body[1]),
		stamp: stamp(d.number()), step: policy.Step(d.number()), pid: int(d.number()), recreates: stamp(d.number()),
		path: d.text(), at: d.state(), newPath: d.text(), over: d.state(),
	}
	if len(d.rest) > 0 {
		r.flags, r.refers, r.sum, r.at.holes, r.over.holes = flags(d.number()), stamp(d.number()), checksum(d.number()), d.number(), d.number()
		r.at.attrs, r.over.attrs = attributes(d.text()), attributes(d.text())
	}
	return r, !d.broken && len(d.rest) == 0 && r.kind >= kindMake && r.kind <= kindSum
}

type decoder struct {
	rest   []byte
	broken bool
}

func (d *decoder) number() int64 {
	if len(d.rest) > 0 && d.rest[0] == 0 { // as most fields of most records are
		d.rest = d.rest[1:]
		return 0
	}
	number, n := binary.Varint(d.rest)
	if n <= 0 {
		d.broken = true
		return 0
	}
	d.rest = d.rest[n:]
	return number
}

func (d *decoder) text() string {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.broken = true
		return ""
	}
	text := string(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) state() state {
	return state{
		mode: uint32(d.number()), inode: inode{uint64(d.number()), uint64(d.number())},
		links: uint64(d.number()), size: d.number(), mtime: d.number(), target: d.text(),
	}
}

var errBadRecord = errors.New("a record is damaged")

// readRecords visits records until visit returns false, and returns the offset of the first that it
// did not accept. The source starts at offset. A last record that is incomplete is no error: a kill leaves one.
// Each record takes the place of the one before, so visit must copy one that it keeps.
func readRecords(source io.Reader, offset int64, visit func(r *record, offset int64) bool) (int64, error) {
	return readKinds(source, offset, func(kind) bool { return true }, visit)
}

// readKinds is readRecords that passes over the records of other kinds unchecked, which is much faster.
func readKinds(source io.Reader, offset int64, wanted func(kind) bool, visit func(r *record, offset int64) bool) (int64, error) {
	reader := bufio.NewReaderSize(source, maxBody/16)
	var (
		frame [frameSize]byte
		body  []byte
		r     record
	)
	for {
		if _, err := io.ReadFull(reader, frame[:]); err != nil {
			return offset, unlessCutShort(err)
		}
		size := binary.LittleEndian.Uint32(frame[:])
		if size > maxBody {
			return offset, errBadRecord
		}
		body = slices.Grow(body[:0], int(size))[:size]
		if _, err := io.ReadFull(reader, body); err != nil {
			return offset, unlessCutShort(err)
		}
		if size == 0 || wanted(kind(body[0])) {
			var ok bool
			if r, ok = decode(body); !ok || crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(frame[4:]) {
				return offset, errBadRecord
			} else if !visit(&r, offset) {
				return offset, nil
			}
		}
		offset += frameSize + int64(size)
	}
}

func unlessCutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
