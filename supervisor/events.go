package supervisor

import (
	"time"

	"ack-run/policy"
	"ack-run/supervisor/events"
)

// emit adds the time and the process to an event that has no time yet, and queues it.
func (r *run) emit(event policy.Event) {
	if event.Time.IsZero() {
		if event.Pid != 0 {
			// This also has the tracer emit what came before, which keeps the log in order.
			if process, known := r.tracer.Origin(event.Pid); known {
				event.Pid, event.Ppid, event.Step = process.Pid, process.Ppid, max(event.Step, process.Step)
				event.Incidental = process.IsHarness && (r.isOwnTraffic(event) || r.isBlockedRead(event))
			}
		}
		event.Time = time.Now()
	}
	r.events.Emit(event)
}

// flushEvents delivers the events of all that has happened so far.
func (r *run) flushEvents() {
	r.network.Flush()
	r.tracer.Flush()
	r.events.Flush()
}

// consume takes each event from the queue, one at a time.
func (r *run) consume(item events.Item) {
	for _, refusal := range r.unseen.Observe(item.Event) { // which explain the event, and so come first
		r.deliver(events.Item{Event: refusal})
	}
	r.deliver(item)
}

// deliver hands an event to all that follow the run.
func (r *run) deliver(item events.Item) {
	event := item.Event
	if !item.Announced {
		defer r.habits.Act(r.habits.Observe(&event))
		// The model need not hear what a habit's check or the person's own command was refused, nor that its harness left a file out.
		byModel := !r.sessions.Observe(event) && event.Habit == ""
		if byModel && (!event.Incidental || !r.isBlockedRead(event)) {
			event.Incidental = r.notices.Observe(event.WithMenuKey(r.plan.MenuKey)) || event.Incidental
		}
		r.noteWants(event, byModel)
	}
	r.log.Append(event)
	r.commands.Observe(event)
	r.live.refused.Observe(event)
	r.safety.countRefusal(event)
	r.countOffence(event)
	r.explainKill(event)
}

// isHarness reports whether a thread belongs to the harness's own process.
func (r *run) isHarness(tid int) bool {
	process, _ := r.tracer.Process(tid)
	return process.IsHarness
}
