package held

import "ack-run/policy"

// Watches reports whether a run's change to a file could be held.
func Watches(plan *policy.Plan, env policy.Env, path string) bool {
	g := New(Config{Plan: plan, Env: env})
	g.learnRules()
	return g.rootOf(path) != "" && g.discover(path) == nil && g.kindOf(path, isGitDir) != ordinary
}
