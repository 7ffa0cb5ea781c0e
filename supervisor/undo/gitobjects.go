package undo

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"

	"ack-run/policy"
)

// maxGitFile is the most that is read of an index, of the work tree or of a pack. Undo skips what depends on more.
const maxGitFile = 256 << 20

// objectID is the raw id of a git object: 20 bytes of SHA-1, or 32 of SHA-256.
type objectID string

// loosePath is relative to the folder of objects.
func (id objectID) loosePath() string {
	text := hex.EncodeToString([]byte(id))
	return text[:2] + "/" + text[2:]
}

// parseID reads an id in hexadecimal.
func parseID(text string) (id objectID, ok bool) {
	raw, err := hex.DecodeString(text)
	return objectID(raw), err == nil && (len(raw) == 20 || len(raw) == 32)
}

// packIDs is the sorted list of the objects in a pack.
type packIDs struct {
	list []byte
	size int // of one
}

// parsePackIndex reads version 2 of a pack's .idx file. That does not name its hash, but only one fits its length.
func parsePackIndex(data []byte) (ids packIDs, ok bool) {
	const head, checksumAndOffset, largeOffset = 8 + 256*4, 8, 8
	if len(data) < head || !bytes.HasPrefix(data, []byte("\xfftOc\x00\x00\x00\x02")) {
		return ids, false
	}
	count := int(binary.BigEndian.Uint32(data[head-4:]))
	for _, size := range idSizes {
		if rest := len(data) - head - count*(size+checksumAndOffset) - 2*size; rest >= 0 && rest <= count*largeOffset {
			return packIDs{data[head : head+count*size], size}, true
		}
	}
	return ids, false
}

func isPackIndex(file string) bool { return path.Ext(file) == ".idx" }

func (p packIDs) count() int { return len(p.list) / p.size }

func (p packIDs) at(i int) objectID { return objectID(p.list[i*p.size : (i+1)*p.size]) }

func (p packIDs) has(id objectID) bool {
	_, found := sort.Find(p.count(), func(i int) int { return strings.Compare(string(id), string(p.at(i))) })
	return found
}

func (p *plan) readGitFile(file string) (data []byte, ok bool) {
	if found, _ := p.lookAt(file); found.isRegular() && found.size <= maxGitFile {
		return p.readIfStill(file, found)
	}
	return nil, false
}

// wantedContent returns what a task puts in its file, or nil if that is not kept or is over a size.
func (p *plan) wantedContent(t *task, limit int64) []byte {
	source, isKept := p.source(t.want)
	if !isKept || source.was.size > limit {
		return nil
	}
	data, _ := p.store.readIntact(source)
	return data
}

func (p *plan) readPackIndex(file string) (ids packIDs, ok bool) {
	data, _ := p.readGitFile(file)
	return parsePackIndex(data)
}

// objectsOf returns the folder of objects that a git directory uses.
func objectsOf(repository string) string {
	if above := path.Dir(repository); path.Base(above) == "worktrees" && path.Base(repository) != ".git" {
		repository = path.Dir(above)
	}
	return repository + "/objects"
}

// chosenObjectFile returns the name that a chosen record has made or removed in a folder of objects, or nil. Its own folder may be gone.
func (p *plan) chosenObjectFile(file string) *dentry {
	if p.objectFiles == nil {
		p.objectFiles = map[string]*dentry{}
		for at := range p.dentries {
			if name := at.path(); strings.Contains(name, "/objects/") && p.tasks[p.objectFiles[name]] == nil {
				p.objectFiles[name] = at
			}
		}
	}
	return p.objectFiles[file]
}

// laterObjectFiles lists the files that are newer than the chosen records and none of theirs, relative to a folder of objects.
func (p *plan) laterObjectFiles(objects string) (files []string) {
	p.walk(objects, func(file string, found state) bool {
		isNew := stamp(found.mtime) > p.since
		if isNew && found.isRegular() && p.chosenObjectFile(file) == nil {
			files = append(files, file[len(objects)+1:])
		}
		return isNew || file == objects+"/info"
	})
	return files
}

