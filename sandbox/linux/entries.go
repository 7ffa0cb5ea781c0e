package linux

import (
	"encoding/binary"
	"iter"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Dirent is one entry of a folder's listing.
type Dirent struct {
	Inode uint64
	Next  int64 // the offset at which the listing goes on
	Type  uint8
	Name  string
}

// Dirents goes through what getdents has written.
func Dirents(data []byte) iter.Seq[Dirent] {
	const nextAt, lengthAt, typeAt, nameAt = 8, 16, 18, 19 // in struct linux_dirent64
	order := binary.NativeEndian
	return func(yield func(Dirent) bool) {
		for rest := data; len(rest) > 0; {
			length := order.Uint16(rest[lengthAt:])
			if !yield(Dirent{order.Uint64(rest), int64(order.Uint64(rest[nextAt:])), rest[typeAt], unix.ByteSliceToString(rest[nameAt:length])}) {
				return
			}
			rest = rest[length:]
		}
	}
}

// InotifyEvent is an event with its name.
type InotifyEvent struct {
	unix.InotifyEvent
	Name string
}

// InotifyEvents goes through what a read of an inotify instance has returned.
func InotifyEvents(data []byte) iter.Seq[InotifyEvent] {
	return func(yield func(InotifyEvent) bool) {
		for rest := data; len(rest) > 0; {
			event := *(*unix.InotifyEvent)(unsafe.Pointer(&rest[0]))
			end := unix.SizeofInotifyEvent + int(event.Len)
			if !yield(InotifyEvent{event, unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])}) {
				return
			}
			rest = rest[end:]
		}
	}
}
