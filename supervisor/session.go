package supervisor

import "ack-run/supervisor/session"

// awaitSessions makes the socket of `ack-run exec`, which is served once the harness has started.
func (r *run) awaitSessions() error {
	err := r.sessions.Listen(session.Config{
		RunDir: r.log.Dir(), Workspace: r.plan.Places.Workspace, Dir: r.plan.Command.Dir,
		Box: r.box, Tracer: r.tracer, Flush: r.flushEvents,
	})
	if err == nil {
		r.later(r.sessions.Close)
	}
	return err
}
