package undo

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// The store has each file as it was before a change. How the last change left it is only in the file
// itself, until the user edits that. So small files are also copied once a step has finished with them,
// into one file of entries. Diffs and merges use them; restoring never does. Of git's index, only the sum is kept.
const (
	resultsName  = "results"
	resultsMagic = "ack-run undo results 1\n"

	maxResultSize      = smallFile
	maxResultsSize     = 256 << 20
	maxUndoResultsSize = 32 << 20 // of what one undo restores
	maxIndexesSize     = 16 << 30 // that are read for their sums
	// maxNewResults is how many of the files that one step creates are copied. More are a clone or an unpacked archive.
	maxNewResults = 1000

	maxQueuedResults = 2 * maxPending
	maxOpenResults   = 32
)

// resultHeader comes before the content of each entry.
type resultHeader struct {
	Stamp int64 // of the record; see ofIndexSum
	Size  uint32
	Sum   uint32 // the CRC-32 of the content
}

const resultHeaderSize = 16

// ofIndexSum is the stamp of the entry with an index's sum, which belongs to a result or to the rename that put the index there.
func (s stamp) ofIndexSum() stamp { return -s }

// resultJob is a file whose result record has just been written.
type resultJob struct {
	stamp   stamp
	step    policy.Step
	path    string
	left    state
	created bool
	onlySum bool // the record is the rename of an index, which is not copied
	fd      int  // open for reading, or -1 if it is to be opened by its path

	bytesRead int64
}

// resultWriter copies files. It ignores failures: a diff says so if it needs a version that is missing.
type resultWriter struct {
	store   store
	room    int64
	wanted  func(path string) bool
	created *simplelru.LRU[policy.Step, int]
	file    *os.File // nil until the first entry
	entry   []byte
	isTorn  bool // a write has failed, and no entry after that one could be found

	lastIndex   state
	indexesSize int64
}

func newResultWriter(s store, room int64, wanted func(path string) bool) *resultWriter {
	const maxSteps = 64
	return &resultWriter{store: s, room: room, wanted: wanted, created: newLRU[policy.Step, int](maxSteps)}
}

// isWorthKeeping leaves out build output, and all of git's data but its refs and their logs. A result can come before
// git has renamed the file into place, so the names under which git writes those count too.
func isWorthKeeping(file string, isOutput bool, gitDirs []string) bool {
	if InGit(file, gitDirs) {
		names := []string{"HEAD", "HEAD.lock", packedRefsName, packedRefsName + ".new"}
		return strings.Contains(file, "/refs/") || slices.Contains(names, path.Base(file))
	}
	return !isOutput
}

// copy closes the job's descriptor.
func (w *resultWriter) copy(job resultJob) {
	defer job.close()
	if mayBeIndex(job.path) {
		w.keepIndexSum(&job)
	}
	count, _ := w.created.Get(job.step)
	if job.onlySum || !job.left.isRegular() || job.left.size == 0 || job.left.size > min(maxResultSize, w.room) || job.created && count >= maxNewResults || !w.wanted(job.path) {
		return
	}
	if w.room -= job.left.size; job.created {
		w.created.Add(job.step, count+1)
	}
	job.open()
	w.entry = append(w.entry[:0], make([]byte, resultHeaderSize+job.left.size)...)
	if _, err := job.ReadAt(w.entry[resultHeaderSize:], 0); err == nil && job.isUnchanged() {
		w.write(job.stamp)
	}
}

func (w *resultWriter) keepIndexSum(job *resultJob) {
	isRepeat := job.left.inode == w.lastIndex.inode && job.left.sameData(w.lastIndex)
	if !job.left.isRegular() || isRepeat || w.indexesSize > maxIndexesSize {
		return
	}
	job.open()
	sum := sumIndex(job, job.left.size)
	if w.indexesSize += job.bytesRead; sum != "" && job.isUnchanged() {
		w.lastIndex, w.entry = job.left, append(make([]byte, resultHeaderSize), sum...)
		w.write(job.stamp.ofIndexSum())
	}
}

// write gives the entry its header, and adds it to the file.
func (w *resultWriter) write(owner stamp) {
	if w.isTorn || w.store.free() <= 2*headroom+maxResultsSize {
		return
	}
	data := w.entry[resultHeaderSize:]
	_, _ = binary.Encode(w.entry, binary.LittleEndian, resultHeader{int64(owner), uint32(len(data)), crc32.ChecksumIEEE(data)}) // it has room
	var err error
	if w.file == nil {
		w.file, err = openResults(w.store.folder)
	}
	if err == nil {
		_, err = w.file.Write(w.entry) // one write, since `ack-run undo` appends too
	}
	w.isTorn = err != nil
}

