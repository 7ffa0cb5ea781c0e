package gate

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// The tags of a POSIX ACL's entries, from linux/posix_acl.h.
const (
	aclOwner = 0x01
	aclGroup = 0x04
	aclMask  = 0x10
	aclOther = 0x20
)

// aclMode returns the permission bits that an ACL gives its file. One without entries, which removes
// the ACL, gives none. The kernel refuses a malformed one later.
func aclMode(value []byte) (mode uint32, ok bool) {
	const headerSize, entrySize = 4, 8
	rights := map[uint16]uint32{}
	for at := headerSize; at+entrySize <= len(value); at += entrySize {
		rights[binary.LittleEndian.Uint16(value[at:])] = uint32(binary.LittleEndian.Uint16(value[at+2:])) & unix.S_IRWXO
	}
	group, masked := rights[aclMask]
	if !masked {
		group = rights[aclGroup]
	}
	return rights[aclOwner]<<6 | group<<3 | rights[aclOther], len(rights) > 0
}
