package sandbox

import (
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/hosts"
	"ack-run/policy/layout"
	"ack-run/sandbox/monitor"
	"ack-run/sandbox/wire"
)

// StartEngine starts the outer process of the container engine. The descriptors stay the caller's.
func (s *Sandbox) StartEngine(stdio [3]int) (*Process, error) {
	reports, err := s.monitor.Send(monitor.OpStartEngine, &wire.None{}, stdio[:]...)
	if err != nil {
		return nil, ErrRunEnded
	}
	var first monitor.Report
	if _, err = monitor.Await(reports, &first); err == nil && first.State == monitor.ExecFailed {
		err = execError(layout.EnginePath, unix.Errno(first.Value))
	}
	if err == nil {
		return &Process{reports}, nil
	}
	if reports.Close(); errors.Is(err, monitor.ErrOver) || errors.Is(err, monitor.ErrGone) {
		err = ErrRunEnded
	}
	return nil, err
}

// SpawnEngineFiles is Spawn for the engine's file server. Neither that nor the engine is killed at once if the supervisor
// lets go of it or dies: they have a few seconds to write back the containers' mappings.
func (s *Sandbox) SpawnEngineFiles(command policy.Command, stdio [3]int) (*Process, error) {
	asked := s.template
	asked.ServesEngine = true
	return s.spawnLike(asked, command, stdio)
}

// ListenTCP serves a port of the run's IPv4 loopback, as a process of the run would.
func (s *Sandbox) ListenTCP(port uint16) (listener int, err error) {
	if listener, err = s.callForFd(monitor.OpSocket, new(monitor.TCP4)); err != nil {
		return -1, err
	}
	if err = unix.Bind(listener, &unix.SockaddrInet4{Addr: hosts.Localhost().As4(), Port: int(port)}); err == nil {
		err = unix.Listen(listener, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(listener)
	}
	return listener, err
}
