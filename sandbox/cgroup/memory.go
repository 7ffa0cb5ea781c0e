package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ack-run/policy"
)

// memory is a cgroup under the memory controller.
type memory struct {
	dir    string
	legacy bool // in a v1 hierarchy, beside the run's v2 cgroup
}

// findMemory chooses where a cgroup can have a memory limit. In v2 that is below the nearest
// ancestor that hands the controller down: one with processes of its own cannot.
func findMemory(ownDir, name string) (*memory, error) {
	if path, found := own("memory"); found {
		return &memory{dir: filepath.Join(mounts, "memory", path, name), legacy: true}, nil
	}
	for dir := ownDir; policy.Within(dir, mounts); dir = filepath.Dir(dir) {
		controllers, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		if slices.Contains(strings.Fields(string(controllers)), "memory") {
			return &memory{dir: filepath.Join(dir, name)}, nil
		}
	}
	if err := set(mounts, "cgroup.subtree_control", "+memory"); err != nil {
		return nil, &policy.HintError{
			Err: errors.Join(errors.New("limits.memory needs the memory controller"), err),
			Fix: "in a container, move its processes into a child cgroup first, or limit the container's own memory",
		}
	}
	return &memory{dir: filepath.Join(mounts, name)}, nil
}

// limit also keeps swap from stretching the limit, on kernels that account for it.
func (m *memory) limit(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	memoryFile, swapFile, swapLimit := "memory.max", "memory.swap.max", "0"
	if m.legacy {
		memoryFile, swapFile, swapLimit = "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", limit
	}
	if err := set(m.dir, memoryFile, limit); err != nil {
		return err
	}
	if err := set(m.dir, swapFile, swapLimit); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func set(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// Adopt puts a process that was born in the v2 cgroup under a v1 memory limit too.
func (g *Group) Adopt(pid int) error {
	if g.memory == nil || !g.memory.legacy {
		return nil
	}
	return set(g.memory.dir, "cgroup.procs", strconv.Itoa(pid))
}

// RanOutOfMemory reports whether the limit has cost a process its life. It needs no privilege.
func (g *Group) RanOutOfMemory() bool {
	if g.memory == nil {
		return false
	}
	name := "memory.events"
	if g.memory.legacy {
		name = "memory.oom_control"
	}
	events, _ := os.ReadFile(filepath.Join(g.memory.dir, name))
	_, count, found := strings.Cut(string(events), "\noom_kill ")
	return found && !strings.HasPrefix(count, "0")
}
