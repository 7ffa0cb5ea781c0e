package undo

import (
	"path"
	"slices"
	"strings"
	"sync"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// InGit reports whether a path is part of a repository's own data.
func InGit(path string, gitDirs []string) bool {
	return strings.Contains(path, "/.git/") || slices.ContainsFunc(gitDirs, func(dir string) bool { return policy.Within(path, dir) })
}

// deletesHistory reports whether a record removes a pack or a loose object of the project's, or a ref that the run did not make.
func deletesHistory(r *record, gitDirs []string) bool {
	return r.kind == kindRemove && r.at.isRegular() && slices.ContainsFunc(gitDirs, func(dir string) bool {
		name, inside := policy.Below(r.path, dir)
		if !inside {
			return false
		}
		isPack, _ := path.Match("objects/pack/*.pack", name) // the patterns are valid
		isLoose, _ := path.Match("objects/??/[0-9a-f]*", name)
		isRef := name == packedRefsName || strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, ".lock")
		return isPack || isLoose || isRef && !r.has(flagOwn)
	})
}

// freshensObject reports whether git is only touching an object, to keep it from being pruned.
func freshensObject(c *gate.Change) bool { return c.Op == policy.OpTouch && inObjectStore(c.At.Path) }

func inObjectStore(path string) bool {
	_, inModule, _ := strings.Cut(path, "/.git/modules/")
	return strings.Contains(path, ".git/objects/") || strings.Contains(inModule, "/objects/")
}

// allowForFreshening is for a file of which the chosen records changed only the mode or attributes. If it is a git
// object, another time does not show a write, and stays.
func (base *objectBaseline) allowForFreshening(path string, found state) {
	if base.altered && !base.rewritten && !base.absent && found.inode == base.want.inode && inObjectStore(path) {
		base.left.mtime, base.want.mtime = found.mtime, found.mtime
	}
}

// adoptOwn keeps an unrecorded change to a file that the run made from looking like someone else's.
func (j *Journal) adoptOwn(file *gate.Entry) {
	j.mu.Lock()
	own := j.own.has(stateOf(&file.Stat).inode)
	j.mu.Unlock()
	if own {
		j.Adopt(file.Path)
	}
}

// handledPaths says of each path that has work whether the plan takes its change back.
func (p *plan) handledPaths() map[string]bool {
	handled := map[string]bool{}
	for s, t := range p.tasks {
		handled[s.path()] = handled[s.path()] || !t.blocked()
	}
	for _, r := range p.repairs {
		handled[r.object.home().path()] = !r.blocked()
	}
	return handled
}

// keepReferencedObjects leaves a repository's new objects in place if something that stays may refer to them: a commit made outside,
// or by a step that is not undone, or whatever made git touch one. Git ignores objects that nothing needs, but is broken by a
// missing one. Undo never runs git, which would obey settings that the agent wrote.
func (p *plan) keepReferencedObjects() {
	type removals struct{ objects, info []*task }
	all := map[string]removals{} // by repository
	for s, t := range p.tasks {
		file := s.path()
		end := strings.LastIndex(file, "/objects/")
		if end < 0 || t.want != nil {
			continue
		}
		repository := strings.TrimSuffix(file[:end], "/lfs")
		folder, _, isInFolder := strings.Cut(file[end+len("/objects/"):], "/")
		list := all[repository]
		if isInFolder && (len(folder) == 2 || folder == "pack") && (!t.blocked() || t.hasLaterChange()) {
			list.objects = append(list.objects, t)
		} else if folder == "info" && !t.blocked() {
			list.info = append(list.info, t)
		}
		all[repository] = list
	}
	handled, spared := sync.OnceValue(p.handledPaths), false
	for repository, list := range all {
		var needed []*task
		switch head := p.tasks[p.findDentry(repository+"/HEAD")]; {
		case !p.isRepository(repository), len(list.objects)+len(list.info) == 0:
		case p.hasLaterChanges(repository, handled()) || p.hasNewCommitGraph(repository):
			needed = slices.Concat(list.objects, list.info)
		case slices.ContainsFunc(list.objects, (*task).hasLaterChange) && (head == nil || head.want != nil):
			needed = list.objects
		}
		for _, t := range needed {
			t.obstacle, spared = stays, true
		}
	}
	if spared {
		p.propagateBlocks()
	}
}

func (p *plan) isRepository(folder string) bool {
	head, _ := p.lookAt(folder + "/HEAD")
	return head.exists()
}

// hasLaterChanges reports whether a git directory, its objects aside, has a change that stays.
func (p *plan) hasLaterChanges(repository string, handled map[string]bool) (newer bool) {
	p.walk(repository, func(file string, found state) bool {
		newer = newer || p.staysChanged(file, found, handled)
		return !newer && file != repository+"/objects"
	})
	return newer
}

// staysChanged reports whether a file has a change that is not older than the chosen records, and that the plan leaves.
func (p *plan) staysChanged(file string, found state, handled map[string]bool) bool {
	takenBack, known := handled[file]
	return found.isRegular() && !takenBack && (known || stamp(found.mtime) > p.since)
}

// hasNewCommitGraph is true once `git maintenance` has listed the commits or packs, which must then stay.
func (p *plan) hasNewCommitGraph(repository string) bool {
	return slices.ContainsFunc(p.laterObjectFiles(repository+"/objects"), func(file string) bool {
		return strings.HasPrefix(file, "info/commit-graph") || file == "pack/multi-pack-index"
	})
}
