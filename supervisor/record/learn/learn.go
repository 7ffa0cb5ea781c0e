// Package learn turns a run into the tightest policy that would have allowed what it did.
//
// It narrows what may be written and where the run may connect. Reads, variables and grants leave no
// events, so those parts stay as the run had them.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/supervisor/record"
)

// Lesson is what a run teaches.
type Lesson struct {
	Policy   policy.Policy
	Refused  []Refused // none of it is in Policy
	Warnings []string
}

// Refused is something that the run tried, for the person to allow or not.
type Refused struct {
	What  string // untrusted text
	Rule  string
	Key   string // the list that Entry would go in; empty where no entry can allow it
	Entry string
}

// Learner takes a run's events in order.
type Learner struct {
	header  record.Header
	harness int
	files   files
	hosts   map[string]bool
	refused map[Refused]bool
	lost    int
}

// New starts on a run.
func New(header record.Header) *Learner {
	return &Learner{header: header, files: files{}, hosts: map[string]bool{}, refused: map[Refused]bool{}}
}

// Add takes the next event. It suits Reader.Each, and never fails.
func (l *Learner) Add(e record.Entry) error {
	switch e.Type {
	case policy.EventExec:
		l.harness = cmp.Or(l.harness, e.Pid)
	case policy.EventChange:
		l.files.add(e.Event)
	case policy.EventConnect:
		if _, err := hosts.ParseAllow(e.Host); err == nil && !l.isModelCall(e.Event) {
			l.hosts[e.Host] = true
		}
	case policy.EventDeny, policy.EventFloor:
		l.refused[l.refusal(e.Event)] = true
	case policy.EventLost:
		l.lost += e.Count
	default:
	}
	return nil
}

// isModelCall knows the connections that need no entry. One would open the host to every tool.
func (l *Learner) isModelCall(e policy.Event) bool {
	target, err := hosts.ParseTarget(e.Host)
	return err == nil && e.Pid == l.harness && slices.ContainsFunc(l.header.ModelHosts, func(entry string) bool {
		pattern, err := hosts.Parse(entry)
		return err == nil && pattern.Matches(target)
	})
}

func (l *Learner) refusal(e policy.Event) Refused {
	r := Refused{What: e.Message, Rule: e.Rule}
	switch {
	case e.Host != "":
		r.What, r.Key, r.Entry = "connect to "+e.Host, "network.allow", e.Host
	case len(e.Argv) > 0:
		r.What = fmt.Sprintf("run %.200s", policy.ShellWords(e.Argv...))
	case e.Path != "":
		name := cmp.Or(e.To, e.Path)
		r.What, r.Key, r.Entry = string(e.Op)+" "+name, "paths.allow", spell(name, l.header.Places)
		if e.Op == policy.OpRead {
			r.Key = "paths.read"
		}
		if isDenied(l.header.Layers.Persona, l.header.Places, name) {
			r.Key, r.Entry = "paths.deny", "!"+r.Entry
		}
	}
	if e.Type == policy.EventFloor {
		r.Key, r.Entry = "", ""
	}
	return r
}

// Lesson sums up the events so far.
func (l *Learner) Lesson() Lesson {
	persona, flags := l.header.Layers.Persona, l.header.Layers.Flags
	learned := persona
	learned.Paths = l.paths()
	learned.Network = policy.Network{Allow: slices.AppendSeq([]string{}, maps.Keys(l.hosts)), Publish: join(persona.Network.Publish, flags.Network.Publish)}
	slices.Sort(learned.Network.Allow)
	learned.Grants = join(persona.Grants, flags.Grants)
	learned.Env = policy.Lists{Allow: join(persona.Env.Allow, flags.Env.Allow), Deny: without(persona.Env.Deny, flags.Env.Allow)}

	lesson := Lesson{Policy: learned, Warnings: l.check(learned)}
	lesson.Refused = slices.SortedFunc(maps.Keys(l.refused), func(a, b Refused) int {
		return cmp.Or(cmp.Compare(b.Key, a.Key), cmp.Compare(a.What, b.What), cmp.Compare(a.Rule, b.Rule))
	})
	if l.lost > 0 {
		lesson.Warnings = append(lesson.Warnings, fmt.Sprintf("the log lacks %d events, so the policy may be too tight", l.lost))
	}
	return lesson
}

// check puts the run's changes to the Judge that will enforce the policy.
func (l *Learner) check(learned policy.Policy) []string {
	judge, err := newJudge(learned, l.header.Places)
	if err != nil {
		return []string{"the policy needs editing: " + err.Error()}
	}
	for _, path := range slices.Sorted(maps.Keys(l.files)) {
		if no := judge.Access(policy.Access{Op: l.files[path].op, Path: path, IsDir: true}); no != nil {
			return []string{fmt.Sprintf("the run changed %q, which is still against %s", path, no.Rule)}
		}
	}
	return nil
}

func newJudge(persona policy.Policy, places policy.Places) (*policy.Judge, error) {
	layers := policy.Layers{Persona: persona}
	return policy.NewJudge(policy.Plan{Persona: "learned", Places: places, Layers: layers, Mounts: layers.Mounts(places)})
}

// isDenied reports whether the persona's paths.deny covers a path.
func isDenied(persona policy.Policy, places policy.Places, path string) bool {
	judge, err := newJudge(policy.Policy{Paths: policy.Paths{Deny: persona.Paths.Deny}}, places)
	return err == nil && judge.Access(policy.Access{Op: policy.OpRead, Path: path}) != nil
}

func join[T comparable](list, more []T) []T { return slices.Concat(list, without(more, list)) }

func without[T comparable](list, unwanted []T) (rest []T) {
	for _, entry := range list {
		if !slices.Contains(unwanted, entry) {
			rest = append(rest, entry)
		}
	}
	return rest
}
