package privilege

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// softLimits reads the limits that people raise for their builds. Unlike prlimit, /proc needs no CAP_SYS_RESOURCE.
func softLimits(pid int) map[int]uint64 {
	table, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	limits := map[int]uint64{}
	for resource, row := range map[int]string{unix.RLIMIT_NOFILE: "Max open files", unix.RLIMIT_STACK: "Max stack size"} {
		_, rest, _ := strings.Cut(string(table), row)
		soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if number, err := strconv.ParseUint(soft, 10, 64); err == nil {
			limits[resource] = number
		} else if soft == "unlimited" {
			limits[resource] = unix.RLIM_INFINITY
		}
	}
	return limits
}

// RestoreLimits gives the process the caller's soft limits, as far as its hard ones allow.
func (c Caller) RestoreLimits() error {
	for resource, soft := range c.Limits {
		var limit syscall.Rlimit
		if err := syscall.Getrlimit(resource, &limit); err != nil {
			return err
		}
		limit.Cur = min(soft, limit.Max)
		// Unlike a raw call, this keeps the Go runtime from giving children the limit that it started with.
		if err := syscall.Setrlimit(resource, &limit); err != nil {
			return err
		}
	}
	return nil
}
