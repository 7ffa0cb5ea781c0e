package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"ack-run/overlay"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy"
	"ack-run/supervisor/control"
	"ack-run/supervisor/feedback/hidden"
	"ack-run/supervisor/readguard"
)

// live is what the user can change while a run is under way. run.plan stays the launch's.
type live struct {
	replan          overlay.Replan // nil for a run that can only be allowed hosts and ports
	launched, ended chan struct{}
	refused         control.Refused
	wants           *hidden.Wants
	toldWants       []policy.Allowance // only the queue's consumer uses it
	guard           *readguard.Guard   // nil until a rule needs it

	variables  atomic.Pointer[[]policy.EnvChange] // nil until there is one
	files      atomic.Pointer[[]policy.Mount]     // the granted paths that are single files
	anyMoved   atomic.Bool                        // a writable folder was not in its place at the last look
	unfollowed sync.Map                           // for the path of one, the inode that could not be mounted

	mutex     sync.Mutex // held while an allowance is applied
	plan      *policy.Plan
	allowed   []policy.Allowance
	dismissed []uint16 // ports that are not offered again

	nameless *simplelru.LRU[readguard.Open, struct{}] // the opens that admitNameless has restarted; only the guard uses it
}

func (r *run) serveControl() error {
	r.live.plan, r.live.launched, r.live.ended = &r.plan, make(chan struct{}), make(chan struct{})
	stop, err := control.Serve(r.log.Dir(), r)
	if err == nil {
		r.later(stop)
	}
	return err
}

// admitAllowances is the last step of a launch.
func (r *run) admitAllowances() error {
	r.later(func() error { close(r.live.ended); return nil })
	close(r.live.launched)
	r.noteGrantedFiles()
	go r.followHost()
	return nil
}

// noteWants lists what an event shows a command to lack. A model that can ask for the menu's key hears of each once.
func (r *run) noteWants(cause policy.Event, byModel bool) {
	for _, refusal := range r.live.wants.Observe(cause) {
		event := refusal.Event()
		event.Time = cause.Time
		r.live.refused.Observe(event)
		if byModel && r.plan.Adapted && r.plan.MenuKey != "" && !slices.Contains(r.live.toldWants, event.Allow) {
			r.live.toldWants = append(r.live.toldWants, event.Allow)
			r.notices.Tell(event.WithMenuKey(r.plan.MenuKey).Message)
		}
	}
}

// Pending is part of control.Run.
func (r *run) Pending() []control.Pending {
	<-r.live.launched
	r.flushEvents()
	pending := r.live.refused.List(r.plan.Places)
	r.live.mutex.Lock()
	defer r.live.mutex.Unlock()
	for _, ports := range r.network.Offers(r.box.InitPid()) {
		if !r.plan.Strict && !slices.Contains(r.live.dismissed, ports.Run) {
			offer := policy.Allowance{Kind: policy.AllowPublish, Value: ports.String()}
			pending = append(pending, control.Pending{Allowance: offer, Target: fmt.Sprint(ports.Run), Offer: true})
		}
	}
	return pending
}

// Dismiss is part of control.Run.
func (r *run) Dismiss(a policy.Allowance) {
	r.live.refused.Drop(func(other policy.Allowance) bool { return other == a })
	if ports, err := policy.ParsePortMap(a.Value); a.Kind == policy.AllowPublish && err == nil {
		r.live.mutex.Lock()
		defer r.live.mutex.Unlock()
		r.live.dismissed = append(r.live.dismissed, ports.Run)
	}
}

// Allow is part of control.Run.
func (r *run) Allow(a policy.Allowance) (notes []string, err error) {
	if r.plan.Strict {
		return nil, errors.New("the run has --strict-policy, so nothing can be added to it")
	}
	<-r.live.launched
	r.live.mutex.Lock()
	defer r.live.mutex.Unlock()
	switch {
	case a.Kind == policy.AllowHost:
		err = r.network.Allow(a.Value)
	case a.Kind == policy.AllowPublish:
		err = r.publish(a.Value)
	case r.live.replan == nil:
		err = errors.New("a run of install scripts can only be allowed hosts and ports")
	default:
		notes, err = r.widen(a)
	}
	if err != nil {
		return nil, err
	}
	r.emit(a.Event())
	r.events.Flush() // so that no earlier refusal comes after it
	r.live.refused.Drop(func(other policy.Allowance) bool { return other == a || r.isSettled(other) })
	if r.plan.Adapted {
		r.notices.TellFirst(a.Notice())
	}
	return notes, nil
}

func (r *run) publish(text string) error {
	ports, err := policy.ParsePortMap(text)
	if err != nil {
		return err
	}
	return r.network.Publish(ports)
}

// isSettled reports whether the run has what an allowance would give it.
func (r *run) isSettled(a policy.Allowance) bool {
	path, isPath := a.Path()
	if a.Kind == policy.AllowEnv {
		return r.judge.Masks().Releases(policy.MaskedByPersona, a.Value)
	} else if !isPath {
		return a.Kind == policy.AllowHost && r.network.Reaches(a.Value)
	}
	info, err := os.Stat(path)
	access := policy.Access{Op: policy.OpRead, Path: path, IsDir: err == nil && info.IsDir()}
	if a.Kind == policy.AllowPath {
		access.Op = policy.OpWrite
	}
	return r.judge.Unseen(path) == nil && r.judge.Access(access) == nil
}
