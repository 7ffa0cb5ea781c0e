package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"ack-run/policy"
)

// explainStateFolder adds the cause and the fix to a failure to make a run's folder.
func explainStateFolder(err error, state string) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrExist) {
		if target, notLink := os.Readlink(failed.Path); notLink == nil {
			err = fmt.Errorf("start the run's log: %q is a broken link to %q", failed.Path, target)
		}
	}
	return &policy.HintError{
		Err: err,
		Fix: fmt.Sprintf("logs and undo journals go in %q: see that you can write there, or set XDG_STATE_HOME to another folder", state),
	}
}
