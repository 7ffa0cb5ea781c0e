package policy

import (
	"fmt"
	"path/filepath"
	"strconv"
	"time"
)

// RefuseTasks explains why a step was killed for having too many tasks. limit is limits.pids, or 0
// if only the floor's applies.
func RefuseTasks(limit, floorLimit int) *Refusal {
	const what = "have more than %d processes and threads at once, and stopped the step"
	if limit == 0 {
		return &Refusal{What: fmt.Sprintf(what, floorLimit), Rule: "the floor: no fork bombs", Fix: "Start fewer at a time.", Floor: true}
	}
	return &Refusal{What: fmt.Sprintf(what, limit), Rule: fmt.Sprintf("limits.pids %d", limit), Fix: "Start fewer at a time, or raise limits.pids."}
}

// RefuseTime explains the end of a run at limits.time.
func RefuseTime(limit time.Duration) *Refusal {
	return &Refusal{What: "go on any longer", Rule: "limits.time " + limit.String(), Fix: "Raise limits.time."}
}

// RefuseMemory explains a kill at limits.memory.
func RefuseMemory(limit int64) *Refusal {
	return &Refusal{
		What: "use more memory, and killed a process", Rule: "limits.memory " + FormatSize(limit),
		Fix: "Use less at a time, or raise limits.memory. Files in /tmp count too.",
	}
}

// RefuseSwappedExec explains the kill of a program that is not the one that the gate judged.
func RefuseSwappedExec(path string) *Refusal {
	return &Refusal{
		What: "run " + strconv.Quote(path), Rule: "its name or arguments changed while it was being started",
		Fix: "Leave them alone until the exec call is over.",
	}
}

// RefuseReplacedFile refuses a change that would be lost in a granted file which the host has since removed, or
// replaced with something that cannot be mounted in its place.
func (j *Judge) RefuseReplacedFile(path string) *Refusal {
	no := &Refusal{What: "change " + strconv.Quote(path), Rule: "it was removed or replaced from outside, and this run still sees the old file"}
	return j.withFix(no, OpWrite, filepath.Dir(path))
}

// RefuseNameless refuses to open a file that the rules for names cannot be applied to.
func RefuseNameless(path string) *Refusal {
	return &Refusal{
		What: "read " + strconv.Quote(path), Rule: "it is a temporary file of ack-run's, or was moved out of the sandbox",
		Fix: "Open the file by its usual name. If this is its name, the user can rename it from outside.",
	}
}

// RefuseHostSocket refuses a connection to a socket file that a host process serves.
func RefuseHostSocket(path string) *Refusal {
	return &Refusal{What: "connect to " + strconv.Quote(path), Rule: "the host's sockets are closed", Fix: `Name it under "sockets" in the policy.`}
}

// RefuseMovedFolder refuses a change in the workspace, or a granted folder, that is no longer at its path on the host.
func RefuseMovedFolder(path, folder string) *Refusal {
	return &Refusal{
		What: "change " + strconv.Quote(path), Rule: strconv.Quote(folder) + " was moved or deleted from outside, so undo could not follow",
		Fix: "The user can move it back, or start a new run where it is now.",
	}
}
