package undo

import (
	"path"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// indexName is that of a git directory's index.
const indexName = "index"

// InGit reports whether a path is part of a repository's own data.
func InGit(path string, gitDirs []string) bool {
	return strings.Contains(path, "/.git/") || slices.ContainsFunc(gitDirs, func(dir string) bool { return policy.Within(path, dir) })
}

// freshensObject reports whether git is only touching an object, to keep it from being pruned.
func freshensObject(c *gate.Change) bool {
	return c.Op == policy.OpTouch && strings.Contains(c.At.Path, ".git/objects/")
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

// keepGitSound keeps a repository consistent when only some of the changes to it are taken back. It never runs
// git, which would obey settings that the agent wrote.
func (p *plan) keepGitSound() {
	handled := map[string]bool{} // by path: the plan takes its change back
	for s, t := range p.tasks {
		handled[s.path()] = handled[s.path()] || !t.blocked()
	}
	for _, r := range p.repairs {
		handled[r.object.home().path()] = !r.blocked()
	}
	p.overwriteRefreshedIndexes(handled)
	p.keepReferencedObjects(handled)
}

// overwriteRefreshedIndexes overwrites an index that was only refreshed later, as every `git status` and most
// editors do. The sign is that nothing else in the repository has changed, and nobody outside has
// added an object.
func (p *plan) overwriteRefreshedIndexes(handled map[string]bool) {
	for s, t := range p.tasks {
		conflict := t.obstacle == ChangedOutside || t.obstacle == ChangedLater
		if s.name != indexName || !conflict || p.rescue || !t.found.isRegular() || t.want != nil && (t.want.alive() || !p.canRecreate(t.want)) {
			continue
		}
		index := s.path()
		repository := path.Dir(index)
		handled[index] = true
		if p.isRepository(repository) && !p.hasLaterChanges(repository, handled) && !p.hasForeignObjects(repository) {
			t.verdict = verdict{note: "git has rewritten it since"}
		} else {
			handled[index] = false
		}
	}
}

// keepReferencedObjects leaves a repository's new objects in place if something that stays may refer to
// them: a commit made outside, or by a step that is not undone. Git ignores objects that nothing
// needs, but is broken by a missing one.
func (p *plan) keepReferencedObjects(handled map[string]bool) {
	inUse := map[string]bool{}
	spared := false
	for s, t := range p.tasks {
		file := s.path()
		end := strings.LastIndex(file, "/objects/")
		if end < 0 || t.want != nil || t.blocked() {
			continue
		}
		repository := file[:end]
		if _, known := inUse[repository]; !known {
			inUse[repository] = p.isRepository(repository) && p.hasLaterChanges(repository, handled)
		}
		if inUse[repository] {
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

// hasLaterChanges reports whether a git directory, its objects aside, has a change that stays and that is
// not older than the chosen records.
func (p *plan) hasLaterChanges(repository string, handled map[string]bool) (newer bool) {
	p.walk(repository, func(file string, found state) bool {
		takenBack, known := handled[file]
		newer = newer || found.isRegular() && !takenBack && (known || stamp(found.mtime) > p.since)
		return !newer && file != repository+"/objects"
	})
	return newer
}

// hasForeignObjects reports whether a repository has a new object that no record mentions.
func (p *plan) hasForeignObjects(repository string) (foreign bool) {
	p.walk(repository+"/objects", func(file string, found state) bool {
		isNew := stamp(found.mtime) > p.since
		foreign = foreign || isNew && found.isRegular() && p.dentryAt(file).holder == nil
		return isNew && !foreign
	})
	return foreign
}