func (w *resultWriter) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}

func (job *resultJob) close() {
	if job.fd >= 0 {
		unix.Close(job.fd)
		job.fd = -1
	}
}

func openResults(folder string) (*os.File, error) {
	name := filepath.Join(folder, resultsName)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	}
	_, err = file.WriteString(resultsMagic)
	return file, err
}

// open leaves a failure for reading to find.
func (job *resultJob) open() {
	if job.fd < 0 {
		job.fd, _, _ = openExactly(job.path, job.left.inode)
	}
	_, _ = unix.FcntlInt(uintptr(job.fd), unix.F_SETFL, unix.O_NOATIME) // fails for another owner's file
}

// ReadAt implements io.ReaderAt.
func (job *resultJob) ReadAt(data []byte, offset int64) (int, error) {
	if n, _ := unix.Pread(job.fd, data, offset); n != len(data) {
		return 0, io.ErrUnexpectedEOF
	}
	job.bytesRead += int64(len(data))
	return len(data), nil
}

func (job *resultJob) isUnchanged() bool {
	now, err := stateOfFd(job.fd)
	return err == nil && now.sameData(job.left)
}

// resultQueue hands the run's files to a goroutine, which does all the work and never holds the gate up.
type resultQueue struct {
	mu      sync.Mutex
	closed  bool
	jobs    chan *resultJob // nil until the first file
	waiting sync.WaitGroup
}

// keepResult is for a result record that has just been written. It takes over the job's descriptor.
func (j *Journal) keepResult(job *resultJob) {
	q := &j.results
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed, len(q.jobs) == maxQueuedResults:
		job.close()
		return
	case q.jobs == nil:
		q.jobs = make(chan *resultJob, maxQueuedResults)
		go j.copyResults(q.jobs)
	case len(q.jobs) >= maxOpenResults:
		job.close()
	}
	q.waiting.Add(1)
	q.jobs <- job
}

func (j *Journal) copyResults(jobs <-chan *resultJob) {
	const shareOfSize = 10
	w := newResultWriter(j.storage.store, min(maxResultsSize, j.config.Limits.Size/shareOfSize), func(path string) bool {
		return !j.config.Exempt(path) && isWorthKeeping(path, j.counter.isOutput(path), j.config.GitDirs)
	})
	defer w.close()
	for job := range jobs {
		w.copy(*job)
		j.results.waiting.Done()
	}
}

// close waits for the queued files.
func (q *resultQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Wait(); q.jobs != nil && !q.closed {
		close(q.jobs)
	}
	q.closed = true
}

// resultReader finds the entries, which may still be added to.
type resultReader struct {
	folder  string
	end     int64 // of the last whole entry seen
	offsets map[stamp]int64
}

func (r *resultReader) read(result stamp) ([]byte, bool) {
	file, err := os.Open(filepath.Join(r.folder, resultsName))
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if r.offsets[result] == 0 {
		r.index(file)
	}
	offset := r.offsets[result]
	head, ok := readResultHeader(file, offset)
	if offset == 0 || !ok {
		return nil, false
	}
	data := make([]byte, head.Size)
	_, err = file.ReadAt(data, offset+resultHeaderSize)
	return data, err == nil && crc32.ChecksumIEEE(data) == head.Sum
}

func (r *resultReader) index(file *os.File) {
	if r.offsets == nil {
		magic := make([]byte, len(resultsMagic))
		if _, err := file.ReadAt(magic, 0); err != nil || string(magic) != resultsMagic {
			return
		}
		r.offsets, r.end = map[stamp]int64{}, int64(len(magic))
	}
	for head, ok := readResultHeader(file, r.end); ok; head, ok = readResultHeader(file, r.end) {
		r.offsets[stamp(head.Stamp)] = r.end
		r.end += resultHeaderSize + int64(head.Size)
	}
}

func readResultHeader(file *os.File, offset int64) (head resultHeader, ok bool) {
	var raw [resultHeaderSize]byte
	if _, err := file.ReadAt(raw[:], offset); err != nil {
		return head, false
	}
	_, err := binary.Decode(raw[:], binary.LittleEndian, &head)
	return head, err == nil && head.Size <= maxResultSize
}
