package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
)

const (
	podmanSocket = stateDir + "/podman.sock"
	storeName    = "/store"
	store        = stateDir + storeName
	// runtimeDir is new at each start, which podman takes for a reboot: it then knows that no container runs.
	runtimeDir = stateDir + "/run"
	tempDir    = store + "/tmp" // for layers on their way in, which may not fit in memory
)

// containersConf takes the place of the machine's. The run's cgroup is read-only here and there is no systemd.
const containersConf = `[containers]
cgroupns = "host"
keyring = false
label = false
log_driver = "k8s-file"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
image_copy_tmp_dir = "` + tempDir + `"

[network]
network_backend = "netavark"
default_rootless_network_cmd = "slirp4netns"
`

// startPodman starts the API service on podmanSocket, as `podman unshare` would in a namespace that is ready.
func startPodman(config Config) (pid int, err error) {
	listener, err := listen(podmanSocket)
	if err != nil {
		return 0, err
	}
	defer listener.Close() //nolint:errcheck // podman has its own copy
	socket, err := listener.File()
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	const settings = stateDir + "/containers.conf"
	err = errors.Join(os.RemoveAll(tempDir), os.Mkdir(tempDir, 0o755), os.MkdirAll(store+"/home", 0o755), os.Mkdir(runtimeDir, 0o700),
		os.WriteFile(settings, []byte(containersConf), 0o644))
	if err != nil {
		return 0, err
	}
	env := append(slices.Clone(config.Env),
		"HOME="+store+"/home", "XDG_RUNTIME_DIR="+runtimeDir, "TMPDIR="+tempDir,
		"CONTAINERS_CONF="+settings, "DISABLE_HC_SYSTEMD=true", "LISTEN_FDS=1",
		"_CONTAINERS_USERNS_CONFIGURED=done", "_CONTAINERS_ROOTLESS_UID="+strconv.Itoa(config.UID), "_CONTAINERS_ROOTLESS_GID="+strconv.Itoa(config.GID))
	// Socket activation names the process in a variable, which only the process itself can set.
	argv := []string{"sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh",
		config.Podman, "--root", store + "/containers", "--storage-driver", "overlay", "system", "service", "--time", "0"}
	// On cgroup v2, conmon creates a file "oom" in its working folder when the run is out of memory. In the run's own
	// folders that would be reported as a refusal.
	const readOnly = "/sys"
	pid, err = syscall.ForkExec("/bin/sh", argv, &syscall.ProcAttr{Dir: readOnly, Env: env, Files: []uintptr{0, 1, 2, socket.Fd()}})
	if err != nil {
		return 0, fmt.Errorf("start podman: %w", err)
	}
	return pid, nil
}
