package containers

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/wire"
	"ack-run/supervisor/containers/api"
	"ack-run/supervisor/containers/engine"
)

// instance is the engine from one start to its end. If either of its two processes ends, so does the other.
type instance struct {
	processes []*sandbox.Process
	socket    int // the file of the API's socket, or -1

	waiting sync.WaitGroup
	ending  sync.Once
	report  func()      // waits for the file server's end, and tells once of what it could not write
	ready   atomic.Bool // it has answered
}

// start returns once the engine answers.
func start(config Config, plan *policy.Plan) (*instance, error) {
	printed, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	lastWords := make(chan string, 1)
	go func() {
		defer printed.Close()
		lastWords <- tail(printed)
	}()
	i := &instance{socket: -1, report: sync.OnceFunc(func() {
		if notice := config.Mappings.Take(); notice != "" {
			config.Lost(notice)
		}
	})}
	err = i.spawn(config, plan, int(output.Fd()))
	output.Close()
	for _, process := range i.processes {
		i.waiting.Go(func() { i.watch(process, config.Tell) })
	}
	if err == nil {
		err = i.ping()
	}
	if err != nil {
		if i.close(); errors.Is(err, sandbox.ErrRunEnded) {
			return nil, err
		}
		return nil, errors.New(cmp.Or(<-lastWords, err.Error()))
	}
	i.ready.Store(true)
	return i, nil
}

func (i *instance) spawn(config Config, plan *policy.Plan, output int) error {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	outer, err := config.Box.StartEngine([3]int{int(theirs), output, output})
	if theirs.Close(); err != nil {
		return err
	}
	i.processes = append(i.processes, outer)
	settings, _ := json.Marshal(engineConfig(plan)) // strings and numbers always encode
	if err := linux.Send(int(ours), linux.Packet{Data: settings}); err != nil {
		return err
	}
	answer, err := linux.Receive(int(ours), make([]byte, 1))
	if err != nil || len(answer.Fds) != 2 {
		linux.CloseAll(answer.Fds)
		return errors.New("it ended at once")
	}
	device := answer.Fds[0]
	defer unix.Close(device) // so that the mount fails once the server has ended
	i.socket = answer.Fds[1]
	list, err := config.Mappings.Create()
	if err != nil {
		return err
	}
	defer list.Close()
	server, err := config.Box.SpawnEngineFiles(policy.Command{
		Path: policy.SelfPath, Args: []string{"ack-run", policy.EngineFilesCommand}, Dir: plan.Places.Workspace,
	}, [3]int{device, int(list.Fd()), output})
	if err == nil {
		i.processes = append(i.processes, server)
	}
	return err
}

// engineConfig passes on no variable of the run's but those that name its certificate authorities.
func engineConfig(plan *policy.Plan) engine.Config {
	env := policy.Env{"PATH": plan.Granted.Engine.Path}
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value := plan.Command.Env[name]; value != "" {
			env[name] = value
		}
	}
	const usualID = 1000 // for root, since podman must take itself for rootless
	return engine.Config{Podman: plan.Granted.Engine.Podman, Env: env.List(), UID: cmp.Or(os.Getuid(), usualID), GID: cmp.Or(os.Getgid(), usualID)}
}

// tail reads to the end, and returns the last line or two.
func tail(printed io.Reader) string {
	const most = 500
	var kept []byte
	for buffer := make([]byte, 4096); ; {
		size, err := printed.Read(buffer)
		kept = append(kept, buffer[:size]...)
		if kept = kept[max(len(kept)-most, 0):]; err != nil {
			return policy.Printable(strings.Join(strings.Fields(string(kept)), " "))
		}
	}
}

func (i *instance) watch(process *sandbox.Process, tell func(string)) {
	_, runEnded := process.Wait()
	i.ending.Do(func() {
		if i.kill(); runEnded == nil && i.ready.Load() {
			tell(policy.EngineStopped)
			i.report()
		}
	})
}

func (i *instance) kill() {
	for _, process := range i.processes {
		process.Kill()
	}
}

func (i *instance) dial() (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: linux.FdPath(i.socket)})
}

func (i *instance) ping() error {
	body, err := api.New(func() (net.Conn, error) { return i.dial() }).Send(http.MethodGet, "/_ping", "", nil)
	if err != nil {
		return err
	}
	return body.Close()
}

func (i *instance) close() {
	i.kill()
	i.waiting.Wait()
	i.report()
	for _, process := range i.processes {
		process.Close()
	}
	unix.Close(i.socket)
}
