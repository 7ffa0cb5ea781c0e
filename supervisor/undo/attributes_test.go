package undo

import (
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/gate"
)

// aclFor encodes an ACL that lets the owner and one other user do everything, and nobody else anything.
func aclFor(uid uint32) []byte {
	out := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{0x01, 7, ^uint32(0)}, {0x02, 7, uid}, {0x04, 0, ^uint32(0)}, {0x10, 7, ^uint32(0)}, {0x20, 0, ^uint32(0)}} {
		out = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(out, entry[0]|entry[1]<<16), entry[2])
	}
	return out
}

// setAttribute changes an extended attribute as the run.
func (r *rig) setAttribute(name, attribute string, value []byte) error {
	apply := r.apply
	defer func() { r.apply = apply }()
	r.apply = func(c *gate.Change) error {
		if value == nil {
			return unix.Lremovexattr(c.At.Path, attribute)
		}
		return unix.Lsetxattr(c.At.Path, attribute, value, 0)
	}
	return r.change(&gate.Change{Op: policy.OpTouch}, name, "")
}

func newRigWithAttributes(t *testing.T) *rig {
	r := newRig(t)
	r.user("d/acl", "first", "d/tagged", "first", "d/plain", "first")
	r.must(errors.Join(
		os.Link(r.path("d/acl"), r.path("other")), os.Link(r.path("d/plain"), r.path("other2")),
		unix.Setxattr(r.path("d/acl"), linux.AccessACL, aclFor(1234), 0), unix.Setxattr(r.path("d"), linux.DefaultACL, aclFor(4321), 0),
		unix.Setxattr(r.path("d/tagged"), "user.tag", []byte("a\x00b"), 0), unix.Setxattr(r.path("d"), "user.empty", nil, 0),
		os.Chmod(r.path("d/tagged"), 0o444),
	))
	return r
}

func TestAttributesComeBackWithWhatWasDeleted(t *testing.T) {
	r := newRigWithAttributes(t)
	r.must(errors.Join(os.Remove(r.path("other")), os.Remove(r.path("other2"))))
	before := r.tree()
	writers := []*os.File{r.hold("d/acl", 0), r.hold("d/plain", 0)} // so that these come back from copies
	r.next()
	r.rm("d")
	r.mkdir("d")
	for _, writer := range writers {
		writer.Close()
	}
	r.end()
	r.undoCleanly(Choice{All: true})
	r.wantTree(before)
}

func TestChangesToAttributesAreUndoneAndRedone(t *testing.T) {
	r := newRigWithAttributes(t)
	before := r.tree()
	r.write("d/plain", "run")
	r.must(errors.Join(
		r.setAttribute("d/plain", "user.new", []byte("run")), r.setAttribute("d/acl", linux.AccessACL, aclFor(99)), r.setAttribute("d", linux.DefaultACL, nil),
	))
	r.end()
	after := r.tree()
	r.undoCleanly(Choice{All: true})
	r.wantTree(before)
	r.undoCleanly(Choice{Steps: []policy.Step{-1}})
	r.wantTree(after)
}

func TestAnAttributeThatTheUserSetLaterStays(t *testing.T) {
	r := newRig(t)
	r.user("written", "first", "tagged", "first")
	r.write("written", "run")
	r.must(r.setAttribute("tagged", "user.tag", []byte("run")))
	r.end()
	for _, name := range []string{"written", "tagged"} {
		r.must(unix.Setxattr(r.path(name), "user.tag", []byte("mine"), 0))
	}
	r.wantLeft(r.undo(Choice{All: true}), map[string]Obstacle{"tagged": ChangedOutside})
	r.wantFiles("written", "first", "tagged", "first")
	for _, name := range []string{"written", "tagged"} {
		if got := r.history().storage.attributesAt(r.path(name)).decode().xattrs["user.tag"]; got != "mine" {
			t.Errorf("the tag of %s is %q", name, got)
		}
	}
}

func TestAModeForAnotherGroupGivesNobodyMore(t *testing.T) {
	for perm, want := range map[uint32]uint32{0o2770: 0o700, 0o664: 0o644, 0o604: 0o600, 0o1777: 0o1777} {
		if got := withoutGroup(perm); got != want {
			t.Errorf("%o becomes %o, want %o", perm, got, want)
		}
	}
}
