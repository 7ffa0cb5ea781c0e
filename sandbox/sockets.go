package sandbox

import (
	"encoding/binary"
	"math"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// From linux/unix_diag.h.
const (
	showVFS         = 2 // UDIAG_SHOW_VFS
	attributeVFS    = 1 // UNIX_DIAG_VFS
	diagMessageSize = 16
)

// Bound reports whether a socket of the run's own is bound to the file with this inode number.
func (s *Sandbox) Bound(inode uint64) (found bool, err error) {
	query := make([]byte, 24) // struct unix_diag_req
	query[0] = unix.AF_UNIX
	binary.NativeEndian.PutUint32(query[4:], math.MaxUint32) // in any state
	binary.NativeEndian.PutUint32(query[12:], showVFS)
	request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
	request.AddRawData(query)
	err = s.InNetwork(func() error {
		return request.ExecuteIter(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY, func(message []byte) bool {
			attributes, _ := nl.ParseRouteAttr(message[diagMessageSize:])
			for _, attribute := range attributes {
				found = found || attribute.Attr.Type == attributeVFS && binary.NativeEndian.Uint32(attribute.Value) == uint32(inode)
			}
			return true
		})
	})
	return found, err
}
