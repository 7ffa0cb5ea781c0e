package supervisor

import (
	"time"

	"ack-run/policy"
)

// emit is the run's one Sink. The tracer's own events come complete, and under its lock.
func (r *run) emit(event policy.Event) {
	if event.Time.IsZero() {
		if event.Pid != 0 {
			// This also has the tracer emit what came before, which keeps the log in order.
			if process, known := r.tracer.Process(event.Pid); known {
				event.Pid, event.Ppid, event.Step = process.Pid, process.Ppid, max(event.Step, process.Step)
				event.Incidental = process.IsHarness && r.isOwnTraffic(event)
			}
		}
		event.Time = time.Now()
	}
	for _, refusal := range r.unseen.Observe(event) {
		r.publish(refusal)
	}
	r.publish(event)
}

// publish hands a complete event to all that follow the run.
func (r *run) publish(event policy.Event) {
	cues := r.habits.Observe(&event)
	if event.Habit == "" { // the model need not hear what a habit's check was refused
		event.Incidental = r.notices.Observe(event) || event.Incidental
	}
	r.log.Append(event)
	r.safety.countRefusal(event)
	r.countOffence(event)
	r.explainKill(event)
	r.habits.Act(cues)
}

// isHarness reports whether a thread belongs to the harness's own process.
func (r *run) isHarness(tid int) bool {
	process, _ := r.tracer.Process(tid)
	return process.IsHarness
}
