package events

import (
	"slices"
	"sync"
	"testing"

	"ack-run/policy"
)

func TestEachProducersEventsArriveOnceAndInOrder(t *testing.T) {
	const producers, each = 4, 2000
	var next [producers]int // unguarded: the race detector checks that consumers never overlap
	q := NewQueue(func(item Item) {
		if item.Count != next[item.Pid] {
			t.Errorf("producer %d: got %d, want %d", item.Pid, item.Count, next[item.Pid])
		}
		next[item.Pid]++
	})
	var all sync.WaitGroup
	for pid := range producers {
		all.Go(func() {
			for count := range each {
				if q.Emit(policy.Event{Pid: pid, Count: count}); count%500 == 0 {
					q.Flush()
				}
			}
		})
	}
	all.Wait()
	if q.Flush(); next != [producers]int{each, each, each, each} {
		t.Errorf("consumed %v", next)
	}
}

func TestEmitDoesNotWaitForTheConsumer(t *testing.T) {
	entered, release := make(chan int, 2), make(chan struct{})
	q := NewQueue(func(item Item) {
		entered <- item.Count
		<-release
	})
	q.Emit(policy.Event{Count: 1})
	first := <-entered // with no Flush
	q.Emit(policy.Event{Count: 2})
	close(release)
	if second := <-entered; first != 1 || second != 2 {
		t.Errorf("consumed %d, then %d", first, second)
	}
}

func TestFlushTakesWhatTheConsumerEmits(t *testing.T) {
	var got []Item
	var q *Queue
	q = NewQueue(func(item Item) {
		if got = append(got, item); item.Type == policy.EventExit {
			q.EmitAnnounced(policy.Event{Type: policy.EventDeny})
		}
	})
	q.Emit(policy.Event{Type: policy.EventExit})
	q.Flush()
	if !slices.EqualFunc(got, []bool{false, true}, func(item Item, announced bool) bool { return item.Announced == announced }) {
		t.Errorf("got %+v", got)
	}
}

func TestABacklogsMemoryIsNotKept(t *testing.T) {
	q := NewQueue(func(Item) {})
	q.consuming.Lock()
	for range maxBacklog {
		q.Emit(policy.Event{})
	}
	q.consuming.Unlock()
	q.Flush()
	q.consuming.Lock()
	defer q.consuming.Unlock()
	if kept := cap(q.pending) + cap(q.spare); kept > 2*maxSpare {
		t.Errorf("room for %d events is kept", kept)
	}
}
