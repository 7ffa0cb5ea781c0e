package monitor

import (
	"os"

	"golang.org/x/sys/unix"
)

// Timer slack, in nanoseconds. The Go runtime's background thread (sysmon) wakes every 20 µs while other threads are
// in system calls, which is a tenth of a launch's work and a quarter of the gate's for an exec. Only sysmon is given a
// wide slack, since it lengthens the scheduler's own naps too. The threads that sysmon starts inherit it, so it is no wider.
const (
	usualSlack  = 50_000
	sysmonSlack = "500000"
)

// slowSysmon sets the slack of this process's sysmon. It needs root, and a failure only costs time.
func slowSysmon() {
	threads, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer threads.Close()
	if oldest, _ := threads.Readdirnames(2); len(oldest) == 2 { // the runtime starts sysmon first
		_ = os.WriteFile("/proc/"+oldest[1]+"/timerslack_ns", []byte(sysmonSlack), 0)
	}
}

// restoreSlack is for a thread whose children must not inherit sysmonSlack. A failure only costs time.
func restoreSlack() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualSlack, 0, 0, 0) }
