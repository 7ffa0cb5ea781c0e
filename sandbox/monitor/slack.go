package monitor

import "os"

// sysmonSlack is a timer slack, in nanoseconds. The Go runtime's background thread (sysmon) wakes every 20 µs while other
// threads are in system calls, which is a tenth of a launch's work and a quarter of the gate's for an exec. No other
// thread may get this slack: the scheduler's own naps of a few microseconds would last as long.
const sysmonSlack = "4000000"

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
