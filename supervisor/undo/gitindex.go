package undo

import (
	"bytes"
	"encoding/hex"
	"path"
	"slices"
	"strings"
)

// indexName is that of a git directory's index.
const indexName = "index"

// Past these limits, the index counts as having staged the new objects.
const (
	maxSearchedIndex   = 256 << 20
	maxSearchedObjects = 1000
)

// overwriteRefreshedIndexes overwrites an index that was only refreshed later, as every `git status` and most
// editors do. The sign is that HEAD has not moved, and that the index has no object that someone outside has added.
func (p *plan) overwriteRefreshedIndexes(handled map[string]bool) {
	freed := false
	for s, t := range p.tasks {
		conflict := t.obstacle == ChangedOutside || t.obstacle == ChangedLater
		if s.name != indexName || !conflict || p.rescue || !t.found.isRegular() || t.want != nil && (t.want.alive() || !p.canRecreate(t.want)) {
			continue
		}
		index := s.path()
		repository := path.Dir(index)
		if p.isRepository(repository) && !p.hasMovedOn(repository, handled) && !p.stagesForeignObject(index, t.found) {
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
// alone, and so does work in a submodule or another worktree.
func (p *plan) hasMovedOn(repository string, handled map[string]bool) (moved bool) {
	branches, tables, switchesBranch := repository+"/refs/heads/", repository+"/reftable/", handled[repository+"/HEAD"]
	for file, takenBack := range handled {
		moved = moved || !takenBack && (strings.HasPrefix(file, branches) && !switchesBranch || strings.HasPrefix(file, tables))
	}
	p.walk(repository, func(file string, found state) bool {
		name := file[len(repository)+1:]
		isSign := name == "logs/HEAD" || !strings.Contains(name, "/") && !strings.HasPrefix(name, "gc.") &&
			!slices.Contains([]string{indexName, fetchHeadName, packedRefsName, "config"}, name)
		moved = moved || isSign && p.staysChanged(file, found, handled)
		return name == "logs"
	})
	return moved
}

// stagesForeignObject searches the index for the bytes of each id, which spares parsing its several formats.
func (p *plan) stagesForeignObject(index string, found state) bool {
	repository := path.Dir(index)
	if path.Base(path.Dir(repository)) == "worktrees" {
		repository = path.Dir(path.Dir(repository))
	}
	var ids [][]byte
	for _, file := range p.foreignObjectFiles(repository) {
		if file == "info/packs" { // `git gc` has run, and may have packed such an object
			return true
		} else if id, err := hex.DecodeString(strings.Replace(file, "/", "", 1)); err == nil {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 || len(ids) > maxSearchedObjects || found.size > maxSearchedIndex {
		return len(ids) > 0
	}
	data, ok := p.readIfStill(index, found)
	return !ok || slices.ContainsFunc(ids, func(id []byte) bool { return bytes.Contains(data, id) })
}
