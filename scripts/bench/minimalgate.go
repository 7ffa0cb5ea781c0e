package main

import (
	"encoding/binary"
	"errors"
	"os"
	"path"
	"runtime"
	"strconv"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
	"ack-run/sandbox/seccomp"
)

// underEmptyGate runs a script under a gate that leaves every call to the kernel. No gate that is asked can cost less.
func underEmptyGate(script string) error {
	return underGate(script, func(listener seccomp.Listener, call *seccomp.Notification) { listener.Continue(call.ID) })
}

// underMinimalGate runs a script under the least that any gate of this design must do, which shows how close to
// native ack-run could come. It judges and records nothing.
func underMinimalGate(script string) error {
	store, err := os.MkdirTemp(".", "store")
	if err != nil {
		return err
	}
	return underGate(script, (&minimalGate{store: store}).answer)
}

// underGate runs a script with the run's seccomp filter and Landlock's look at reads.
func underGate(script string, answer func(seccomp.Listener, *seccomp.Notification)) error {
	return linux.OnThread(func() error {
		if err := restrictReads(); err != nil {
			return err
		}
		listener, err := seccomp.Install(seccomp.Landlock{Connect: true})
		if err != nil {
			return err
		}
		go serve(seccomp.Listener(listener), answer)
		return runShell(script)
	})
}

// restrictReads has Landlock look at each open of the calling thread, as it does in a run.
func restrictReads() error {
	const access = ll.AccessFSReadFile | ll.AccessFSReadDir | ll.AccessFSTruncate | ll.AccessFSRefer
	config := landlock.Config{HandledAccessFS: access}
	ruleset, flags, err := config.NewRulesetFD(landlock.PathAccess(access, "/"))
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ll.LandlockRestrictSelf(ruleset, flags))
}

func serve(listener seccomp.Listener, answer func(seccomp.Listener, *seccomp.Notification)) {
	runtime.LockOSThread()
	seccomp.BlockSignals()
	listener.PreferSameCPU()
	runtime.GOMAXPROCS(runtime.NumCPU() + 4) // as the gate does
	var call seccomp.Notification
	for received, _ := listener.Receive(&call); received; received, _ = listener.Receive(&call) {
		answer(listener, &call)
	}
}

// minimalGate opens files for the caller, and moves those that it deletes to a store. The kernel does the rest.
type minimalGate struct {
	store  string
	call   *seccomp.Notification
	buffer [512]byte
}

func (g *minimalGate) answer(listener seccomp.Listener, call *seccomp.Notification) {
	g.call = call
	switch flags := int(call.Args[2]); {
	case call.Number == unix.SYS_OPENAT:
		if fd, err := unix.Open(g.path(), flags, uint32(call.Args[3])); err == nil {
			_ = listener.ReturnDescriptor(call.ID, fd, flags) // fails only if the caller was killed
			unix.Close(fd)
			return
		}
	case call.Number == unix.SYS_EXECVE:
		g.readExec()
	case call.Number == unix.SYS_UNLINKAT && flags == 0:
		if unix.Rename(g.path(), g.store+"/"+strconv.FormatUint(call.ID, 10)) == nil {
			listener.Return(call.ID, 0, 0)
			return
		}
	}
	listener.Continue(call.ID) // a call that has failed here fails there too
}

// readExec fetches what a verdict on an exec needs: the program's real path, the arguments and the working folder.
func (g *minimalGate) readExec() {
	var link [512]byte
	if fd, err := unix.Open(unix.ByteSliceToString(g.memory(g.call.Args[0])), unix.O_PATH, 0); err == nil {
		_, _ = unix.Readlink(linux.FdPath(fd), link[:])
		unix.Close(fd)
	}
	g.memory(binary.NativeEndian.Uint64(g.memory(g.call.Args[1])))
	_, _ = unix.Readlink(linux.ProcPath(int(g.call.Tid), "cwd"), link[:])
}

// memory returns the caller's bytes at an address, until the next call.
func (g *minimalGate) memory(address uint64) []byte {
	local := []unix.Iovec{{Base: &g.buffer[0], Len: uint64(len(g.buffer))}}
	_, _ = unix.ProcessVMReadv(int(g.call.Tid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(g.buffer)}}, 0)
	return g.buffer[:]
}

// path is the file that the call's first two arguments name.
func (g *minimalGate) path() string {
	tid, dir := int(g.call.Tid), int(int32(g.call.Args[0]))
	switch name := unix.ByteSliceToString(g.memory(g.call.Args[1])); {
	case path.IsAbs(name):
		return name
	case dir == unix.AT_FDCWD:
		return linux.ProcPath(tid, "cwd/"+name)
	default:
		return linux.ProcPath(tid, "fd/"+strconv.Itoa(dir)+"/"+name)
	}
}
