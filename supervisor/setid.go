package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/gate"
)

// dropSetID sets a file's mode without the setuid and setgid bits, with which others could run it as the user.
// Failing the call would stop `chmod -R 2775`, and leave the results of `sed -i` and `cp -p` with a temporary mode.
// It says so once in a run.
func (r *run) dropSetID() func(gate.Handler) gate.Handler {
	const setID = unix.S_ISUID | unix.S_ISGID
	var told sync.Once
	return func(next gate.Handler) gate.Handler {
		return func(c *gate.Change) error {
			switch {
			case c.Op != policy.OpChmod || c.Mode&setID == 0 || c.At.IsDir():
				return next(c)
			case c.Mode == c.At.Stat.Mode&^unix.S_IFMT: // it has them already
				return nil
			}
			c.Mode &^= setID
			err := next(c)
			if err == nil {
				told.Do(func() { r.tellBoth(policy.SetIDDropped(c.At.Path)) })
			}
			return err
		}
	}
}
