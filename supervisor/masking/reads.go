package masking

import (
	"crypto/sha256"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// Watches reports whether Admit must be asked about each open of a file.
func (m *Masker) Watches(file string) bool {
	return m.masks.Layer(file) != policy.NotMasked || isCopy(file)
}

// isCopy knows a copy under its own name, where an ignore mark would also apply to its opens as a cover.
func isCopy(file string) bool { return strings.HasPrefix(file, policy.RunDir+"/"+copyPrefix) }

// restart is one thread's open of one real file.
type restart struct {
	tid   int
	inode linux.Inode
}

// attempts counts the restarts of an open that follow one another.
type attempts struct {
	count int
	last  time.Time
	cover string // the name of the copy that the thread was to find
}

// maxRestarts leaves room for threads that race with a change of the cover.
const maxRestarts = 32

// Admission is the answer to an open.
type Admission int

// The admissions.
const (
	Refused      Admission = iota
	Plain                  // the file needs no cover until it is written or renamed
	Copy                   // it is a masked copy, whose next open must be asked about too
	Covered                // a copy now lies over the file, so the thread must repeat its open
	CoveredClean           // likewise, but the file hides nothing yet, so an open that cannot be repeated may go ahead
)

// Admit decides on a thread's open of a file. For one that is deleted, which a run can reach through
// a descriptor, file is its last path.
func (m *Masker) Admit(tid int, file string, opened linux.Inode, deleted bool) (Admission, *policy.Refusal) {
	switch watched := m.Watches(file); {
	case !watched && deleted && m.folderMoved.Load():
		return Refused, m.masks.RefuseUnmaskable(policy.OpRead, file, errors.New("it is deleted, and may have had a masked name"))
	case !watched:
		return Plain, nil
	case isCopy(file):
		return Copy, nil
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	_, inode, c, err := m.look(file, m.mayGetSecrets)
	if c != nil && c.copyInode == opened {
		return Copy, nil
	}
	tries, _ := m.restarted.Get(restart{tid, opened})
	var cover string
	if c != nil {
		cover = c.name
	} else if err == nil {
		cover = m.RenewHeld(file)
	}
	if time.Since(tries.last) > time.Second || cover != tries.cover {
		tries.count = 0 // this is another open, of a file that may only have got the same inode number
	}
	if err == nil && c != nil && inode == opened && tries.count == 1 { // package held may have taken the cover for one of its own, and removed it
		err = m.Mount(file, c.name)
	}
	clean := err == nil && inode == opened && (c == nil || len(c.secrets) == 0 && !m.masks.IsGitConfig(file)) // that copy may be of the run's version
	switch {
	case clean && (cover == "" || tries.count >= maxRestarts):
		return Plain, nil
	case tries.count >= maxRestarts:
		// It comes by way of a descriptor, which leads to the real file whatever is mounted.
		err = errors.New("it was not opened by its name")
	case err == nil || errors.Is(err, unix.ENOENT):
		if m.restarted.Add(restart{tid, opened}, attempts{tries.count + 1, time.Now(), cover}); clean {
			return CoveredClean, nil
		}
		return Covered, nil
	}
	return Refused, m.masks.RefuseUnmaskable(policy.OpRead, file, err)
}

// mayGetSecrets has a file covered that hides nothing yet, since whoever opened it now would read what the user adds in place.
// It leaves out git's config, which git never writes in place, and the files that a cover would spoil. One with hard
// links would lose them to tools that copy or save it. One that git tracks would no longer match the index, and `git merge --abort`
// or `git apply --index` would take it for changed. These are covered too while the user is writing them.
func (m *Masker) mayGetSecrets(c *cover) bool {
	var stat unix.Stat_t
	switch {
	case m.masks.IsGitConfig(c.path):
		// A token that the run wrote is no secret, but keeps package held from covering it.
		return c.isHeld && m.Hides(c.path, []byte(c.content))
	case m.isBeingWritten(c):
		return true
	case unix.Fstat(c.real, &stat) == nil && stat.Nlink > 1:
		return false
	case c.content == "" && c.seen == (stamp{}): // it may be halfway through a cp or an editor's save
		return true
	}
	k, sum := m.knowledgeOf(c.path), sha256.Sum256([]byte(c.path+"\x00"+c.content))
	if k.tracked != sum && (m.History.AtHead(c.path) != nil || m.seemsStaged(c)) {
		k.tracked = sum
	}
	return k.tracked != sum
}

// isBeingWritten also counts a writer that has finished since the file was read.
func (m *Masker) isBeingWritten(c *cover) bool {
	fd, err := unix.Open(linux.FdPath(c.real), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if linux.SurelyHasWriters(fd) {
		return true
	}
	now, err := m.contentOf(c)
	return err == nil && now != c.content
}

// seemsStaged goes by whether git has the content, which spares parsing an index that the run can write.
func (m *Masker) seemsStaged(c *cover) bool {
	return c.content != "" && m.History.HasBlob(c.path, []byte(c.content)) && !slices.Contains(m.templatesOf(c.path), c.content)
}

// BeforeListing covers the files of a folder that is being opened. Programs that copy a tree compare
// what stat says of a name with what they then open, so the cover must not arrive between the two.
func (m *Masker) BeforeListing(folder string) {
	if !m.masks.MayMaskUnder(folder) {
		return
	}
	fd, err := linux.OpenIn(m.Twin, folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), folder)
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // what is missed here is covered when it is opened
	for _, name := range names {
		if file := strings.TrimSuffix(folder, "/") + "/" + name; m.masks.Layer(file) != policy.NotMasked {
			m.mutex.Lock()
			m.coverAhead(file)
			m.mutex.Unlock()
		}
	}
}

// coverAhead leaves it to the open to report an error.
func (m *Masker) coverAhead(file string) {
	if file = m.resolve(file); m.masks.Layer(file) != policy.NotMasked && !m.isDenied(file) {
		_, _, _, _ = m.look(file, m.mayGetSecrets)
	}
}

// BeforeExec lets a new program find the edits that were made before it started, from inside or outside,
// and covers the files that its first arguments name.
func (m *Masker) BeforeExec(exec policy.Exec) {
	const mostArguments, mostCovers = 16, 32 // bound what an exec pays; poll does the rest
	var named []string
	for _, word := range exec.Argv[min(1, len(exec.Argv)):min(mostArguments, len(exec.Argv))] {
		if !path.IsAbs(word) && len(word) < unix.PathMax {
			word = exec.Dir + "/" + word
		}
		if len(word) < unix.PathMax && m.masks.Layer(path.Clean(word)) != policy.NotMasked {
			named = append(named, path.Clean(word))
		}
	}
	if len(named) == 0 && !m.anyCover.Load() {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.saveClosed()
	if len(m.covers) <= mostCovers {
		m.refreshAll()
	}
	for _, file := range named {
		m.coverAhead(file)
	}
}
