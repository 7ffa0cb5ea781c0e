package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/record/journald"
)

const (
	flushBytes = 32 << 10
	flushDelay = 20 * time.Millisecond
	maxQueued  = 256

	// maxLogBytes bounds what a run can make us write. Past it only refusals are kept, and past
	// a quarter more, only the end.
	maxLogBytes = 1 << 30
)

// Log writes one run's events. It is safe for concurrent use.
type Log struct {
	run    Run
	masker masker
	pruned <-chan struct{}
	mirror *journald.Mirror // nil for a run that sends nothing to systemd

	// Events are masked and encoded in batches, since an exec or a hook may be waiting for Append.
	queueing sync.Mutex
	queued   []policy.Event

	mu       sync.Mutex
	spare    []policy.Event // the last batch, for its memory
	entry    Entry          // the one in hand, which would otherwise be allocated for each event
	file     *os.File       // nil once closed
	pending  bytes.Buffer
	encoder  *json.Encoder
	chain    chain
	timer    *time.Timer
	size     int64
	limit    int64
	dropped  int
	failure  error // from the last write
	labelOf  func(policy.Step) string
	labelled map[policy.Step]bool
}

// Create starts the log of a new run, and makes it the workspace's latest. The values of secret
// variables in callerEnv, and of those that the plan withholds, are masked wherever they appear.
func Create(plan policy.Plan, callerEnv policy.Env) (*Log, error) {
	l, err := create(plan, callerEnv)
	if err != nil {
		return nil, fmt.Errorf("start the run's log: %w", err)
	}
	l.pruned, l.mirror = pruneIfDue(plan.Places.State), journald.Start(plan, l.ID())
	return l, nil
}

func create(plan policy.Plan, callerEnv policy.Env) (*Log, error) {
	run, err := makeRun(plan.Places.State)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(run.logPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &Log{run: run, file: file, masker: newMasker(callerEnv, plan.Command.Env), limit: maxLogBytes, labelled: map[policy.Step]bool{}}
	l.encoder = json.NewEncoder(&l.pending)
	l.encoder.SetEscapeHTML(false)
	l.timer = time.AfterFunc(time.Hour, l.Flush)

	err = lock(file)
	if err == nil {
		header := Header{
			Version: version, ID: run.ID, Started: time.Now(), Harness: plan.Harness, Persona: plan.Persona, Adapted: plan.Adapted,
			Places: plan.Places, Layers: plan.Layers, ModelHosts: plan.ModelHosts, ProjectFiles: plan.ProjectFiles,
			Pid: os.Getpid(), PidNamespace: pidNamespace(),
		}
		header.saveBytes()
		l.add(header)
		l.flush()
		err = l.failure
	}
	if err == nil {
		err = makeLatest(plan.Places, run)
	}
	if err != nil {
		file.Close()
		return nil, errors.Join(err, os.RemoveAll(run.Dir))
	}
	return l, nil
}

func pidNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/pid")
	return name
}

func makeRun(state string) (Run, error) {
	if err := os.MkdirAll(runsDir(state), 0o700); err != nil {
		return Run{}, err
	}
	for {
		run := runAt(state, newID(time.Now()))
		if err := os.Mkdir(run.Dir, 0o700); !errors.Is(err, fs.ErrExist) {
			return run, err
		}
	}
}

func makeLatest(places policy.Places, run Run) error {
	link, draft := latestLink(places), filepath.Join(run.Dir, "latest")
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(string(run.ID), draft); err != nil {
		return err
	}
	return os.Rename(draft, link)
}

// ID names the run.
func (l *Log) ID() policy.RunID { return l.run.ID }

// Dir is the run's folder, which only the caller can enter.
func (l *Log) Dir() string { return l.run.Dir }

// Mask hides the secrets in a text that is kept outside the log.
func (l *Log) Mask(text string) string { return l.masker.text(text) }

