package gate

import "golang.org/x/sys/unix"

// addressMask removes the tag that a pointer may carry in its top byte.
const addressMask = 1<<56 - 1

func (d *decoder) decodeLegacy(int32) request {
	d.fail(unix.ENOSYS)
	return request{}
}
