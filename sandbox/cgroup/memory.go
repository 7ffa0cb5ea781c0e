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

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
)

// ErrNoMemoryController means that no cgroup can be given a memory limit.
var ErrNoMemoryController = errors.New("limits.memory needs the memory controller")

// memory is a cgroup under the memory controller.
type memory struct {
	dir    string
	legacy bool     // in a v1 hierarchy, beside the run's v2 cgroup
	passed []string // the cgroups of this process's that dir is not below
}

// findMemory chooses where a cgroup can have a memory limit. In v2 that is below the nearest ancestor that enables
// the controller for its children: one with processes of its own cannot.
func findMemory(ownDir, name string) (*memory, error) {
	if path, found := own("memory"); found {
		return &memory{dir: filepath.Join(mounts, "memory", path, name), legacy: true}, nil
	}
	var passed []string
	for dir := ownDir; layout.Within(dir, mounts); dir = filepath.Dir(dir) {
		if enablesMemory(dir) {
			return &memory{dir: filepath.Join(dir, name), passed: passed}, nil
		}
		passed = append(passed, dir)
	}
	if err := enableMemoryAtTop(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoMemoryController, err)
	}
	return &memory{dir: filepath.Join(mounts, name)}, nil
}

// enablesMemory reports whether the controller is on for a cgroup's children.
func enablesMemory(dir string) bool {
	return slices.Contains(words(dir, "cgroup.subtree_control"), "memory")
}

// enableMemoryAtTop turns the controller on below the top cgroup. In a container the top is an ordinary cgroup, where
// that fails with EBUSY while it has processes.
func enableMemoryAtTop() error { return set(mounts, "cgroup.subtree_control", "+memory") }

// TopMayNeedVacating reports whether a memory limit could fail with EBUSY. The real root has no cgroup.type.
func TopMayNeedVacating() bool {
	return unix.Access(filepath.Join(mounts, "cgroup.type"), unix.F_OK) == nil && !enablesMemory(mounts)
}

// VacateTop moves a container's processes into a child cgroup, as any engine nested there does, and turns the
// controller on. It finds only those of the caller's pid namespace.
func VacateTop() error {
	const tries = 20 // processes may be forking meanwhile
	leaf := filepath.Join(mounts, "init")
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	var err error
	for range tries {
		for _, pid := range words(mounts, "cgroup.procs") {
			_ = set(leaf, "cgroup.procs", pid) // it may have ended
		}
		if err = enableMemoryAtTop(); !errors.Is(err, unix.EBUSY) {
			break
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

// open returns the file that counts the kills at the limit. In a v1 hierarchy it also returns the one to
// which a process writes "0" to come under the limit.
func (m *memory) open() (events, join *os.File, err error) {
	if !m.legacy {
		events, err = os.Open(filepath.Join(m.dir, "memory.events"))
		return events, nil, err
	}
	if events, err = os.Open(filepath.Join(m.dir, "memory.oom_control")); err != nil {
		return nil, nil, err
	}
	join, err = os.OpenFile(filepath.Join(m.dir, "cgroup.procs"), os.O_WRONLY, 0)
	return events, join, err
}
