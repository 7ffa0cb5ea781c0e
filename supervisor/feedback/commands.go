package feedback

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ack-run/policy"
)

const fileTools = "the harness's file tools"

// Commands does the work of hooks for a harness that has none. Each command that the harness starts is a
// step, and so is what it does itself from one command to the next. When a command ends, the Queue's text
// is added to its stderr, which the harness hands to the model as the command's output.
//
// A nil *Commands does nothing.
type Commands struct {
	config Config

	mu      sync.Mutex
	running map[int]*command // by pid
	ending  sync.WaitGroup
}

type command struct {
	step   policy.Step
	stderr *os.File // nil if the harness does not read it
	// isHeard says that the model is likely to see the output. A harness also runs programs for itself, and
	// would discard a notice there. The model's commands come through the user's shell.
	isHeard bool
}

// NewCommands uses the Queue, Steps and AtMoment of a Config.
func NewCommands(config Config) *Commands {
	config.Steps.BeginStep(fileTools, fileTools)
	return &Commands{config: config, running: map[int]*command{}}
}

// Begin is called before a child of the harness execs a command. It takes the file over: as long as that
// is open, the harness sees no end of the command's output.
func (c *Commands) Begin(pid int, argv []string, stderr *os.File) {
	c.mu.Lock()
	_, retried := c.running[pid]
	c.mu.Unlock()
	if retried || len(argv) == 0 {
		stderr.Close()
		return
	}
	c.config.AtMoment(policy.MomentBefore)
	c.config.Steps.EndStep(fileTools)
	step := c.config.Steps.BeginStep(strconv.Itoa(pid), commandLabel(argv))
	c.config.Steps.BeginStep(fileTools, fileTools)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[pid] = &command{step, stderr, slices.Contains([]string{"bash", "zsh", "fish"}, filepath.Base(argv[0]))}
}

// commandLabel is the script that a shell is given, or else the whole command line.
func commandLabel(argv []string) string {
	if last := len(argv) - 1; last >= 2 && strings.HasPrefix(argv[last-1], "-") && strings.HasSuffix(argv[last-1], "c") && strings.HasSuffix(argv[0], "sh") {
		return argv[last]
	}
	return policy.ShellWords(argv...)
}

// Observe takes every event of the run. It does not wait.
func (c *Commands) Observe(event policy.Event) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ended := c.running[event.Pid]; ended != nil && event.Type == policy.EventExit {
		delete(c.running, event.Pid)
		pid := event.Pid // a closure over the event would put every event on the heap
		c.ending.Go(func() { c.end(pid, ended) })
	} else if event.Type == policy.EventDeny || event.Type == policy.EventFloor {
		for _, running := range c.running {
			running.isHeard = running.isHeard || running.step == event.Step
		}
	}
}

func (c *Commands) end(pid int, ended *command) {
	defer ended.stderr.Close()
	c.config.Steps.EndStep(strconv.Itoa(pid))
	c.config.AtMoment(policy.MomentAfter)
	if ended.stderr == nil || !ended.isHeard {
		return
	}
	if text := c.config.Queue.Take(); text != "" {
		if _, err := ended.stderr.WriteString("\n" + text + "\n"); err != nil { // the notice then goes with the next command
			c.config.Queue.Tell(strings.TrimPrefix(text, heading))
		}
	}
}

// Close waits for the last deliveries. Call it after the run's processes have ended.
func (c *Commands) Close() error {
	c.mu.Lock()
	for pid, running := range c.running {
		running.stderr.Close()
		delete(c.running, pid)
	}
	c.mu.Unlock()
	c.ending.Wait()
	return nil
}
