package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// memory is a cgroup under the memory controller.
type memory struct {
	dir    string
	legacy bool     // in a v1 hierarchy, beside the run's v2 cgroup
	passed []string // the cgroups of the supervisor's that dir is not below
	kills  atomic.Int64
}

// findMemory chooses where a cgroup can have a memory limit. In v2 that is below the nearest
// ancestor that hands the controller down: one with processes of its own cannot.
func findMemory(ownDir, name string) (*memory, error) {
	if path, found := own("memory"); found {
		return &memory{dir: filepath.Join(mounts, "memory", path, name), legacy: true}, nil
	}
	var passed []string
	for dir := ownDir; policy.Within(dir, mounts); dir = filepath.Dir(dir) {
		if slices.Contains(words(dir, "cgroup.subtree_control"), "memory") {
			return &memory{dir: filepath.Join(dir, name), passed: passed}, nil
		}
		passed = append(passed, dir)
	}
	if err := handDownMemory(); err != nil {
		return nil, &policy.HintError{
			Err: fmt.Errorf("limits.memory needs the memory controller: %w", err),
			Fix: "boot with cgroup_enable=memory; in a container, have the engine hand the controller down, or limit the container itself",
		}
	}
	return &memory{dir: filepath.Join(mounts, name)}, nil
}

// handDownMemory turns the controller on below the top cgroup. In a container the top is an ordinary
// cgroup, whose processes must first move into a child, as they do for any engine nested there.
func handDownMemory() (err error) {
	const tries = 20 // processes may be forking meanwhile
	leaf := filepath.Join(mounts, "init")
	for range tries {
		if err = set(mounts, "cgroup.subtree_control", "+memory"); !errors.Is(err, unix.EBUSY) {
			break
		}
		if err := os.MkdirAll(leaf, 0o755); err != nil {
			return err
		}
		for _, pid := range words(mounts, "cgroup.procs") {
			_ = set(leaf, "cgroup.procs", pid) // it may have ended
		}
	}
	return err
}

func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}

// inherit carries over the limits of the cgroups that were passed, such as a service's MemoryMax, so
// that limits.memory is no way out of them. It returns the strictest memory limit.
func (m *memory) inherit(bytes int64) (int64, error) {
	for _, dir := range slices.Backward(m.passed) {
		if limit, err := strconv.ParseInt(strings.Join(words(dir, "memory.max"), ""), 10, 64); err == nil {
			bytes = min(bytes, limit)
		}
		for _, name := range []string{"pids.max", "cpu.max"} {
			if limit := words(dir, name); len(limit) > 0 && limit[0] != "max" {
				if err := set(m.dir, name, strings.Join(limit, " ")); err != nil {
					return 0, err
				}
			}
		}
	}
	return bytes, nil
}

// limit also keeps swap from stretching the limit, on kernels that account for it.
func (m *memory) limit(bytes int64) error {
	bytes, err := m.inherit(bytes)
	if err != nil {
		return err
	}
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

// RanOutOfMemory reports whether the limit has cost a process its life since the last call. It needs no privilege.
func (g *Group) RanOutOfMemory() bool {
	if g.memory == nil {
		return false
	}
	name := "memory.events"
	if g.memory.legacy {
		name = "memory.oom_control"
	}
	events, _ := os.ReadFile(filepath.Join(g.memory.dir, name))
	_, rest, _ := strings.Cut(string(events), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	kills, err := strconv.ParseInt(count, 10, 64)
	return err == nil && g.memory.kills.Swap(kills) < kills
}
