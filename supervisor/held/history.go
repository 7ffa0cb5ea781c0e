package held

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/hostgit"
)

const (
	// maxCommits bounds one search, which starts at every branch and tag and works back.
	maxCommits = 20_000
	gitTimeout = 10 * time.Second
	readerLife = 200 * time.Millisecond
)

// history knows which commits existed at launch. It lists a repository's refs just before the run first
// changes anything in it, which costs the launch nothing.
type history struct {
	places   policy.Places
	findGit  func() string
	tips     map[linux.Inode][]string
	versions map[fileInRepository]map[treeEntry]bool

	reading   sync.Mutex
	reader    *objects // the last that was started
	readerDir string
}

type fileInRepository struct {
	repository linux.Inode
	path       string
}

func inodeOf(path string) (linux.Inode, bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return linux.InodeOf(&stat), err == nil
}

// note records the commits that a git directory's refs name, unless it is known already.
func (h *history) note(dir string) {
	id, ok := inodeOf(dir)
	if _, known := h.tips[id]; known || !ok {
		return
	}
	h.tips[id] = nil
	if dirs := h.places.GitDirs; len(dirs) > 1 && dir == dirs[1] {
		dir = dirs[0] // for this worktree's HEAD
	}
	if exists(dir + "/HEAD") {
		h.tips[id] = h.listIDs(dir, "show-ref", "--head", "--hash")
	}
}

// listIDs returns what a git command prints, or nil if it fails.
func (h *history) listIDs(dir string, args ...string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	var out bytes.Buffer
	cmd := h.git(ctx, dir, args...)
	if cmd.Stdout = &out; start(cmd) != nil || cmd.Wait() != nil {
		return nil
	}
	return strings.Fields(out.String())
}

// noteNew records that the run made a git directory, so that none of its commits is from before.
func (h *history) noteNew(dir string) {
	if id, ok := inodeOf(dir); ok && h.tips[id] == nil {
		h.tips[id] = nil
	}
}

// git prepares a command that only reads objects and refs.
func (h *history) git(ctx context.Context, dir string, args ...string) *exec.Cmd {
	return hostgit.Command(ctx, h.findGit(), dir, args...)
}

// start forks from an ordinary thread. The gate's threads have all signals blocked, which the child would inherit.
func start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() { started <- cmd.Start() }()
	return <-started
}

// has reports whether a commit that existed at launch has this content at this path.
func (h *history) has(path string, file *content, needsMode bool) bool {
	for top, common := range h.repositories(path) {
		if !file.Huge && h.hasIn(common, path[len(top)+1:], file, needsMode) {
			return true
		}
	}
	return false
}

// repositories yields the top folder and the common directory of each work tree around a path, nearest first.
func (h *history) repositories(path string) iter.Seq2[string, string] {
	return func(yield func(top, common string) bool) {
		for top := filepath.Dir(path); top != "/" && !isDotGit(top); top = filepath.Dir(top) {
			_, common := gitDirsOf(top)
			if dirs := h.places.GitDirs; top == h.places.Workspace && len(dirs) > 0 {
				common = dirs[len(dirs)-1] // whatever its .git says by now
			}
			if common != "" && !yield(top, common) || top == h.places.Workspace {
				return
			}
		}
	}
}

func (h *history) hasIn(dir, path string, file *content, needsMode bool) (found bool) {
	h.note(dir)
	id, _ := inodeOf(dir)
	tips, key := h.tips[id], fileInRepository{id, path}
	if len(tips) == 0 {
		return false
	}
	modes := []string{"100755", "100644"}
	if file.Link {
		modes = []string{"120000"}
	} else if needsMode && file.isExecutable() {
		modes = modes[:1]
	}
	wanted := map[treeEntry]bool{}
	for _, mode := range modes {
		for _, blob := range blobIDs(len(tips[0]), file.Data) {
			wanted[treeEntry{mode, blob}] = true
		}
	}
	if all, searched := h.versions[key]; searched {
		for entry := range wanted {
			if all[entry] {
				return true
			}
		}
		return false
	}
	h.withObjects(dir, func(objects *objects) {
		var all map[treeEntry]bool
		if all, found = search(objects, tips, path, wanted); all != nil {
			h.versions[key] = all
		}
	})
	return found
}

// withObjects does nothing if git cannot be started. Questions that come together share one git, as starting it takes
// far longer than most of them do.
func (h *history) withObjects(dir string, use func(*objects)) {
	h.reading.Lock()
	defer h.reading.Unlock()
	if h.reader == nil || h.reader.ended || h.readerDir != dir {
		h.reader.close()
		ctx, cancel := context.WithTimeout(context.Background(), readerLife+gitTimeout)
		reader, err := startObjects(h.git(ctx, dir, "cat-file", "--batch"))
		if err != nil {
			cancel()
			return
		}
		h.reader, h.readerDir = reader, dir
		time.AfterFunc(readerLife, func() {
			defer cancel()
			h.reading.Lock()
			defer h.reading.Unlock()
			reader.close()
		})
	}
	use(h.reader)
	clear(h.reader.entries)
}

func (h *history) close() {
	h.reading.Lock()
	defer h.reading.Unlock()
	h.reader.close()
}

// search goes through the commits until one has a wanted entry at path. Failing that, it returns the entries that it saw.
func search(objects *objects, tips []string, path string, wanted map[treeEntry]bool) (map[treeEntry]bool, bool) {
	// New content is the usual case, and needs no search.
	if !slices.ContainsFunc(slices.Collect(maps.Keys(wanted)), objects.has) {
		return nil, false
	}
	all, visited := map[treeEntry]bool{}, map[string]bool{}
	for queue := slices.Clone(tips); len(queue) > 0 && len(visited) < maxCommits; queue = queue[1:] {
		if visited[queue[0]] {
			continue
		}
		visited[queue[0]] = true
		tree, parents, err := objects.commit(queue[0])
		if errors.Is(err, errNoObject) {
			continue // the edge of a shallow clone
		} else if err != nil {
			break
		}
		queue = append(queue, parents...)
		entry := objects.lookUp(tree, path)
		if all[entry] = true; wanted[entry] {
			return nil, true
		}
	}
	return all, false
}
