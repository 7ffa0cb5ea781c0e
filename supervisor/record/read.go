package record

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// maxLineBytes holds the kernel's largest argv (6 MB) with every byte escaped, and again in base64.
	maxLineBytes = 64 << 20
	followEvery  = 50 * time.Millisecond
)

// ErrUnsealed is Verify's answer for a log that is whole as far as it goes, but has no last line.
var ErrUnsealed = errors.New("the log stops short: it was cut, or its supervisor was killed")

// Reader reads a log once, from the start.
type Reader struct {
	Header Header

	// Idle, when set, makes the Reader follow a live run to its end. It is called before each wait.
	Idle func() error

	file   *os.File
	buffer *bufio.Reader
	line   []byte
	number int
}

// Open reads the header of a run's log.
func (r Run) Open() (*Reader, error) {
	file, err := os.Open(r.logPath())
	if err != nil {
		return nil, err
	}
	reader := &Reader{file: file, buffer: bufio.NewReader(file)}
	if err := errors.Join(reader.readHeader(), r.addAllowed(&reader.Header)); err != nil {
		file.Close()
		return nil, fmt.Errorf("read %s: %w", r.logPath(), err)
	}
	return reader, nil
}

// Header reads what the run's log says about the launch.
func (r Run) Header() (Header, error) {
	reader, err := r.Open()
	if err != nil {
		return Header{}, err
	}
	defer reader.Close()
	return reader.Header, nil
}

func (r *Reader) readHeader() error {
	if err := r.next(); errors.Is(err, io.EOF) {
		return errors.New("the log has no header")
	} else if err != nil {
		return err
	}
	err := json.Unmarshal(r.line, &r.Header)
	if r.Header.Version > version {
		return fmt.Errorf("the log has version %d, and this ack-run reads version %d", r.Header.Version, version)
	}
	if err != nil || r.Header.Version != version {
		return errors.New("line 1 is not a log's header")
	}
	r.Header.restoreBytes()
	return nil
}

// Close releases the file.
func (r *Reader) Close() { r.file.Close() }

// next reads a whole line. At io.EOF, r.line holds what there is of an unfinished one.
func (r *Reader) next() error {
	r.line = r.line[:0]
	r.number++
	for following := r.Idle != nil; ; {
		part, err := r.buffer.ReadSlice('\n')
		r.line = append(r.line, part...)
		switch {
		case len(r.line) > maxLineBytes:
			return fmt.Errorf("line %d is longer than %d bytes", r.number, maxLineBytes)
		case errors.Is(err, bufio.ErrBufferFull):
		case !errors.Is(err, io.EOF) || !following:
			return err
		case !isLocked(r.file):
			following = false // one more read, for what came just before the end
		default:
			if err := r.Idle(); err != nil {
				return err
			}
			time.Sleep(followEvery)
		}
	}
}

// Each visits the events in order, and stops at the first error.
func (r *Reader) Each(visit func(Entry) error) error {
	for {
		if err := r.next(); errors.Is(err, io.EOF) || r.atSeal() {
			return nil
		} else if err != nil {
			return err
		}
		var entry Entry
		if json.Unmarshal(r.line, &entry) != nil || entry.Type == "" {
			return fmt.Errorf("line %d of %s is not an event", r.number, r.file.Name())
		}
		entry.restoreBytes()
		if err := visit(entry); err != nil {
			return err
		}
	}
}

func (r *Reader) atSeal() bool { return bytes.HasPrefix(r.line, []byte(`{"sealed":true,`)) }

// Proof is what Verify found to be intact.
type Proof struct {
	Events int
	Hash   string // of the last line, and so of all of them
	Live   bool
}

// Verify checks the log's hash chain, and that a finished run's log is all there.
func (r Run) Verify() (Proof, error) {
	proof := Proof{Live: r.Live()}
	reader, err := r.Open()
	if err != nil {
		return proof, err
	}
	defer reader.Close()
	if reader.Header.ID != r.ID {
		return proof, fmt.Errorf("line 1 says that this is the log of run %q", reader.Header.ID)
	}
	var links chain
	for sealed := false; ; {
		body := reader.line[:max(len(reader.line)-endingLen, 0)]
		if sealed || !bytes.Equal(reader.line[len(body):], links.ending(body)) {
			return proof, fmt.Errorf("the log was changed at line %d", reader.number)
		}
		proof.Hash = string(links.last[:])
		if sealed = reader.atSeal(); !sealed {
			proof.Events = reader.number - 1
		}
		switch err := reader.next(); {
		case err == nil, sealed && len(reader.line) > 0:
		case !errors.Is(err, io.EOF):
			return proof, err
		case sealed || proof.Live:
			return proof, nil
		default:
			return proof, ErrUnsealed
		}
	}
}

// Ending returns the end event of a run that has one, without reading the whole log.
func (r Run) Ending() (end Entry, ok bool) {
	file, err := os.Open(r.logPath())
	if err != nil {
		return end, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return end, false
	}
	tail := make([]byte, min(info.Size(), 16<<10))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	for line := range bytes.Lines(tail[:n]) {
		if bytes.Contains(line, []byte(`"type":"end"`)) && json.Unmarshal(line, &end) == nil {
			return end, true
		}
	}
	return end, false
}
