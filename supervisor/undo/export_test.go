package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"ack-run/policy"
)

// Rig lets the tests of package changes, which imports this one, make real journals.
type Rig struct{ r *rig }

func NewRig(t *testing.T) Rig { return Rig{newRig(t)} }

func (r Rig) Root() string                 { return r.r.root }
func (r Rig) History() *History            { return r.r.history() }
func (r Rig) User(namesAndTexts ...string) { r.r.settle(); r.r.user(namesAndTexts...) }
func (r Rig) Write(name, text string)      { r.r.write(name, text) }
func (r Rig) Move(from, to string)         { r.r.mv(from, to) }
func (r Rig) Remove(name string)           { r.r.rm(name) }
func (r Rig) Next()                        { r.r.next() }
func (r Rig) End()                         { r.r.end() }

// Settle waits until the files that the run has closed have their results, with the copies.
func (r Rig) Settle() { r.r.settle() }

// EachRandomRun makes a run of random steps for each seed. It calls after at the launch and after each step.
func EachRandomRun(t *testing.T, steps int, start func(*testing.T, Rig) (after func(policy.Step), end func())) {
	t.Helper()
	eachSeed(t, func(m *randomRun) {
		// A journal knows only the names that the run has used or made, so no file starts with two.
		m.must(errors.Join(os.Remove(m.path("d/a")), os.Remove(m.path("untouched"))))
		seeded, _ := m.TB.(*testing.T) // eachSeed has made it
		after, end := start(seeded, Rig{m.rig})
		for after(0); int(m.actor.Step) <= steps; m.next() {
			for range m.IntN(20) {
				m.act()
			}
			after(m.actor.Step)
		}
		m.end()
		end()
	})
}

// Files describes the files and symlinks in a folder as git sees them, whatever their modes.
func (r Rig) Files(root string) map[string]string {
	other := &rig{TB: r.r.TB, root: root, journal: r.r.journal}
	return other.gitFiles()
}

func (r *rig) gitFiles() map[string]string {
	files := map[string]string{}
	r.walk(func(name string, info fs.FileInfo) {
		if target, err := os.Readlink(r.path(name)); err == nil {
			files[name] = "-> " + target
		} else if info.Mode().IsRegular() {
			files[name] = fmt.Sprintf("%o %s", info.Mode()&0o100, r.read(name))
		}
	}, true)
	return files
}
