// Package events is the one queue that every event of a run goes through, on its way from the gate, the
// tracer and the network to the log, the habits and the model.
package events

import (
	"sync"
	"time"

	"ack-run/policy"
)

const (
	// batchTime is how long an event may wait for others. Waking a thread for each would slow every gated call.
	batchTime = 10 * time.Millisecond
	// Past maxBacklog events, each producer pauses for backoff. Nothing is dropped.
	maxBacklog = 4096
	backoff    = time.Millisecond
	// maxSpare is the largest batch whose memory is used again, so that one backlog does not cost megabytes for good.
	maxSpare = 512
)

// Item is an event in the queue.
type Item struct {
	policy.Event
	// Announced is set if the producer has told the model and the person itself, so the event is only to be recorded.
	Announced bool
}

// Queue hands events to its consumer one at a time, in order, and never within Emit. It is safe for concurrent use.
type Queue struct {
	consume func(Item)
	timer   *time.Timer

	mu      sync.Mutex
	pending []Item
	armed   bool // the timer runs. Flush leaves it running, as setting it wakes a thread

	consuming sync.Mutex
	spare     []Item // the last batch, for its memory
}

// NewQueue makes a Queue. consume may call Emit, but not Flush, and must not wait for a terminal or a process.
func NewQueue(consume func(Item)) *Queue {
	q := &Queue{consume: consume}
	q.timer = time.AfterFunc(time.Hour, q.expire)
	return q
}

// Emit queues an event. The caller may hold any lock.
func (q *Queue) Emit(event policy.Event) { q.add(Item{Event: event}) }

// EmitAnnounced queues an Item that is Announced.
func (q *Queue) EmitAnnounced(event policy.Event) { q.add(Item{Event: event, Announced: true}) }

func (q *Queue) add(item Item) {
	q.mu.Lock()
	q.pending = append(q.pending, item)
	backlog := len(q.pending)
	if !q.armed {
		q.armed = true
		q.timer.Reset(batchTime)
	}
	if q.mu.Unlock(); backlog > maxBacklog {
		time.Sleep(backoff)
	}
}

// expire lets the timer be set again only once its turn has come. Otherwise a slow consumer would have one
// more goroutine waiting for each batchTime.
func (q *Queue) expire() {
	q.consuming.Lock()
	defer q.consuming.Unlock()
	q.mu.Lock()
	q.armed = false
	q.mu.Unlock()
	q.drain()
}

// Flush returns once the events that were queued before it are consumed, and those that their consumer emitted.
// It does that work itself, which is quicker than waking another thread and waiting for it.
func (q *Queue) Flush() {
	q.consuming.Lock()
	defer q.consuming.Unlock()
	q.drain()
}

func (q *Queue) drain() {
	for range 2 { // not until it is empty, which a busy run never lets it be
		q.mu.Lock()
		batch := q.pending
		q.pending = q.spare[:0]
		q.mu.Unlock()
		for _, item := range batch {
			q.consume(item)
		}
		if clear(batch); cap(batch) > maxSpare {
			batch = nil
		}
		q.spare = batch
	}
}
