package supervisor

import (
	"os"
	"sync"

	"ack-run/overlay/grants"
	"ack-run/policy"
	"ack-run/supervisor/containers"
	"ack-run/supervisor/containers/files"
	"ack-run/supervisor/containers/mappings"
)

func (r *run) serveContainers() error {
	refusal := sync.OnceValue(func() *policy.Refusal {
		_, missing := grants.FindEngine(os.Getuid())
		return r.plan.Layers.RefuseContainers(missing)
	})
	r.engine = containers.New(containers.Config{
		Box: r.box, Launched: r.live.launched, Tell: r.tellBoth, Mappings: r.mappings(), Lost: r.tellLostMappings,
		Refuse: func(pid int) *policy.Refusal {
			r.refuse(pid, policy.Access{}, refusal())
			return refusal()
		},
	})
	r.later(r.engine.Close)
	return r.startContainers(&r.plan)
}

func (r *run) mappings() mappings.File { return mappings.FileOf(r.plan.Places.State, r.log.ID()) }

func (r *run) tellLostMappings(notice string) {
	r.emit(policy.Event{Type: policy.EventLost, Rule: "containers", Message: notice})
	r.tellBoth(notice)
}

// saveMappings comes before the floor kills a step, and with it the engine. A page that was written back after the rescue
// could destroy a file again.
func (r *run) saveMappings(step policy.Step) {
	r.tracer.KillContainers(step, files.FailStalled, r.mappings().AnyOpen)
}

// startContainers opens the engine to the run's clients, if the plan has the grant. It may be called again.
func (r *run) startContainers(plan *policy.Plan) error {
	if plan.Granted.Engine == nil {
		return nil
	}
	return r.engine.Grant(plan)
}

// expectEngineClient comes before each exec. Without the grant, the socket exists only once a client has started, so
// that a test suite which looks for an engine finds none.
func (r *run) expectEngineClient(program string) {
	if policy.IsEngineClient(program) {
		_ = r.engine.Listen() // or the client says that it finds no engine
	}
}
