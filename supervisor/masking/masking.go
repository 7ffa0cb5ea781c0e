// Package masking enforces paths.mask: a run sees placeholders for the secret values in a file, and its
// edits reach the host's file with the real values in place. Package policy/mask transforms the text.
//
// The real file stays under the read guard, which refuses to open it if it has or may get a secret. A masked
// copy is mounted over it, inside the run only, when the run first lists its folder, names it in a
// command or opens it; in the last case the open is restarted and finds the copy. A run that writes gets
// the copy too. When it closes that, the edit is unmasked and written through the rest of the gate's
// chain, so that it is held and journalled like any other.
package masking

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy"
	"ack-run/policy/mask"
	"ack-run/supervisor/gate"
)

// History answers questions about the commits that existed at launch.
type History interface {
	// IsCommitted reports whether one of them has this content at this path.
	IsCommitted(path string, content []byte) bool
	// AtHead returns the file's content in the commit that was checked out, or nil.
	AtHead(path string) []byte
	// HasBlob reports whether the file's repository now stores this content, in a commit or not.
	HasBlob(path string, content []byte) bool
	// IsStashed reports whether a stash has any of the texts at this path.
	IsStashed(path string, texts []string) bool
}

// Config is what a Masker needs.
type Config struct {
	Judge     *policy.Judge
	Workspace string
	History   History

	Twin   int // the root of an unwatched copy of the run's mounts, which has the real files
	Copies int // the folder for masked copies
	// Mount covers the file at path, inside the run, with the copy of that name. Without a name, it uncovers it.
	Mount func(path, name string) error

	// HeldVersion returns a file as the run wrote it, where part of it is kept from the host.
	HeldVersion func(path string) ([]byte, bool)
	// RenewHeld mounts the run's version again over such a file without secrets, and returns its name, if there is one.
	RenewHeld func(path string) string

	IsGit         func(tid int) bool
	Flush         func() // has the rest of the chain finish with the files that were just closed
	AddCredential func(name, placeholder, value string)
	Masked        func(name string) // of each value that `ack-run allow --env` would show
	Refused       func(tid int, access policy.Access, refusal *policy.Refusal)
	Tell, Say     func(text string) // to the model, and to the person once the run has ended
}

// Masker serves one run. It is safe for concurrent use.
type Masker struct {
	Config
	masks *policy.Masks
	next  gate.Handler

	// mutex is held across every change to a masked file and every rename of a folder, so that a file
	// has the name that it was judged by when real values are written to it.
	mutex    sync.Mutex
	covers   map[string]*cover
	anyCover atomic.Bool
	vaults   [policy.MaskedByRoot + 1]mask.Vault // one for each layer, so that no value leaves root's rule
	known    map[string]*knowledge
	taken    map[string]takenByGit
	dropped  map[string]place // by value
	copies   int              // how many have been made
	told     bool
	timer    *time.Timer
	pause    time.Duration
	followed time.Time // when poll last looked for changes from outside
	closed   bool

	// folderMoved is set once a folder has been renamed between a masked place and an unmasked one. From then on,
	// the path of a deleted file no longer tells whether it was masked.
	folderMoved atomic.Bool

	// placeholders maps each masked value to its placeholder, for Hide, which the chain calls with mutex held.
	placeholders     map[string]string
	placeholdersLock sync.Mutex

	clean     *simplelru.LRU[string, string]    // the content of the files that were last found to hide nothing
	restarted *simplelru.LRU[restart, attempts] // how often an open has been restarted
}

// New prepares a Masker. It touches no file until the run does.
func New(config Config) *Masker {
	m := &Masker{
		Config: config, masks: config.Judge.Masks(),
		covers: map[string]*cover{}, known: map[string]*knowledge{}, taken: map[string]takenByGit{},
		dropped: map[string]place{}, placeholders: map[string]string{},
	}
	// These fail only for a size below 1.
	m.clean, _ = simplelru.NewLRU[string, string](64, nil)
	m.restarted, _ = simplelru.NewLRU[restart, attempts](256, nil)
	return m
}

// How soon a closed copy is saved, and how soon a change from outside shows, when the run does nothing that prompts either.
const (
	shortestPause = time.Millisecond
	writingPause  = 20 * time.Millisecond
	idlePause     = 250 * time.Millisecond
)

// wake has poll run soon.
func (m *Masker) wake() {
	if m.pause = shortestPause; m.timer == nil {
		m.timer = time.AfterFunc(m.pause, m.poll)
	} else {
		m.timer.Reset(m.pause)
	}
}

// poll runs for as long as any file is covered.
func (m *Masker) poll() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.closed {
		return
	}
	if time.Since(m.followed) >= idlePause { // not after each write, which would cost as much as there are covers
		m.followRenames()
		m.uncoverUnmasked()
		m.refreshAll()
		m.followed = time.Now()
	}
	if m.saveClosed() {
		m.pause = min(2*m.pause, writingPause)
	} else {
		m.pause = idlePause - time.Since(m.followed)
	}
	if len(m.covers) > 0 {
		m.timer.Reset(m.pause)
	}
}

// Close saves what was still open, and puts back the files of which git has only a masked copy. The
// run's processes must be dead.
func (m *Masker) Close() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.followRenames()
	m.closed = true
	m.saveClosed()
	return m.returnTaken()
}
