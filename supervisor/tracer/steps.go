package tracer

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"ack-run/policy"
)

const (
	maxOpenSteps  = 64 // past it the oldest is taken to have ended unannounced
	maxGroups     = 64
	maxLabels     = 1024
	maxLabelBytes = 1000
)

// steps numbers a run's steps.
type steps struct {
	last   policy.Step
	labels labels

	// Under an adapted harness:
	open []toolCall // oldest first

	groups []groupStep // the latest jobs of all shells
}

// shell is an executable without an adapter, or the command of a Session. If it is interactive, each process
// group that it starts is a step.
type shell struct {
	interactive bool
	pid, group  int
	step        policy.Step // for what it does itself between two jobs
	session     *Session    // nil for the run's own executable
}

type toolCall struct {
	id       string
	step     policy.Step
	unquoted string
	claimed  bool // a process is known to serve it
}

type groupStep struct {
	group int
	step  policy.Step
}

func (s *steps) begin(call, label string) policy.Step {
	s.last++
	label = strings.Clone(label[:min(len(label), maxLabelBytes)])
	s.labels.set(s.last, label)
	s.open = appendBounded(s.open, toolCall{id: call, step: s.last, unquoted: unquoted(label)}, maxOpenSteps)
	return s.last
}

func (s *steps) end(call string) {
	if i := slices.IndexFunc(s.open, func(c toolCall) bool { return c.id == call }); i >= 0 {
		s.open = slices.Delete(s.open, i, i+1)
	}
}

// current is the open step that new work most likely belongs to: the latest that has no process
// yet, or else the latest.
func (s *steps) current() policy.Step {
	if len(s.open) == 0 {
		return 0
	}
	for _, call := range slices.Backward(s.open) {
		if !call.claimed {
			return call.step
		}
	}
	return s.open[len(s.open)-1].step
}

// claim finds the unclaimed open step whose command stands in argv, the longest if there are several.
func (s *steps) claim(argv []string) policy.Step {
	line := unquoted(argv...)
	var best *toolCall
	for i := range s.open {
		call := &s.open[i]
		if !call.claimed && call.unquoted != "" && strings.Contains(line, call.unquoted) && (best == nil || len(call.unquoted) > len(best.unquoted)) {
			best = call
		}
	}
	if best == nil {
		return 0
	}
	best.claimed = true
	return best.step
}

// unquoted drops what a harness adds when it quotes a command for a shell.
func unquoted(words ...string) string {
	var kept strings.Builder
	for _, word := range words {
		kept.Grow(len(word))
		for _, r := range word {
			switch r {
			case ' ', '\t', '\n', '\'', '"', '\\', utf8.RuneError:
			default:
				kept.WriteRune(r)
			}
		}
	}
	return kept.String()
}

// own is the step of a shell itself, and of the processes that stay in its group.
func (s *steps) own(sh *shell) policy.Step {
	if sh.step == 0 {
		if sh.step = s.next(sh); sh.session != nil {
			s.labels.offer(sh.step, sh.session.label(sh.session.Argv))
		}
	}
	return sh.step
}

func (s *steps) next(sh *shell) policy.Step {
	if s.last++; sh.session != nil {
		sh.session.OnStep(s.last)
	}
	return s.last
}

func (s *steps) ofGroup(sh *shell, group int) policy.Step {
	if group == sh.group {
		return s.own(sh)
	}
	if i := slices.IndexFunc(s.groups, func(g groupStep) bool { return g.group == group }); i >= 0 {
		return s.groups[i].step
	}
	sh.step = 0
	s.groups = appendBounded(s.groups, groupStep{group, s.next(sh)}, maxGroups)
	return s.last
}

// forgetGroup is for a pid that has been reused.
func (s *steps) forgetGroup(pid int) {
	s.groups = slices.DeleteFunc(s.groups, func(g groupStep) bool { return g.group == pid })
}

func appendBounded[T any](list []T, item T, limit int) []T {
	if len(list) == limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}

// labels remembers what the latest steps are. Its lock is its own, so that a Sink may read it.
type labels struct {
	mu   sync.Mutex
	text map[policy.Step]string
}

func (l *labels) get(step policy.Step) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text[step]
}

func (l *labels) set(step policy.Step, label string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text == nil {
		l.text = map[policy.Step]string{}
	}
	l.text[step] = label
	if len(l.text) > 2*maxLabels {
		for old := range l.text {
			if old <= step-maxLabels {
				delete(l.text, old)
			}
		}
	}
}

// offer names a step after its first command.
func (l *labels) offer(step policy.Step, argv []string) {
	if step != 0 && l.get(step) == "" {
		line := policy.ShellWords(argv...)
		l.set(step, strings.Clone(line[:min(len(line), maxLabelBytes)]))
	}
}
