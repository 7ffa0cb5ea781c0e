//go:build e2e

package e2e

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"sync"
	"syscall"

	"ack-run/policy"
	"ack-run/scripts/testhost"
)

// serviceGroup starts the service where there is no systemd to do it, and returns the permitted group.
var serviceGroup = sync.OnceValues(func() (gid int, err error) {
	if testhost.InVM() {
		group, err := user.LookupGroup("ack-run")
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(group.Gid)
	}
	const standIn = 999
	return standIn, as(testhost.Root(), func() error { return listenAsSystemd(standIn) })
})

// listenAsSystemd does what ack-run.socket asks for: a supervisor for each connection, in a session of its own.
func listenAsSystemd(gid int) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: policy.ServiceSocket})
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			go superviseConnection(conn)
		}
	}()
	return errors.Join(os.Chown(policy.ServiceSocket, 0, gid), os.Chmod(policy.ServiceSocket, 0o660))
}

// superviseConnection reports nothing: a client notices a supervisor that does not come.
func superviseConnection(conn *net.UnixConn) {
	file, err := conn.File()
	if errors.Join(err, conn.Close()) != nil {
		return
	}
	cmd := exec.Command("ack-run", "serve")
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", []string{"PATH=" + testhost.SystemPath}, []*os.File{file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	file.Close()
	if err == nil {
		_ = cmd.Wait()
	}
}

// UseService takes sudo from the user, and makes the group that may use the service their team.
func (f *Fixture) UseService() {
	f.T.Helper()
	gid, err := serviceGroup()
	f.Check(err)
	f.Team = gid
	f.Check(as(testhost.Root(), func() error { return f.SetSudoers("") })) // sudo warns everyone of a file that is not root's
}

// UseServiceForSudo also makes "sudo" a word that does nothing, so that a test written for sudo tests the service.
func (f *Fixture) UseServiceForSudo() {
	f.T.Helper()
	f.UseService()
	f.Write("~/.no-sudo/sudo", "#!/bin/sh\nexec env \"$@\"\n")
	f.Setenv("PATH=" + f.Path("~/.no-sudo") + ":" + testhost.UserPath)
}
