package supervisor

import (
	"path"
	"strings"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/masking"
	"ack-run/supervisor/readguard"
)

// maxNamelessOpens is how many restarted opens of such files are remembered. It is far above the threads that read at once.
const maxNamelessOpens = 4096

// hasLostItsName is true of a file that may have had a denied or masked name a moment ago. The kernel shows "/" for one
// that has been moved out of its mount, to which a descriptor still leads.
func hasLostItsName(file string) bool {
	return file == "/" || strings.HasPrefix(path.Base(file), linux.TempPrefix)
}

// admitNameless restarts the open once, as the file may have been replaced during it. An open that comes again did not go by a name.
func (r *run) admitNameless(open readguard.Open) (masking.Admission, *policy.Refusal) {
	if !r.live.nameless.Remove(open) {
		r.live.nameless.Add(open, struct{}{})
		return masking.Covered, nil
	}
	return masking.Refused, policy.RefuseNameless(open.Path)
}
