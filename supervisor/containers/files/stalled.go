package files

import (
	"os"
	"os/signal"
	"time"

	"github.com/jacobsa/fuse/fuseops"
	"golang.org/x/sys/unix"
)

// FailStalled is the signal on which the server fails the requests that wait for the gate, as all changes do while the floor
// stops a step. A killed process lives until its request is answered, and only its end writes its mappings back.
const FailStalled = unix.SIGUSR1

const stalledAfter = 250 * time.Millisecond

// mayStall notes a request until done is called.
func (s *server) mayStall(caller fuseops.OpContext) (done func()) {
	s.underWay.Store(&caller, time.Now())
	return func() { s.underWay.Delete(&caller) }
}

// catchSignals also has the server outlast SIGTERM, which the engine gets at the same time. It ends with the mount.
func (s *server) catchSignals() {
	signal.Ignore(unix.SIGTERM)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, FailStalled)
	go func() {
		for range caught {
			for key, value := range s.underWay.Range {
				caller, _ := key.(*fuseops.OpContext)
				if since, _ := value.(time.Time); time.Since(since) > stalledAfter {
					s.failRequest(caller.FuseID)
				}
			}
		}
	}()
}
