package masking

import (
	"maps"
	"slices"

	"ack-run/policy"
	"ack-run/policy/mask"
)

// place is where a real value stood.
type place struct{ file, name string }

// noteDropped records the real values that a change of the run's takes out of a file.
func (m *Masker) noteDropped(file string, before, after []mask.Secret) {
	for _, secret := range before {
		if _, noted := m.dropped[secret.Value]; !noted {
			m.dropped[secret.Value] = place{file, secret.Name}
		}
	}
	for _, secret := range after {
		delete(m.dropped, secret.Value)
	}
}

// SayLosses names the keys whose real values the run has removed, and that no masked file has any more. The run never
// saw them, so it cannot put them back, and may not know that they were real. Held changes must have been reverted.
func (m *Masker) SayLosses(run policy.RunID) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if len(m.dropped) == 0 {
		return
	}
	files := map[string]bool{}
	for _, at := range m.dropped {
		files[at.file] = true
	}
	for file := range m.known {
		files[file] = true
	}
	for file := range files {
		text, _ := m.read(file) // one that is gone has no values
		for _, span := range mask.Find(m.describe(file, m.masks.Layer(file)), text) {
			delete(m.dropped, text[span.Start:span.End])
		}
	}
	lost := map[string][]string{}
	for _, at := range m.dropped {
		if at.name != "" { // not a comment
			lost[at.file] = append(lost[at.file], at.name)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(lost)) {
		slices.Sort(lost[file])
		m.Say(policy.LostValues(run, file, slices.Compact(lost[file])))
	}
}
