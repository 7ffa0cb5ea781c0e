package undo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

const maxAttributes = maxBody / 4 // bytes, for all of one file's

// attributes are a file's owner, group, ACLs and other extended attributes. They are kept encoded, so
// that they compare with ==. The empty value means that they were not read.
type attributes string

type decodedAttributes struct {
	uid, gid int
	xattrs   map[string]string
}

func (d decodedAttributes) encode() attributes {
	out := appendNumbers(nil, int64(d.uid), int64(d.gid))
	for _, name := range slices.Sorted(maps.Keys(d.xattrs)) {
		out = appendText(appendText(out, name), d.xattrs[name])
	}
	return attributes(out)
}

func (a attributes) decode() decodedAttributes {
	d := decoder{rest: []byte(a)}
	decoded := decodedAttributes{uid: int(d.number()), gid: int(d.number()), xattrs: map[string]string{}}
	for len(d.rest) > 0 && !d.broken {
		name := d.text()
		decoded.xattrs[name] = d.text()
	}
	return decoded
}

// procPath leads to the entry, for the calls that have no variant with a directory descriptor.
func (p place) procPath() string { return linux.FdPath(p.dir) + "/" + p.name }

func (p place) readAttributes() (attributes, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return "", err
	}
	names, err := readSized(func(into []byte) (int, error) { return unix.Llistxattr(p.procPath(), into) })
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return "", fmt.Errorf("list its extended attributes: %w", err)
	}
	found := decodedAttributes{uid: int(stat.Uid), gid: int(stat.Gid), xattrs: map[string]string{}}
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == 0 }) {
		err := p.withRights(unix.S_IRUSR, func(file string) (err error) {
			found.xattrs[name], err = readSized(func(into []byte) (int, error) { return unix.Getxattr(file, name, into) })
			return err
		})
		if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOPNOTSUPP) {
			delete(found.xattrs, name)
		} else if err != nil {
			return "", fmt.Errorf("read its attribute %q: %w", name, err)
		}
	}
	if encoded := found.encode(); len(encoded) <= maxAttributes {
		return encoded, nil
	}
	return "", fmt.Errorf("its extended attributes take more than %d KiB", maxAttributes>>10)
}

// attributesAt returns the empty value if they cannot be read.
func (h *host) attributesAt(hostPath string) (found attributes) {
	_ = h.visit(hostPath, func(at place) (err error) {
		found, err = at.readAttributes()
		return err
	})
	return found
}

// readSized serves the xattr calls, which report the size that they need when given no buffer.
func readSized(call func(into []byte) (int, error)) (string, error) {
	for {
		size, err := call(nil)
		if err != nil || size == 0 {
			return "", err
		}
		buffer := make([]byte, size)
		if size, err = call(buffer); err == nil {
			return string(buffer[:size]), nil
		} else if !errors.Is(err, unix.ERANGE) { // it has grown meanwhile
			return "", err
		}
	}
}

// setAttributes gives an entry the wanted attributes as far as the user may. It lists what it could
// not restore, and returns the wanted permissions without those that would then reach other people.
func (p place) setAttributes(wanted attributes, perm uint32) (safePerm uint32, missing []string) {
	current, err := p.readAttributes()
	if err != nil {
		return perm & unix.S_IRWXU, []string{"its attributes"}
	} else if current == wanted {
		return perm, nil
	}
	want, have := wanted.decode(), current.decode()
	if want.uid != have.uid && unix.Fchownat(p.dir, p.name, want.uid, -1, unix.AT_SYMLINK_NOFOLLOW) != nil {
		perm, missing = perm&^unix.S_ISUID, append(missing, fmt.Sprint("its owner, uid ", want.uid))
	}
	groupIsRight := want.gid == have.gid || unix.Fchownat(p.dir, p.name, -1, want.gid, unix.AT_SYMLINK_NOFOLLOW) == nil
	if !groupIsRight {
		missing = append(missing, fmt.Sprint("its group, gid ", want.gid))
		if _, hasACL := want.xattrs[linux.AccessACL]; hasACL { // its entry for the group would apply to the wrong one
			delete(want.xattrs, linux.AccessACL)
			perm, missing = perm&^(unix.S_IRWXG|unix.S_IRWXO), append(missing, "its ACL")
		}
		perm = withoutGroup(perm)
	}
	for _, name := range p.setXattrs(want.xattrs, have.xattrs) {
		if name == linux.AccessACL { // without the ACL, the group bits would mean the group and not the mask
			perm &^= unix.S_IRWXG | unix.S_IRWXO
		}
		missing = append(missing, fmt.Sprintf("its attribute %q", name))
	}
	return perm, missing
}

// withoutGroup is for a file that has another group than its mode was meant for. People have moved
// between the group and the others, so both get only what both had.
func withoutGroup(perm uint32) uint32 {
	both := perm >> 3 & perm & unix.S_IRWXO
	return perm&^(unix.S_ISGID|unix.S_IRWXG|unix.S_IRWXO) | both<<3 | both
}

// setXattrs makes an entry's extended attributes the wanted ones, and returns the names where it failed.
// It also removes the ACL that a new file inherits from its folder.
func (p place) setXattrs(want, have map[string]string) (failed []string) {
	all := maps.Clone(have)
	maps.Copy(all, want)
	// Sorted backward, "user." comes before the ACL, which changes the mode and so who may write.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		value, wanted := want[name]
		if old, present := have[name]; wanted && present && old == value || !wanted && strings.HasPrefix(name, "security.") {
			continue // a security module labels each new file, and allows no file without a label
		}
		err := p.withRights(unix.S_IWUSR, func(file string) error {
			if wanted {
				return unix.Setxattr(file, name, []byte(value), 0)
			}
			return unix.Removexattr(file, name)
		})
		if err != nil {
			failed = append(failed, name)
		}
	}
	return failed
}
