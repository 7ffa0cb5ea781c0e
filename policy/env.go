package policy

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Env is a process environment.
type Env map[string]string

// ParseEnv reads NAME=VALUE entries. The first of a repeated name wins, as in getenv.
func ParseEnv(entries []string) Env {
	env := make(Env, len(entries))
	for _, entry := range slices.Backward(entries) {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// MatchesAny reports whether the name of a variable or a file matches one of the patterns, which may hold "*".
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matched
	})
}

// List returns the NAME=VALUE entries in name order.
func (e Env) List() []string {
	entries := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		entries = append(entries, name+"="+e[name])
	}
	return entries
}
