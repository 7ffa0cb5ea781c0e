package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	namePrefix = "ack-run-test-host-" // and the pid of the process that made it
	// maxTasks keeps a runaway test from filling the machine's process table.
	maxTasks = "8192"
)

// hybridHierarchies are those that the host gets when the machine mixes cgroup v1 and v2.
var hybridHierarchies = []string{"unified", "memory", "pids"}

// cgroup is the host's place in one hierarchy, beside the place that this process came from.
type cgroup struct{ origin, host string }

type cgroups []cgroup

func isHybrid() bool {
	var stat unix.Statfs_t
	return unix.Statfs(cgroupRoot, &stat) == nil && stat.Type != unix.CGROUP2_SUPER_MAGIC
}

func findCgroups() (cgroups, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	name := namePrefix + strconv.Itoa(os.Getpid())
	var groups cgroups
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy, path := fields[1], fields[2]
		if hierarchy == "" {
			hierarchy = "unified"
		}
		switch {
		case isHybrid() && slices.Contains(hybridHierarchies, hierarchy):
			origin := filepath.Join(cgroupRoot, hierarchy, path)
			groups = append(groups, cgroup{origin, filepath.Join(origin, name)})
		case hierarchy == "unified":
			// At the top, because a v2 cgroup that holds processes cannot hand down controllers.
			groups = append(groups, cgroup{filepath.Join(cgroupRoot, path), filepath.Join(cgroupRoot, name)})
		}
	}
	return groups, nil
}

// startInside starts cmd from within the new cgroups, so they become the roots of its cgroup namespace.
func (groups cgroups) startInside(cmd *exec.Cmd) (err error) {
	for _, group := range groups {
		sweep(filepath.Dir(group.host))
		if err := os.Mkdir(group.host, 0o755); err != nil {
			return fmt.Errorf("create a cgroup: %w", err)
		}
		if limit := filepath.Join(group.host, "pids.max"); unix.Access(limit, unix.W_OK) == nil {
			if err := os.WriteFile(limit, []byte(maxTasks), 0); err != nil {
				return err
			}
		}
		if err := joinCgroup(group.host); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, joinCgroup(group.origin)) }()
	}
	return cmd.Start()
}

func joinCgroup(dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0)
}

func (groups cgroups) remove() error {
	var errs []error
	for _, group := range groups {
		errs = append(errs, removeTree(group.host))
	}
	return errors.Join(errs...)
}

// sweep removes the cgroups of hosts that were killed before they could.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // creating the new cgroup reports the same error
	for _, entry := range entries {
		pid, ours := strings.CutPrefix(entry.Name(), namePrefix)
		if ours && (pid == strconv.Itoa(os.Getpid()) || unix.Access("/proc/"+pid, unix.F_OK) != nil) {
			_ = removeTree(filepath.Join(parent, entry.Name())) // the kernel refuses while one is in use
		}
	}
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

// mountCgroups gives the host the machine's layout of hierarchies, each rooted at the host's own cgroup.
func mountCgroups(b *builder, hybrid bool) {
	if !hybrid {
		b.mount("cgroup2", cgroupRoot, 0, "")
		b.do(delegateControllers)
		return
	}
	b.mount("tmpfs", cgroupRoot, 0, "mode=755")
	b.mount("cgroup2", cgroupRoot+"/unified", 0, "")
	for _, controller := range hybridHierarchies[1:] {
		b.mount("cgroup", cgroupRoot+"/"+controller, 0, controller)
	}
}

// delegateControllers does what systemd does at boot: it empties the top cgroup and hands down its controllers.
func delegateControllers() error {
	top := newRoot + cgroupRoot
	available, err := os.ReadFile(top + "/cgroup.controllers")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(top+"/init.scope", 0o755), joinCgroup(top+"/init.scope")); err != nil {
		return err
	}
	for _, controller := range strings.Fields(string(available)) {
		if err := os.WriteFile(top+"/cgroup.subtree_control", []byte("+"+controller), 0); err != nil {
			return err
		}
	}
	return nil
}
