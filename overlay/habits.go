package overlay

import "ack-run/policy"

// Habits are those that a launch of the composition would have, root's included.
func (s *Site) Habits(c *Composition) (policy.HabitSources, error) {
	ceiling, _, err := ReadRootPolicy(s.rootConfig)
	return ceiling.forceHabits(c.Habits), err
}
