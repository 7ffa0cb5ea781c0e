package undo

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// synced has the paths that would have been written to disk.
var synced sync.Map

func TestMain(m *testing.M) {
	syncFiles = func(folder string, names []string) {
		for _, name := range names {
			synced.Store(filepath.Join(folder, name), true)
		}
	}
	loneBatch = 2
	m.Run()
}

// rig stands in for the gate: it passes changes to a temporary project through a real Journal.
type rig struct {
	testing.TB
	root, runDir string
	journal      *Journal
	apply        gate.Handler
	actor        Actor
	events       []policy.Event
	alarms       []policy.Step
	undone       []string
	told         []string
	unrecorded   *os.File // as the monitor keeps it

	mu      sync.Mutex  // for what the Journal reports from its timers
	outside atomic.Bool // this process's writes count as someone else's
}

func newRig(t testing.TB, tune ...func(*Config)) *rig {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{TB: t, root: base + "/project", runDir: base + "/run", apply: gate.Apply, actor: Actor{Pid: 100, Step: 1}}
	r.must(os.Mkdir(r.root, 0o755))
	t.Cleanup(func() { r.walk(func(string, fs.FileInfo) {}, false) })
	r.launch(tune...)
	return r
}

// launch starts a run, or another one.
func (r *rig) launch(tune ...func(*Config)) {
	config := Config{
		RunDir: r.runDir, Limits: policy.Layers{}.UndoLimits(),
		MountAt: func(path string) (policy.Mount, bool) {
			if policy.Within(path, r.root+"/history") {
				return policy.Mount{Kind: policy.MountHistory}, true
			}
			return policy.Mount{Kind: policy.MountWritable, Path: r.root}, true
		},
		Exempt: func(string) bool { return false },
		Actor:  func(int) Actor { return r.actor },
		IsGit:  func(int) bool { return true },
		Label:  func(step policy.Step) string { return fmt.Sprint("command ", step) },
		Emit: func(event policy.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, event)
		},
		Tell: func(text string) { r.told = append(r.told, text) },
		Undone: func(text string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.undone = append(r.undone, text)
		},
		InRun: func(pid int) bool { return pid == os.Getpid() && !r.outside.Load() },
		// Anyone may make such a group. It reports no pid but the reader's own, which is enough here.
		WatchWrites: func(_, unrecorded *os.File) (int, error) {
			fd, _ := unix.Dup(int(unrecorded.Fd()))
			r.unrecorded = os.NewFile(uintptr(fd), "unrecorded")
			return unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_FID|unix.FAN_NONBLOCK|unix.FAN_CLOEXEC, unix.O_RDONLY)
		},
		ManyDeleted: func(step policy.Step) { r.alarms = append(r.alarms, step) },
	}
	for _, change := range tune {
		change(&config)
	}
	j := New(config)
	r.journal = j
	r.Cleanup(func() { crash(j) })
}

// crash leaves the journal as kill -9 would, with the end of the run noted by the monitor.
func crash(j *Journal) {
	j.closing.Store(true)
	j.summing.Lock()
	defer j.summing.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed && j.storage != nil {
		_ = os.Chtimes(j.ended.Name(), time.Time{}, time.Now())
		_ = j.release()
	}
	j.closed = true
}

// asOutsider has the writes of work count as another process's.
func (r *rig) asOutsider(work func()) {
	r.journal.inBackground(r.journal.readEvents)
	r.outside.Store(true)
	work()
	r.journal.inBackground(r.journal.readEvents)
	r.outside.Store(false)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.root, name) }

// next begins another step, in another process.
func (r *rig) next() { r.actor = Actor{Pid: r.actor.Pid + 1, Step: r.actor.Step + 1} }

func (r *rig) end() { r.must(r.journal.Close()) }

// settle waits until every file has its result, and the copy of that.
func (r *rig) settle() {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		r.journal.mu.Lock()
		left := len(r.journal.pending)
		r.journal.mu.Unlock()
		if left == 0 {
			break
		} else if time.Now().After(deadline) {
			r.Fatalf("%d files stay pending", left)
		}
	}
	r.journal.polling.Lock()
	defer r.journal.polling.Unlock()
	r.journal.results.waiting.Wait()
}

