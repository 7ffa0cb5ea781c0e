package gate

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/privilege"
)

// errRestart is the kernel's ERESTARTSYS: run the signal's handler, then repeat the call or fail it
// with EINTR, as that handler asked.
const errRestart = unix.Errno(512)

// awaitReader retries the open of a FIFO on a thread of its own until it has an answer.
func (g *Gate) awaitReader(call notification) {
	err := privilege.Inspect(func() error {
		blockSignals()
		t := &thread{tid: int(call.tid)}
		for pause := 100 * time.Microsecond; g.listener.waiting(call.id); pause = min(2*pause, 20*time.Millisecond) {
			time.Sleep(pause)
			if t.hasSignal() {
				return errRestart
			}
			if g.serve(t, &call) {
				break
			}
		}
		return nil
	})
	if err != nil {
		g.listener.answer(call.id, err)
	}
}

// hasSignal reports whether a signal is sure to be waiting for this thread. Only a fatal one wakes a
// caller whose call the gate has received.
func (t *thread) hasSignal() bool {
	status, _ := os.ReadFile(t.statusPath())
	set := func(name string) uint64 {
		signals, _ := strconv.ParseUint(string(statusField(status, name)), 16, 64)
		return signals
	}
	pending := set("SigPnd")
	if string(statusField(status, "Threads")) == "1" {
		pending |= set("ShdPnd")
	}
	return pending&^set("SigBlk") != 0
}
