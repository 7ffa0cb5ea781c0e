package masking

import "ack-run/policy"

// Reconsider brings the covers in line with rules or mounts that have changed. A file for which that fails keeps
// its old copy, or has none and cannot be opened.
func (m *Masker) Reconsider() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.followRenames()
	m.saveClosed()
	for _, c := range m.covers {
		if c.target == nil && m.masks.Layer(c.path) == policy.NotMasked && m.Mount(c.path, "") == nil {
			m.drop(c)
			continue
		}
		c.outdated = true
		if _, _, now, err := m.look(c.path, never); err == nil && now == c {
			_ = m.Mount(c.path, c.name) // a new mount may have hidden it
		}
	}
}