// user writes files from outside the run, each with a time of its own.
func (r *rig) user(namesAndTexts ...string) {
	r.Helper()
	r.asOutsider(func() {
		for pair := range slices.Chunk(namesAndTexts, 2) {
			file := r.path(pair[0])
			r.must(os.MkdirAll(filepath.Dir(file), 0o755))
			r.must(os.WriteFile(file, []byte(pair[1]), 0o644))
			r.must(os.Chtimes(file, time.Time{}, time.Now()))
		}
	})
}

func (r *rig) entry(name string) (gate.Entry, error) {
	entry := gate.Entry{Name: filepath.Base(name), Path: r.path(name)}
	var err error
	if entry.Dir, err = openHost(filepath.Dir(entry.Path), unix.O_PATH|unix.O_DIRECTORY); err != nil {
		return entry, err
	}
	if err = unix.Fstatat(entry.Dir, entry.Name, &entry.Stat, unix.AT_SYMLINK_NOFOLLOW); err != nil && !os.IsNotExist(err) {
		unix.Close(entry.Dir)
		return entry, err
	}
	entry.Exists = err == nil
	return entry, nil
}

// change leaves out the calls that the gate answers by itself.
func (r *rig) change(c *gate.Change, at, to string) (err error) {
	if c.At, err = r.entry(at); err != nil {
		return err
	}
	defer unix.Close(c.At.Dir)
	if to != "" {
		if c.To, err = r.entry(to); err != nil {
			return err
		}
		defer unix.Close(c.To.Dir)
	}
	format := c.At.Stat.Mode & unix.S_IFMT
	switch makes := c.Op == policy.OpMkdir || c.Op == policy.OpSymlink || c.Op == policy.OpMknod; {
	case c.Op == policy.OpWrite && !c.At.Exists:
		c.Op = policy.OpCreate
	case makes == c.At.Exists, c.Op == policy.OpLink && c.To.Exists, c.Flags == unix.RENAME_EXCHANGE && to != "" && !c.To.Exists,
		(c.Op == policy.OpWrite || c.Op == policy.OpTruncate) && format != unix.S_IFREG, c.Op == policy.OpChmod && format == unix.S_IFLNK:
		return unix.EINVAL
	case c.Op == policy.OpDelete && c.At.IsDir():
		c.Flags = unix.AT_REMOVEDIR
	}
	c.Umask = 0o022
	return r.journal.Wrap(r.apply)(c)
}

func (r *rig) open(name string, flags int) (*os.File, error) {
	c := gate.Change{Op: policy.OpWrite, Flags: flags | unix.O_CREAT, Mode: 0o666}
	if flags&unix.O_RDWR == 0 {
		c.Flags |= unix.O_WRONLY
	}
	if err := r.change(&c, name, ""); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(c.Opened), name), nil
}

