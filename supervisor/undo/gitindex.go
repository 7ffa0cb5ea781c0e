package undo

import (
	"maps"
	"path"
	"slices"
	"strings"

	"ack-run/policy"
)

// indexName is that of a git directory's index.
const indexName = "index"

// overwriteRefreshedIndexes overwrites an index that was only refreshed later, as every `git status` and most
// editors do. The sign is that HEAD has not moved, and that the index has no object that was added since.
func (p *plan) overwriteRefreshedIndexes(handled map[string]bool) {
	freed := false
	for s, t := range p.tasks {
		conflict := t.obstacle == ChangedOutside || t.obstacle == ChangedLater
		if s.name != indexName || !conflict || p.rescue || !t.found.isRegular() || t.want != nil && (t.want.alive() || !p.canRecreate(t.want)) {
			continue
		}
		index := s.path()
		repository := path.Dir(index)
		if p.isRepository(repository) && !p.hasMovedOn(repository, handled) && !p.stagesLaterObject(t, objectsOf(repository)) {
			t.verdict, handled[index] = verdict{note: "git has rewritten it since"}, true
			p.repairs = slices.DeleteFunc(p.repairs, func(r *repair) bool { return r.object == s.holder })
			for above := p.tasks[s.folder.home()]; above != nil && above.obstacle == stays; above = p.tasks[above.dentry.folder.home()] {
				above.verdict, freed = verdict{}, true // as for the git directory of a new worktree
			}
		}
	}
	if freed {
		p.propagateBlocks()
	}
}

// hasMovedOn reports whether a git directory shows a commit, a checkout, a merge or the like that stays. A fetch leaves the index
// alone, and so does work in another worktree. A submodule's new commit may be staged.
func (p *plan) hasMovedOn(repository string, handled map[string]bool) (moved bool) {
	branches, tables, switchesBranch := repository+"/refs/heads/", repository+"/reftable/", handled[repository+"/HEAD"]
	for file, takenBack := range handled {
		moved = moved || !takenBack && (strings.HasPrefix(file, branches) && !switchesBranch || strings.HasPrefix(file, tables))
	}
	p.walk(repository, func(file string, found state) bool {
		name := file[len(repository)+1:]
		isSign := strings.HasSuffix(name, "logs/HEAD") || !strings.Contains(name, "/") && !strings.HasPrefix(name, "gc.") &&
			!slices.Contains([]string{indexName, fetchHeadName, packedRefsName, "config"}, name)
		moved = moved || isSign && p.staysChanged(file, found, handled)
		return name == "logs" || policy.Within("/"+name, "/modules") && path.Base(name) != "objects" && path.Base(name) != "refs"
	})
	return moved
}

// stagesLaterObject reports whether an index has an object that was added after the chosen records, and that the wanted index lacks.
func (p *plan) stagesLaterObject(t *task, objects string) bool {
	ids, isListed := p.laterObjects(objects)
	if len(ids) == 0 {
		return !isListed
	}
	current, isRead := p.readGitFile(t.dentry.path())
	staged := mentioned(current, ids)
	maps.DeleteFunc(staged, func(id objectID, _ bool) bool { return p.chosenObjectFile(objects+"/"+id.loosePath()) != nil })
	if t.want != nil && len(staged) > 0 { // a new pack has old objects too
		file, _ := p.source(t.want)
		data, _ := p.store.readIntact(file)
		for id := range mentioned(data, ids) {
			delete(staged, id)
		}
	}
	return !isRead || len(staged) > 0
}
