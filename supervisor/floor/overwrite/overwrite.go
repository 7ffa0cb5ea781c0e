// Package overwrite tells a destructive write from an edit, by comparing a file before and after.
//
// When the floor stops a step, it takes back what the step destroyed and leaves its edits. The system
// calls are the same for both, so only the content can say which happened.
package overwrite

import (
	"bytes"
	"io"
	"math"
	"unicode"
	"unicode/utf8"
)

// sampleSize is how much of a file's start is compared.
const sampleSize = 64 << 10

// Sample stands for one version of a file.
type Sample struct {
	Start []byte
	Size  int64
	// Missing is set for a version that was not saved. Only its size is known.
	Missing bool
}

// Read takes a sample of a file of a known size. One that cannot be read is Missing.
func Read(file io.ReaderAt, size int64) Sample {
	start := make([]byte, min(size, sampleSize))
	_, err := io.ReadFull(io.NewSectionReader(file, 0, size), start)
	return Sample{start, size, err != nil}
}

// Kind says how much of a file a write has left. Each kind is more destructive than the one before.
type Kind int

// The kinds of write.
const (
	Unchanged Kind = iota
	Edited         // much of the old content is still there
	Rewritten      // other content has replaced it
	Wiped          // nothing has: the file is empty, blank or random
)

// Classify compares two versions of a file.
func Classify(before, after Sample) Kind {
	const magic, header = 3, 16 // the bytes in which two files of one format agree
	same := commonPrefix(before.Start, after.Start)
	switch {
	case before.Missing && !after.Missing && before.Size > 0 && (isBlank(after.Start) || isRandom(after.Start)):
		return Wiped
	case before.Missing || after.Missing:
		return Edited
	case same == len(before.Start) && before.Size == after.Size:
		return Unchanged
	case same == len(before.Start) && before.Size < after.Size: // appended to
		return Edited
	case isBlank(after.Start), same < magic && (isRandom(after.Start) || isShortNoise(before.Start, after.Start)):
		return Wiped
	case after.Size < before.Size/4:
		return Rewritten
	case same >= header && bytes.IndexByte(before.Start, 0) >= 0, keptBytes(before.Start, after.Start) >= max(len(before.Start)/4, 1):
		return Edited
	}
	return Rewritten
}

// Identical reports whether two samples are of whole files with the same content.
func Identical(a, b Sample) bool { return a.Size <= sampleSize && Classify(a, b) == Unchanged }

// LastGood picks the version that a file should go back to. versions are oldest first, and end with the
// present one, which stays unless the last write was at least as destructive as least. The result may be
// a Missing version, but not if a saved one will do.
func LastGood(versions []Sample, least Kind) int {
	good := len(versions) - 1
	for i := good - 1; i >= 0; i-- {
		switch kind := Classify(versions[i], versions[i+1]); {
		case versions[i].Missing && good < len(versions)-1:
			return good
		case kind >= least:
			good, least = i, Wiped // a sweep may wipe a file twice, but a rewrite before that was work
		case kind != Unchanged:
			return good
		}
	}
	return good
}

func commonPrefix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// isBlank reports whether data is white space, or one byte many times over.
func isBlank(data []byte) bool {
	const run = 8
	return len(bytes.TrimSpace(data)) == 0 || (data[0] == 0 || len(data) >= run) && bytes.Count(data, data[:1]) == len(data)
}

// isShortNoise reports whether a text has become as many bytes that are no text, and too few for isRandom to be sure.
// GNU shred first overwrites a small file at its exact size.
func isShortNoise(before, after []byte) bool {
	const longest = 128
	return len(after) <= longest && len(after) == len(before) && isText(before) && !isText(after)
}

func isText(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// isRandom reports whether data has about as many different bytes, and as many high ones, as noise.
func isRandom(data []byte) bool {
	const shortest = 32
	var seen [256]bool
	distinct, high := 0, 0
	for _, b := range data {
		if !seen[b] {
			seen[b], distinct = true, distinct+1
		}
		high += int(b >> 7)
	}
	expected := 256 * (1 - math.Exp(-float64(len(data))/256))
	return len(data) >= shortest && float64(distinct) >= 0.8*expected && high > len(data)/5 && high < len(data)*4/5
}

// keptBytes adds up the lines of before that after has too, whatever their indentation and line ends.
func keptBytes(before, after []byte) (kept int) {
	lines := map[string]bool{}
	for line := range bytes.Lines(after) {
		lines[string(bytes.TrimSpace(line))] = true
	}
	for line := range bytes.Lines(before) {
		if text := bytes.TrimSpace(line); len(text) > 0 && lines[string(text)] {
			kept += len(line)
		}
	}
	return kept
}