// LabelSteps says where the log finds the name of each new step. Call it before the first Append.
func (l *Log) LabelSteps(labelOf func(policy.Step) string) { l.labelOf = labelOf }

// Append records an event. Execs, exits, changes and connections reach the file within flushDelay,
// and all others at once.
func (l *Log) Append(event policy.Event) {
	l.queueing.Lock()
	l.queued = append(l.queued, event)
	count := len(l.queued)
	l.queueing.Unlock()
	if !isRoutine(event.Type) || count >= maxQueued {
		l.Flush()
	} else if count == 1 {
		l.timer.Reset(flushDelay)
	}
}

// addQueued puts the lines of the queued events in the buffer.
func (l *Log) addQueued() {
	l.queueing.Lock()
	batch := l.queued
	l.queued = l.spare[:0]
	l.queueing.Unlock()
	for _, event := range batch {
		l.addEvent(event)
	}
	clear(batch)
	l.spare = batch
}

func (l *Log) addEvent(event policy.Event) {
	entry := &l.entry
	*entry = Entry{Event: event}
	entry.Argv, entry.Message = l.masker.argv(event.Argv), l.masker.text(event.Message)
	entry.saveBytes()
	if l.mirror != nil {
		l.mirror.Add(entry.Event)
	}
	if l.file == nil {
		return
	}
	if !l.hasRoom(event.Type) {
		l.dropped++
		return
	}
	if l.dropped > 0 && (l.size < l.limit || event.Type == policy.EventEnd) {
		l.noteDropped()
	}
	if event.Step != 0 && l.labelOf != nil && !l.labelled[event.Step] {
		entry.Label = l.masker.text(l.labelOf(event.Step))
		l.labelled[event.Step] = entry.Label != ""
	}
	if l.add(entry); l.pending.Len() >= flushBytes {
		l.flush()
	}
}

func isRoutine(kind policy.EventType) bool {
	return kind == policy.EventExec || kind == policy.EventExit || kind == policy.EventChange || kind == policy.EventConnect
}

func (l *Log) hasRoom(kind policy.EventType) bool {
	if l.failure != nil {
		l.flush()
	}
	switch {
	case kind == policy.EventEnd:
		return true
	case l.failure != nil:
		return l.pending.Len() < flushBytes
	case isRoutine(kind):
		return l.size < l.limit
	}
	return l.size < l.limit+l.limit/4
}

func (l *Log) noteDropped() {
	cause := "the log could not be written"
	if l.size >= l.limit {
		cause = "the log reached its size limit"
	}
	l.add(policy.Event{Time: time.Now(), Type: policy.EventLost, Count: l.dropped, Message: cause})
	l.dropped = 0
}

// add puts one line in the buffer: value, which must be a struct with a field, and then its hash.
func (l *Log) add(value any) {
	start := l.pending.Len()
	if err := l.encoder.Encode(value); err != nil {
		l.dropped++
		return
	}
	l.pending.Truncate(l.pending.Len() - len("}\n"))
	l.pending.Write(l.chain.ending(l.pending.Bytes()[start:]))
	l.size += int64(l.pending.Len() - start)
}

// Flush makes all that was appended visible to readers.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.addQueued(); l.file != nil {
		l.flush()
	}
}

// flush keeps what a full disk would not take, so that the chain goes on unbroken when there is room.
func (l *Log) flush() {
	if l.pending.Len() > 0 {
		_, l.failure = l.pending.WriteTo(l.file)
	}
}

// Close writes the log's last line, the seal. The run is no longer live after it.
func (l *Log) Close() error {
	select {
	case <-l.pruned:
	case <-time.After(pruneGrace):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	l.timer.Stop()
	if l.addQueued(); l.dropped > 0 {
		l.noteDropped()
	}
	l.add(seal{true})
	l.flush()
	err := errors.Join(l.failure, l.file.Close())
	l.file = nil
	return err
}
