package gate

import (
	"time"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
)

// errRestart is the kernel's ERESTARTSYS: run the signal's handler, then repeat the call or fail it
// with EINTR, as that handler asked. A thread for which no signal waits would see the number itself.
const errRestart = unix.Errno(512)

// signalPatience is how long a signal to a whole process may wait for some other thread to take it.
const signalPatience = 100 * time.Millisecond

// retry repeats a call on a thread of its own until it has an answer. Such a call waits for a FIFO's reader, or for
// the end of a lease. Only a fatal signal wakes a caller whose call the gate has received, so retry looks for others.
func (g *Gate) retry(call seccomp.Notification) {
	err := linux.OnThread(func() error {
		seccomp.BlockSignals()
		t := &thread{gate: g}
		defer t.close()
		t.switchTo(&call)
		quiet := time.Now()
		for pause := 100 * time.Microsecond; t.waiting(); pause = min(2*pause, 20*time.Millisecond) {
			time.Sleep(pause)
			status := t.status()
			own, shared := status.Bits("SigPnd")&^status.Bits("SigBlk"), status.Bits("ShdPnd")&^status.Bits("SigBlk")
			switch {
			case own != 0, shared != 0 && status.Int("Threads") == 1:
				return errRestart
			case shared == 0:
				quiet = time.Now()
			case time.Since(quiet) > signalPatience: // the kernel has most likely chosen this thread, but does not say
				return unix.EINTR
			}
			if g.serve(t, &call) {
				break
			}
		}
		return nil
	})
	if err != nil {
		g.answer(call.ID, err)
	}
}