func (r *rig) tryWrite(name, text string, flags int) error {
	file, err := r.open(name, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(text)
	return err
}

func (r *rig) write(name, text string) { r.Helper(); r.must(r.tryWrite(name, text, unix.O_TRUNC)) }

func (r *rig) do(c gate.Change, at, to string) { r.Helper(); r.must(r.change(&c, at, to)) }
func (r *rig) mv(from, to string)              { r.Helper(); r.do(gate.Change{Op: policy.OpRename}, from, to) }
func (r *rig) mkdir(name string) {
	r.Helper()
	r.do(gate.Change{Op: policy.OpMkdir, Mode: 0o777}, name, "")
}

func (r *rig) tryRemove(name string) error {
	if info, err := os.Lstat(r.path(name)); err == nil && info.IsDir() {
		entries, _ := os.ReadDir(r.path(name))
		for _, entry := range entries {
			_ = r.tryRemove(filepath.Join(name, entry.Name()))
		}
	}
	return r.change(&gate.Change{Op: policy.OpDelete}, name, "")
}

func (r *rig) rm(names ...string) {
	r.Helper()
	for _, name := range names {
		r.must(r.tryRemove(name))
	}
}

func (r *rig) history() *History {
	r.Helper()
	h, err := Open(r.runDir, policy.Places{Workspace: r.root})
	r.must(err)
	r.Cleanup(h.Close)
	return h
}

// undo returns what was left as it is, by name.
func (r *rig) undo(choice Choice) map[string]Obstacle {
	r.Helper()
	h := r.history()
	choice.SkipConflicts = choice.SkipConflicts || choice.All // as the command has it
	preview, err := h.Preview(choice)
	r.must(err)
	actions, _, err := h.Undo(choice, "undo", preview)
	r.must(err)
	left := map[string]Obstacle{}
	for _, action := range actions {
		if action.Obstacle != NoObstacle {
			r.Logf("left: %+v", action)
			left[strings.TrimPrefix(action.Path, r.root+"/")] = action.Obstacle
		}
	}
	return left
}

func (r *rig) undoCleanly(choice Choice) {
	r.Helper()
	r.wantLeft(r.undo(choice), nil)
}

func (r *rig) wantLeft(got, want map[string]Obstacle) {
	r.Helper()
	if !maps.Equal(got, want) {
		r.Fatalf("undo left %v, want %v", got, want)
	}
}

// walk opens closed files and folders to their owner, and closes them again if asked to.
func (r *rig) walk(each func(name string, info fs.FileInfo), reclose bool) {
	r.journal.mu.Lock() // or a result could see an opened mode
	defer r.journal.mu.Unlock()
	r.journal.outdateLooks()
	var descend func(name string)
	descend = func(name string) {
		info, err := os.Lstat(r.path(name))
		if err != nil {
			return
		}
		if info.Mode()&fs.ModeSymlink == 0 && info.Mode()&0o700 != 0o700 {
			r.must(os.Chmod(r.path(name), info.Mode()|0o700))
			if reclose {
				defer func() { r.must(os.Chmod(r.path(name), info.Mode())) }()
			}
		}
		if each(name, info); info.IsDir() {
			entries, err := os.ReadDir(r.path(name))
			r.must(err)
			for _, entry := range entries {
				descend(filepath.Join(name, entry.Name()))
			}
		}
	}
	descend(".")
}

// tree describes each path: type, mode, content, time, attributes, and which names share a file.
type tree map[string]string

func (r *rig) tree() tree {
	found, first := tree{}, map[uint64]string{}
	r.walk(func(name string, info fs.FileInfo) {
		text := info.Mode().String()
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && !info.IsDir() {
			if first[stat.Ino] == "" {
				first[stat.Ino] = name
			}
			text += fmt.Sprintf(" %d as %q", info.ModTime().UnixNano(), first[stat.Ino])
		}
		if target, err := os.Readlink(r.path(name)); err == nil {
			text += " -> " + target
		} else if info.Mode().IsRegular() {
			text += fmt.Sprintf(" %q", r.read(name))
		}
		found[name] = text + fmt.Sprintf(" %q", (&host{}).attributesAt(r.path(name)))
	}, true)
	return found
}

func (r *rig) read(name string) string {
	r.Helper()
	data, err := os.ReadFile(r.path(name))
	r.must(err)
	return string(data)
}

func (r *rig) wantTree(want tree) {
	r.Helper()
	got := r.tree()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want)))))) {
		if got[name] != want[name] {
			r.Errorf("%q is  %.200s\n     want  %.200s", name, got[name], want[name])
		}
	}
	if r.Failed() {
		r.FailNow()
	}
}

// wantFiles checks the names and content of all regular files.
func (r *rig) wantFiles(namesAndTexts ...string) {
	r.Helper()
	got, want := map[string]string{}, map[string]string{}
	r.walk(func(name string, info fs.FileInfo) {
		if info.Mode().IsRegular() {
			got[name] = r.read(name)
		}
	}, true)
	for pair := range slices.Chunk(namesAndTexts, 2) {
		want[pair[0]] = pair[1]
	}
	if !maps.Equal(got, want) {
		r.Fatalf("the files are %.100q, want %.100q", got, want)
	}
}

// stored counts the saved files.
func (r *rig) stored() int {
	files, err := filepath.Glob(filepath.Join(r.runDir, folderName, "[0-9]*"))
	r.must(err)
	return len(files)
}
