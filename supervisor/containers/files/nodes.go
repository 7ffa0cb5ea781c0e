package files

import (
	"path"
	"slices"
	"sync"

	"github.com/jacobsa/fuse/fuseops"
	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// node is a name that the kernel has looked up. Rules go by name, so each hard link has a node of its own. A file that
// is replaced gets a new one, which keeps its content apart in the kernel's cache.
type node struct {
	id     fuseops.InodeID
	parent *node
	name   string
	file   linux.Inode
	kind   uint32
	mount  mountInfo

	children map[string]*node
	lookups  uint64
	removed  bool    // through this server. A node that others have replaced keeps its path, so that a bind of one file follows.
	handles  []int   // its open descriptors
	cached   version // at the last open
	size     int64   // as the kernel was last told, or as its own writes have made it
}

// mountInfo describes the mount that a file is on.
type mountInfo struct {
	readOnly   bool
	singleFile bool // the file is mounted by itself, as a masked copy is
}

type version struct {
	file    linux.Inode
	changed unix.Timespec
}

// nodes is the table of what the kernel knows. It is safe for concurrent use.
type nodes struct {
	mu       sync.Mutex
	byID     map[fuseops.InodeID]*node
	byHandle map[int]*node
	last     fuseops.InodeID
}

func newNodes(root string) *nodes {
	top := &node{id: fuseops.RootInodeID, name: root, lookups: 1}
	return &nodes{byID: map[fuseops.InodeID]*node{top.id: top}, byHandle: map[int]*node{}, last: top.id}
}

// path returns where a node is, or with a name its child.
func (t *nodes) path(id fuseops.InodeID, name string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := []string{name}
	for n := t.byID[id]; n != nil && !n.removed; n = n.parent {
		if names = append(names, n.name); n.parent == nil {
			slices.Reverse(names)
			if joined := path.Join(names...); joined != EngineDir {
				return joined, nil
			}
			return "/sys", nil // any folder that shows as empty will do
		}
	}
	return "", unix.ENOENT
}

// found counts a lookup that has led to a file. It calls describeMount only for a file that is new at that name.
//
// A file keeps its node when a masked copy covers it or goes. The kernel would detach what a container has mounted on the old
// node, and the container would get the project's .env in the place of its own.
func (t *nodes) found(parentID fuseops.InodeID, name string, stat *unix.Stat_t, describeMount func() mountInfo) (id fuseops.InodeID, readOnly bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	parent := t.byID[parentID]
	n := parent.children[name]
	if file, kind := linux.InodeOf(stat), stat.Mode&unix.S_IFMT; n == nil || n.file != file || n.kind != kind {
		mount := describeMount()
		if n == nil || n.kind != kind || !n.mount.singleFile && !mount.singleFile {
			t.last++
			n = &node{id: t.last, kind: kind}
			t.byID[n.id] = n
			parent.adopt(n, name)
		}
		n.file, n.mount = file, mount
	}
	n.lookups, n.size = n.lookups+1, stat.Size
	return n.id, n.mount.readOnly
}

func (n *node) adopt(child *node, name string) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name], child.parent, child.name = child, n, name
}

func (t *nodes) forget(id fuseops.InodeID, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if n == nil || n.parent == nil {
		return
	}
	if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
		if delete(t.byID, id); n.parent.children[n.name] == n {
			delete(n.parent.children, n.name)
		}
	}
}

func (t *nodes) remove(parent fuseops.InodeID, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byID[parent].drop(name)
}

func (n *node) drop(name string) {
	if child := n.children[name]; child != nil {
		child.removed = true
		delete(n.children, name)
	}
}

func (t *nodes) rename(op *fuseops.RenameOp) {
	t.mu.Lock()
	defer t.mu.Unlock()
	from, to := t.byID[op.OldParent], t.byID[op.NewParent]
	moved := from.children[op.OldName]
	delete(from.children, op.OldName)
	if to.drop(op.NewName); moved != nil {
		to.adopt(moved, op.NewName)
	}
}

// opened notes a descriptor of a node. It reports whether what the kernel has cached of the content still holds,
// which it vouches for only on a read-only mount, and the file's size if that is more than the kernel was told.
func (t *nodes) opened(id fuseops.InodeID, fd int) (unchanged bool, grownTo int64) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if stat.Size > n.size {
		grownTo = stat.Size
	}
	n.handles, t.byHandle[fd] = append(n.handles, fd), n
	before := n.cached
	n.cached = version{linux.InodeOf(&stat), stat.Ctim}
	return err == nil && n.mount.readOnly && n.cached == before, grownTo
}

// writes notes where a container's write ends. The kernel needs no notice of that growth.
func (t *nodes) writes(id fuseops.InodeID, end int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.byID[id]; n != nil {
		n.size = max(n.size, end)
	}
}

func (t *nodes) close(fd int) error {
	t.mu.Lock()
	if n := t.byHandle[fd]; n != nil {
		n.handles = slices.DeleteFunc(n.handles, func(other int) bool { return other == fd })
		delete(t.byHandle, fd)
	}
	t.mu.Unlock()
	return unix.Close(fd)
}

// copyHandle returns a copy of a descriptor that has a node's own file open, and not a stand-in or a successor.
func (t *nodes) copyHandle(id fuseops.InodeID) (fd int, file linux.Inode, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	for _, handle := range n.handles {
		if stat := (unix.Stat_t{}); unix.Fstat(handle, &stat) == nil && linux.InodeOf(&stat) == n.file {
			fd, err := unix.FcntlInt(uintptr(handle), unix.F_DUPFD_CLOEXEC, 0)
			return fd, n.file, err == nil
		}
	}
	return -1, n.file, false
}

// statOpen describes the file that a node has open, if it has one. That file may have lost its name.
func (t *nodes) statOpen(id fuseops.InodeID, stat *unix.Stat_t) (isOpen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	return n != nil && len(n.handles) > 0 && unix.Fstat(n.handles[len(n.handles)-1], stat) == nil
}

// described notes the size that the kernel is about to be told.
func (t *nodes) described(id fuseops.InodeID, size int64) (readOnly bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	n.size = size
	return n.mount.readOnly
}
