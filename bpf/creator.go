package bpf

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Creator is what the making of a file depends on in a thread.
type Creator struct {
	Umask int
	// HasRoom is set if the thread can surely take another descriptor.
	HasRoom bool
}

// ReadCreator looks at a thread of the calling user's. It reports false if that has ended, and before Linux 6.13.
func (w *Watch) ReadCreator(tid int) (Creator, bool) {
	run := struct {
		program, result uint32
		_               [8]uint32 // data, repeats and duration
		size, _         uint32
		context         *int32
	}{program: uint32(w.readCreator), size: uint32(unsafe.Sizeof(int32(0))), context: new(int32(tid))}
	_, err := call(unix.BPF_PROG_TEST_RUN, &run)
	facts := traceCreator(run.result)
	return Creator{Umask: int(facts & traceCreatorCREATOR_UMASK), HasRoom: facts&traceCreatorCREATOR_HAS_ROOM != 0},
		err == nil && facts&traceCreatorCREATOR_KNOWN != 0
}
