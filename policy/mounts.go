package policy

import (
	"cmp"
	"slices"
)

// Mounts returns the host paths that the layers show: the workspace, its git directories, and what
// paths.allow and paths.read name beyond them. Those last need not exist.
//
// A mount is writable when anything in it may change. The Judge draws the finer lines.
func (l Layers) Mounts(places Places) []Mount {
	rules, _ := l.pathRules(places) // Check reports the entries that this leaves out
	workspace := rules.mayChangeProject(places.Workspace)
	mounts := []Mount{hostMount(places.Workspace, workspace)}
	for _, dir := range places.GitDirs {
		covered := Within(dir, places.Workspace) ||
			slices.ContainsFunc(places.GitDirs, func(other string) bool { return other != dir && Within(dir, other) })
		if !covered {
			mounts = append(mounts, hostMount(dir, rules.gitWritable() || rules.mayChangeProject(dir)))
		}
	}
	return append(mounts, rules.granted...)
}

func hostMount(path string, writable bool) Mount {
	if writable {
		return Mount{Kind: MountWritable, Path: path}
	}
	return Mount{Kind: MountReadOnly, Path: path}
}

// mayChangeProject reports whether anything in dir, a part of the project, may change.
func (r *pathRules) mayChangeProject(dir string) bool {
	floating := dir == r.places.Workspace
	return r.root.admits(dir, floating) && (r.flags.allow.reaches(dir, floating) || r.persona.admits(dir, floating))
}

// admits reports whether the layer leaves anything in dir writable.
func (l *pathLayer) admits(dir string, floating bool) bool {
	return !l.readOnly && (!l.allowGiven || l.allow.reaches(dir, floating))
}

func (r *pathRules) grantedMounts(links map[string]string) []Mount {
	var wanted []Mount
	want := func(list patterns, writable bool) {
		for _, p := range list {
			if _, isLink := links[p.base]; !isLink && r.needsMount(p) {
				wanted = append(wanted, hostMount(p.base, writable && r.root.admits(p.base, false)))
			}
		}
	}
	want(r.flags.allow, true)
	want(r.persona.allow, !r.persona.readOnly)
	want(slices.Concat(r.root.read, r.persona.read, r.flags.read), false)
	slices.SortStableFunc(wanted, func(a, b Mount) int { return cmp.Compare(len(a.Path), len(b.Path)) })

	var mounts []Mount
	for _, m := range wanted {
		covers := func(outer Mount) bool {
			return Within(m.Path, outer.Path) && (outer.Kind == MountWritable || m.Kind == MountReadOnly)
		}
		if !slices.ContainsFunc(mounts, covers) {
			mounts = append(slices.DeleteFunc(mounts, func(other Mount) bool { return other.Path == m.Path }), m)
		}
	}
	return mounts
}

// needsMount reports whether an entry of paths.allow or paths.read names a host path beyond the project.
func (r *pathRules) needsMount(p pattern) bool {
	return !p.exception && !p.floats() && !r.places.inProject(p.base) && !isScratchFolder(p.base)
}

// isScratchFolder reports whether path is one of the run's own empty, writable folders.
func isScratchFolder(path string) bool {
	return path == "/tmp" || path == "/var/tmp" || path == "/dev/shm"
}

func (p *Places) inProject(path string) bool {
	return Within(path, p.Workspace) || p.gitDirOf(path) != ""
}

func (p *Places) gitDirOf(path string) string {
	for _, dir := range slices.Backward(p.GitDirs) {
		if Within(path, dir) {
			return dir
		}
	}
	return ""
}

// mountTable is all that a run sees, deepest first.
type mountTable []tableEntry

type tableEntry struct {
	Mount
	builtIn bool // every run has it, and no Plan lists it
}

func newMountTable(plan Plan) mountTable {
	var table mountTable
	for _, m := range slices.Backward(plan.Mounts) {
		table = append(table, tableEntry{Mount: m})
	}
	for _, path := range []string{plan.Places.Home, "/tmp", "/var/tmp", "/dev", "/run"} {
		table = append(table, tableEntry{Mount{Kind: MountTemp, Path: path}, true})
	}
	for _, path := range []string{"/etc", "/proc", "/sys", RunDir} {
		table = append(table, tableEntry{Mount{Kind: MountReadOnly, Path: path}, true})
	}
	table = append(table, tableEntry{Mount{Kind: MountHidden, Path: "/"}, true})
	slices.SortStableFunc(table, func(a, b tableEntry) int { return cmp.Compare(len(b.Path), len(a.Path)) })
	return table
}

func (t mountTable) at(path string) *tableEntry {
	for i := range t {
		if n := len(t[i].Path); (n == len(path) || n < len(path) && path[n] == '/') && path[:n] == t[i].Path {
			return &t[i]
		}
	}
	return &t[len(t)-1]
}
