package harness

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/source"
	"ack-run/policy"
)

// shunIgnored serves Brief.IgnoreProject where a harness has no setting for it. Names are parted by spaces.
func (r *run) shunIgnored(names string) {
	if r.brief.IgnoreProject {
		r.shun(r.inProject(strings.Fields(names)...)...)
	}
}

// refuseIgnored is for files that the harness has to read if they are there.
func (r *run) refuseIgnored(names string) {
	if !r.brief.IgnoreProject {
		return
	}
	if found := r.inProject(strings.Fields(names)...); found != nil {
		r.refuse("remove it before the launch", "%s has no way to leave out %q", r.name, found[0])
	}
}

// shun has the kernel keep the harness's own process from files and folders of the project. It goes by real
// paths, so what their links lead to in the project is covered too.
func (r *run) shun(paths ...string) {
	state := &r.plan.State
	for _, path := range paths {
		target, _, err := source.Resolve(path)
		if err != nil || !policy.Within(target, r.plan.Places.Workspace) ||
			slices.ContainsFunc(state.Shunned, func(done string) bool { return policy.Within(target, done) }) {
			continue
		}
		if len(state.Shunned) == maxShunned {
			r.refuse("remove the links", "the project's files for %s link to more than %d places", r.name, maxShunned)
			return
		}
		state.Shunned = append(state.Shunned, target)
		_ = filepath.WalkDir(target, func(inner string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type() == fs.ModeSymlink {
				r.shun(inner)
			}
			return r.err // what cannot be listed, the harness cannot list either
		})
	}
}

const maxShunned = 1000
