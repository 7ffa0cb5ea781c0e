package testhost

import (
	"strings"
	"syscall"
)

// ShellLine quotes argv for a POSIX shell.
func ShellLine(argv ...string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// ShellStatus is a process's exit status as a shell gives it: 128 plus the signal, if one ended it.
func ShellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
