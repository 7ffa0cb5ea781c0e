package undo

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// indexSum is a digest of what git's index has staged: the path, mode, object and flags of each entry. It leaves out the times
// and caches that a refresh changes. It is empty if it is not known.
type indexSum string

// noIndex is the sum of an index that does not exist.
const noIndex indexSum = "none"

func (s indexSum) equals(other indexSum) bool { return s != "" && s == other }

// idSizes are those of SHA-1 and SHA-256. An index does not name its hash, but only one leads to its end.
var idSizes = []int{20, 32}

// sumIndex reads an index of version 2 to 4.
func sumIndex(file io.ReaderAt, size int64) indexSum {
	for _, idSize := range idSizes {
		if sum := sha256.New(); size <= maxGitFile && newIndexReader(file, size, idSize).copyStaged(sum) {
			return indexSum(sum.Sum(nil))
		}
	}
	return ""
}

// stagedObjects lists the objects that a repository must have for an index.
func stagedObjects(data []byte) map[objectID]bool {
	for _, idSize := range idSizes {
		r := newIndexReader(bytes.NewReader(data), int64(len(data)), idSize)
		if r.objects = map[objectID]bool{}; r.copyStaged(io.Discard) {
			return r.objects
		}
	}
	return nil
}

// indexReader reads an index, up to its checksum.
type indexReader struct {
	*bufio.Reader
	idSize  int
	version uint32
	objects map[objectID]bool // nil unless they are wanted
}

func newIndexReader(file io.ReaderAt, size int64, idSize int) *indexReader {
	return &indexReader{Reader: bufio.NewReaderSize(io.NewSectionReader(file, 0, max(size-int64(idSize), 0)), 64<<10), idSize: idSize}
}

// take returns the next bytes, which last until the next read, or nil.
func (r *indexReader) take(count int) []byte {
	data, err := r.Peek(count)
	if err != nil {
		return nil
	}
	_, _ = r.Discard(count) // they are in the buffer
	return data
}

// copyStaged writes the bytes that a refresh leaves alone, and reports whether the index is well formed.
func (r *indexReader) copyStaged(to io.Writer) bool {
	head := r.take(12)
	if head == nil || string(head[:4]) != "DIRC" {
		return false
	}
	r.version = binary.BigEndian.Uint32(head[4:])
	var entry []byte
	for range binary.BigEndian.Uint32(head[8:]) {
		if entry = r.appendEntry(entry[:0]); entry == nil {
			return false
		}
		_, _ = to.Write(entry) // a hash does not fail
	}
	for extension := r.take(8); extension != nil; extension = r.take(8) {
		into := to
		if isCache := 'A' <= extension[0] && extension[0] <= 'Z'; isCache {
			into = io.Discard
		}
		if _, err := io.CopyN(into, r, int64(binary.BigEndian.Uint32(extension[4:]))); err != nil {
			return false
		}
	}
	return r.Buffered() == 0 && r.version >= 2 && r.version <= 4
}

// appendEntry appends the mode, object, flags and name of the next entry. It returns nil for a bad one.
func (r *indexReader) appendEntry(out []byte) []byte {
	const modeAt, modeSize, statSize, flagsSize, hasMoreFlags, continues, alignment = 24, 4, 40, 2, 0x40, 0x80, 8
	const submoduleMode = 0o160000
	fixed := r.take(statSize + r.idSize + flagsSize)
	if fixed == nil || binary.BigEndian.Uint32(fixed[modeAt:]) == 0 {
		return nil
	}
	out = append(append(out, fixed[modeAt:modeAt+modeSize]...), fixed[statSize:]...)
	if fixed[statSize+r.idSize]&hasMoreFlags != 0 {
		out = append(out, r.take(flagsSize)...) // for `git add -N` and sparse checkouts, which need no object
	} else if r.objects != nil && binary.BigEndian.Uint32(fixed[modeAt:]) != submoduleMode {
		r.objects[objectID(fixed[statSize:statSize+r.idSize])] = true
	}
	for more := r.version == 4; more; { // a number says how much of the previous name to drop
		digit := r.take(1)
		out, more = append(out, digit...), digit != nil && digit[0]&continues != 0
	}
	name, err := r.ReadSlice(0)
	out = append(out, name...)
	if padding := -(len(out) + statSize - modeSize) & (alignment - 1); err != nil || r.version < 4 && r.take(padding) == nil {
		return nil
	}
	return out
}
