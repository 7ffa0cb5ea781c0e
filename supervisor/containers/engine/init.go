package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/containers/api"
	"ack-run/supervisor/containers/files"
)

// The init prepares its root in a tmpfs at scratch.
const (
	scratch = "/dev/shm"
	newRoot = scratch + "/root"
	state   = scratch + "/state" // becomes stateDir
)

const (
	stateDir   = files.EngineDir
	socketName = "/api.sock"
)

func runInit() error {
	var config Config
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("read the engine's settings: %w", err)
	}
	listener, err := connectSupervisor()
	if err != nil {
		return err
	}
	if err := enterRoot(); err != nil {
		return err
	}
	podman, err := startPodman(config)
	if err != nil {
		return err
	}
	dial := func() (*net.UnixConn, error) { return net.DialUnix("unix", nil, &net.UnixAddr{Name: podmanSocket}) }
	client := api.New(func() (net.Conn, error) { return dial() })
	go front{dial, client}.serveAll(listener)
	go runHealthChecks(client)
	go flushMappings()
	onTerminate(podman, unix.SIGKILL)
	defer killContainers()
	return awaitChild(podman)
}

// killContainers returns once their shared mappings are in the run's files. The kernel writes a mapping back when its
// process dies, but older ones do not wait for that, even in syncfs, and drop what is under way when the mount goes.
func killContainers() {
	_ = unix.Kill(-1, unix.SIGKILL) // all of the engine's pid namespace but this process; fails if there is none
	for deadline := time.Now().Add(5 * time.Second); files.MayHaveMappings() && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s for the engine: %w", m.target, err)
		}
	}
	return nil
}

const (
	plain = unix.MS_NOSUID | unix.MS_NODEV
	rbind = unix.MS_BIND | unix.MS_REC
)

// connectSupervisor mounts the run's files and makes the API's socket. It sends both to the supervisor and hangs up.
func connectSupervisor() (listener *net.UnixListener, err error) {
	device, err := unix.Open(layout.EngineFuse, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open FUSE: %w", err)
	}
	defer unix.Close(device)
	if err := errors.Join(mountAll(mount{"engine", scratch, "tmpfs", plain, ""}), os.Mkdir(newRoot, 0o755), os.MkdirAll(state+storeName, 0o755)); err != nil {
		return nil, err
	}
	// Without default_permissions, the server's own rights decide.
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device)
	if err := mountAll(mount{"ack-run", newRoot, "fuse", plain, options}, mount{layout.EngineStore, state + storeName, "", rbind, ""}); err != nil {
		return nil, err
	}
	if listener, err = listen(state + socketName); err != nil {
		return nil, fmt.Errorf("make the engine's socket: %w", err)
	}
	file, err := unix.Open(state+socketName, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(file)
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	return listener, errors.Join(linux.Send(unix.Stdin, linux.Packet{Data: []byte{0}, Fds: []int{device, file}}), unix.Dup3(null, unix.Stdin, 0))
}

// listen makes a socket that any user of a container may use, if the container is given it.
func listen(path string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, os.Chmod(path, 0o666)
}

// enterRoot puts the engine's own mounts on the run's files, and leaves the monitor's root, with its /proc and
// its FUSE device, for good.
func enterRoot() error {
	err := mountAll(
		mount{"/dev", newRoot + "/dev", "", unix.MS_BIND, ""},
		mount{"devpts", newRoot + "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "ptmxmode=666,mode=620"},
		mount{"shm", newRoot + "/dev/shm", "tmpfs", plain, ""},
		mount{"mqueue", newRoot + "/dev/mqueue", "mqueue", plain, ""},
		mount{"proc", newRoot + "/proc", "proc", plain | unix.MS_NOEXEC, ""},
		mount{"/sys", newRoot + "/sys", "", rbind, ""},
		mount{"cgroup2", newRoot + "/sys/fs/cgroup", "cgroup2", plain | unix.MS_RDONLY, ""},
		mount{state, newRoot + stateDir, "", rbind, ""},
		// A bind of the socket, as Testcontainers makes for its reaper, must lead to the engine's side of it.
		mount{state + socketName, newRoot + policy.RunDir + "/" + policy.EngineSocket, "", unix.MS_BIND, ""},
	)
	if err != nil {
		return err
	}
	if err := unix.Chdir(newRoot); err != nil {
		return err
	}
	if err := linux.PivotHere(); err != nil {
		return fmt.Errorf("enter the engine's root: %w", err)
	}
	return nil
}

// flushMappings passes on what containers have written to shared mappings of the run's files, so that it shows outside
// and little is lost if the file server is killed. Every other write is passed on before it returns.
func flushMappings() {
	root, err := unix.Open("/", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	for ; err == nil; time.Sleep(250 * time.Millisecond) {
		_ = unix.Syncfs(root) // the writer gets the error
	}
}
