package masking

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// rig is a Masker on a temporary project. It mounts nothing, and notes which copy would lie over which file.
type rig struct {
	*Masker
	t         *testing.T
	copies    string
	mounted   map[string]string
	committed string
	change    gate.Handler
}

func (r *rig) IsCommitted(_ string, content []byte) bool { return string(content) == r.committed }
func (r *rig) AtHead(string) []byte                      { return []byte(r.committed) }
func (r *rig) HasBlob(string, []byte) bool               { return true }
func (r *rig) IsStashed(string, []string) bool           { return false }

func newRig(t *testing.T) *rig {
	r := &rig{t: t, copies: t.TempDir(), mounted: map[string]string{}}
	project, _ := filepath.EvalSymlinks(t.TempDir())
	plan := policy.Plan{Places: policy.Places{Home: "/home/u", Workspace: project, State: "/home/u/state"}}
	plan.Layers.Persona.Paths.Mask = []string{".env*"}
	plan.Mounts = plan.Layers.Mounts(plan.Places)
	judge, err := policy.NewJudge(plan)
	r.check(err)
	r.Masker = New(Config{
		Judge: judge, Workspace: project, History: r, Twin: r.openFolder("/"), Copies: r.openFolder(r.copies),
		Mount:       func(path, name string) error { r.mounted[path] = name; return nil },
		HeldVersion: func(string) ([]byte, bool) { return nil, false }, RenewHeld: func(string) string { return "" },
		IsGit: func(int) bool { return true }, Flush: func() {}, Tell: func(string) {}, Say: func(string) {}, Masked: func(string) {},
		Refused: func(_ int, _ policy.Access, refusal *policy.Refusal) { t.Error(refusal) },
	})
	r.change = r.Wrap(gate.Apply)
	t.Cleanup(func() { r.check(r.Close()) })
	return r
}

func (r *rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) openFolder(path string) int {
	fd, err := linux.Open(path, unix.O_PATH)
	r.check(err)
	r.t.Cleanup(func() { unix.Close(fd) })
	return fd
}

func (r *rig) entry(name string) gate.Entry {
	entry := gate.Entry{Dir: r.openFolder(r.Workspace), Name: name, Path: r.Workspace + "/" + name}
	restat(&entry)
	return entry
}

func (r *rig) put(name, text string) { r.check(os.WriteFile(r.entry(name).Path, []byte(text), 0o600)) }

func (r *rig) host(name string) string {
	data, _ := os.ReadFile(r.entry(name).Path)
	return string(data)
}

// view returns what the run would read.
func (r *rig) view(name string) string {
	entry := r.entry(name)
	if admission, refusal := r.Admit(1, entry.Path, linux.InodeOf(&entry.Stat), false); refusal != nil {
		r.check(refusal)
	} else if admission == Plain {
		return r.host(name)
	}
	data, err := os.ReadFile(r.copies + "/" + r.mounted[entry.Path])
	r.check(err)
	return string(data)
}

func TestOnlyWhatIsNotCommittedIsMasked(t *testing.T) {
	r := newRig(t)
	r.committed = "OLD_KEY=public\n"
	r.put(".env", r.committed)
	if r.view(".env") != r.committed || len(r.mounted) > 0 {
		t.Error("a committed file was covered")
	}
	r.put(".env", r.committed+"NEW_KEY=private\n")
	if got := r.view(".env"); !strings.HasPrefix(got, r.committed+"NEW_KEY=xx") {
		t.Errorf("the run sees %q", got)
	}
}

func TestAnOpenOfAnotherInodeIsNeverAdmitted(t *testing.T) {
	r := newRig(t)
	r.put(".env", "PORT=1\n")
	var admission Admission
	for range maxRestarts + 1 {
		if admission, _ = r.Admit(1, r.entry(".env").Path, linux.Inode{Number: 1}, false); admission != Covered && admission != Refused {
			t.Fatal("it was admitted")
		}
	}
	if admission != Refused {
		t.Error("it is restarted without end")
	}
}

func TestRealValuesNeverEnterAFileThatTheRunCouldRead(t *testing.T) {
	r := newRig(t)
	r.put(".env", "KEY=private\n")
	r.put(".env.other", "PORT=1\n")
	held, err := os.Open(r.entry(".env.other").Path)
	r.check(err)
	defer held.Close()
	r.put("draft", r.view(".env"))
	r.check(r.change(&gate.Change{Op: policy.OpRename, At: r.entry("draft"), To: r.entry(".env.other"), Opened: -1}))
	if seen, _ := readAll(held); seen != "PORT=1\n" || r.host(".env.other") != "KEY=private\n" || r.entry("draft").Exists {
		t.Errorf("the old descriptor reads %q, and the host has %q", seen, r.host(".env.other"))
	}
}

func TestAFileThatGitTookComesBack(t *testing.T) {
	r := newRig(t)
	r.put(".env.local", "KEY=private\n")
	r.view(".env.local")
	r.check(r.change(&gate.Change{Op: policy.OpDelete, At: r.entry(".env.local"), Opened: -1}))
	if r.check(r.Close()); r.host(".env.local") != "KEY=private\n" {
		t.Errorf("the host has %q", r.host(".env.local"))
	}
}