// objectFinder looks for the objects that a repository will have after the undo, or that it borrows.
type objectFinder struct {
	*merger
	folders []string // its own first
	isWhole bool     // all of those were found
	packs   func() (packs []packIDs, isWhole bool)
	lone    func() map[string]bool

	// getsObjectsBack reports whether the undo restores any file in its own folder.
	getsObjectsBack func() bool
}

func (m *merger) newObjectFinder(repository string) *objectFinder {
	f := &objectFinder{merger: m}
	f.folders, f.isWhole = m.withAlternates(objectsOf(repository))
	f.packs, f.lone = sync.OnceValues(f.readPacks), sync.OnceValue(func() map[string]bool { return m.loneFilesIn(f.folders[0]) })
	f.getsObjectsBack = sync.OnceValue(func() bool {
		for at, t := range m.tasks {
			if t.want != nil && !t.blocked() && policy.Within(at.path(), f.folders[0]) {
				return true
			}
		}
		return len(f.lone()) > 0
	})
	return f
}

func (f *objectFinder) readPacks() (packs []packIDs, isWhole bool) {
	for _, folder := range f.folders {
		names, _ := f.listFolder(folder + "/pack")
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return !isPackIndex(name) }) {
			pack, ok := f.readPackIndex(folder + "/pack/" + name)
			if !ok {
				return nil, false
			}
			packs = append(packs, pack)
		}
	}
	return append(packs, f.restoredPacks(f.folders[0])...), true
}

// namesPruned is isPruned for the value of a ref.
func (f *objectFinder) namesPruned(value string) bool {
	id, ok := parseID(value)
	return ok && f.isPruned(id)
}

// isPruned reports whether git is known to have deleted an object.
func (f *objectFinder) isPruned(id objectID) bool {
	if !f.isWhole || slices.ContainsFunc(f.folders, func(folder string) bool {
		found, _ := f.lookAt(folder + "/" + id.loosePath())
		return found.exists()
	}) {
		return false
	}
	if packs, isWhole := f.packs(); !isWhole || slices.ContainsFunc(packs, func(pack packIDs) bool { return pack.has(id) }) {
		return false
	}
	loose := f.folders[0] + "/" + id.loosePath()
	t := f.tasks[f.chosenObjectFile(loose)]
	return (t == nil || t.want == nil || t.blocked()) && !f.lone()[loose]
}

// withAlternates lists a folder of objects and those that it borrows from, and reports whether all were found.
func (p *plan) withAlternates(objects string) (folders []string, isWhole bool) {
	const most = 100
	own, err := filepath.EvalSymlinks(objects)
	if folders = []string{cmp.Or(own, objects)}; err != nil {
		return folders, false
	}
	for i := 0; i < len(folders); i++ {
		list, _ := p.readGitFile(folders[i] + "/info/alternates")
		for line := range strings.Lines(string(list)) {
			if line = strings.TrimSuffix(line, "\n"); line == "" || line[0] == '#' {
				continue
			} else if !path.IsAbs(line) {
				line = path.Join(folders[i], line)
			}
			folder, err := filepath.EvalSymlinks(line)
			if err != nil || len(folders) == most {
				return folders, false
			}
			folders = append(folders, folder)
		}
	}
	return folders, true
}

// loneFilesIn lists the lone deletions below a folder that the plan takes back.
func (m *merger) loneFilesIn(folder string) map[string]bool {
	files := map[string]bool{}
	if m.loneCount > 0 {
		m.err = cmp.Or(m.err, m.history.storage.log.each(m.from, func(r *record) {
			if policy.Within(r.path, folder) && m.takesBackLone(r) {
				files[r.path] = true
			}
		}))
	}
	return files
}

func (p *plan) restoredPacks(objects string) (packs []packIDs) {
	for at, t := range p.tasks {
		if !isPackIndex(at.name) || t.want == nil || t.blocked() || path.Dir(at.path()) != objects+"/pack" {
			continue
		}
		if pack, ok := parsePackIndex(p.wantedContent(t, maxGitFile)); ok {
			packs = append(packs, pack)
		}
	}
	return packs
}
