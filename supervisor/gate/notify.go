package gate

import (
	"errors"

	"golang.org/x/sys/unix"
)

// answer ends a call with the outcome that err stands for.
func (g *Gate) answer(id uint64, err error) {
	switch {
	case errors.Is(err, errAnsweredLater):
	case errors.Is(err, errLeftToKernel):
		g.listener.Continue(id)
	default:
		g.listener.Return(id, 0, errnoOf(err))
	}
}

// errnoOf is what a caller sees of an error.
func errnoOf(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EACCES
}

// answerWith ends an open with fd in one step, and then closes fd. The caller may run on before that.
func (g *Gate) answerWith(id uint64, fd, openFlags int) {
	if err := g.listener.ReturnDescriptor(id, fd, openFlags); err != nil {
		g.answer(id, err)
	}
	unix.Close(fd)
}

// handOver ends an open with fd, which it closes before the caller runs on. That takes one more round trip.
func (g *Gate) handOver(id uint64, fd, openFlags int) {
	number, err := g.listener.AddDescriptor(id, fd, openFlags)
	unix.Close(fd)
	g.listener.Return(id, number, errnoOf(err))
}
