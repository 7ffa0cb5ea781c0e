package masking

// Reconsider brings the covers in line with rules or mounts that have changed. A file for which that fails keeps
// its old copy, or has none and cannot be opened.
func (m *Masker) Reconsider() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.followRenames()
	m.saveClosed()
	m.uncoverUnmasked()
	for _, c := range m.covers {
		c.outdated = true
		if _, _, now, err := m.look(c.path, never); err == nil && now == c {
			_ = m.Mount(c.path, c.name) // a new mount may have hidden it
		}
	}
}
