package held

import (
	"bytes"
	"path/filepath"
	"slices"
)

// IsCommitted reports whether a commit that existed at launch has this content at this path.
func (tr *Tracker) IsCommitted(path string, data []byte) bool {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	return tr.history.has(path, &content{Data: data}, false)
}

// WasTracked reports whether a commit that existed at launch has a file or folder at this path.
func (tr *Tracker) WasTracked(path string) (found bool) {
	tr.inRepository(path, func(objects *objects, name string, tips []string) {
		visited := map[string]bool{}
		for queue := slices.Clone(tips); len(queue) > 0 && len(visited) < maxCommits && !found; queue = queue[1:] {
			if !visited[queue[0]] {
				visited[queue[0]] = true
				tree, parents, _ := objects.commit(queue[0]) // a missing commit has neither
				queue, found = append(queue, parents...), objects.lookUp(tree, name) != treeEntry{}
			}
		}
	})
	return found
}

// AtHead returns a file's content in the commit that was checked out at launch, or nil.
func (tr *Tracker) AtHead(path string) (data []byte) {
	tr.inRepository(path, func(objects *objects, name string, tips []string) {
		tree, _, _ := objects.commit(tips[0]) // a missing commit has no tree
		if entry := objects.lookUp(tree, name); entry.mode == "100644" || entry.mode == "100755" {
			_, data, _ = objects.read(entry.id)
		}
	})
	return data
}

// HasBlob reports whether a file's repository now stores this content, in a commit or not.
func (tr *Tracker) HasBlob(path string, data []byte) (found bool) {
	tr.inRepository(path, func(objects *objects, _ string, tips []string) {
		found = slices.ContainsFunc(blobIDs(len(tips[0]), data), func(id string) bool { return objects.has(treeEntry{id: id}) })
	})
	return found
}

// blobIDs lists the ids that git may store a file's content by. A checkout may add CRs.
func blobIDs(length int, data []byte) []string {
	return []string{objectID(length, "blob", data), objectID(length, "blob", bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))}
}

// IsStashed reports whether one of the repository's stashes has any of the texts at this path.
func (tr *Tracker) IsStashed(path string, texts []string) (found bool) {
	tr.inRepository(path, func(objects *objects, name string, tips []string) {
		var ids []string
		for _, text := range texts {
			ids = append(ids, blobIDs(len(tips[0]), []byte(text))...)
		}
		for _, stash := range tr.history.listIDs(tr.history.readerDir, "rev-list", "--walk-reflogs", "refs/stash", "--") {
			_, parents, _ := objects.commit(stash) // the third has the untracked files
			found = found || slices.ContainsFunc(append(parents, stash), func(commit string) bool {
				tree, _, _ := objects.commit(commit) // a missing commit has no tree
				return slices.Contains(ids, objects.lookUp(tree, name).id)
			})
		}
	})
	return found
}

// inRepository calls ask for the nearest repository around a path that had commits at launch, with the
// path's name in it. The first of the tips is HEAD.
func (tr *Tracker) inRepository(path string, ask func(objects *objects, name string, tips []string)) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	for top, dir := range tr.history.repositories(path) {
		tr.history.note(dir)
		id, _ := inodeOf(dir)
		if tips := tr.history.tips[id]; len(tips) > 0 {
			name, _ := filepath.Rel(top, path)
			tr.history.withObjects(dir, func(objects *objects) { ask(objects, name, tips) })
			return
		}
	}
}
