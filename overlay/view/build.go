package view

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"ack-run/policy"
)

// builder adds to a Plan. What is in the Plan already, from the harness's adapter, stays as it is.
type builder struct {
	host
	plan   *policy.Plan
	places policy.Places
	env    policy.Env // becomes the run's
	uid    uint32

	// untrusted are the folders that an earlier run may have written. Nothing found in them widens the view.
	untrusted []string
	stores    []string // credentialStores, resolved
	links     map[string]string
}

// Build completes a Plan with what the run sees: mounts, links, the program's path, git's identity
// and the environment.
func Build(plan *policy.Plan) error {
	b := &builder{
		host: host{}, plan: plan, places: plan.Places, env: maps.Clone(plan.Command.Env),
		uid: uint32(os.Getuid()), links: map[string]string{},
	}
	// The first mount of a path decides its kind, so the policy comes before the defaults.
	if err := b.showPolicy(); err != nil {
		return err
	}
	if err := b.enterDir(); err != nil {
		return err
	}
	b.warnOfForeignWorkspace()
	b.showSystem()
	b.showGPU()
	b.showToolchains()
	b.showPath()
	b.showCondaEnvironments()
	b.showBasePythons() // before the program, which may be an environment's Python
	if err := b.showProgram(); err != nil {
		return err
	}
	b.showNamedFiles()
	b.showToolSettings()
	b.configureGit()
	b.configureOtherVersionControl()
	b.showHooks(b.repositorySettings())
	b.configurePackageManagers()
	b.keepPathInLoginShells()
	b.addAccount()
	b.warnOfMissingGitData()
	b.hideState()
	if err := b.closeRunner(); err != nil {
		return err
	}
	b.addLinks()
	b.repairFolderVariables()
	b.filterEnv()
	b.disableFsmonitor()
	plan.Command.Env = b.env
	slices.SortStableFunc(plan.Mounts, func(x, y policy.Mount) int { return cmp.Compare(x.Path, y.Path) })
	return nil
}

// showPolicy mounts the workspace, its git directories and the paths that the policy names.
func (b *builder) showPolicy() error {
	layers := &b.plan.Layers
	if err := layers.Resolve(b.places, b.resolveMissing); err != nil {
		return err
	}
	b.untrusted = append([]string{b.places.Workspace}, b.places.GitDirs...)
	for _, mount := range b.plan.Mounts { // the adapter's
		if mount.Kind == policy.MountHistory {
			b.untrusted = append(b.untrusted, mount.Path)
		}
	}
	opened := layers.Sockets(b.places)
	for _, mount := range layers.Mounts(b.places) {
		opened = append(opened, mount.Path)
		if mount.Kind == policy.MountWritable {
			b.untrusted = append(b.untrusted, mount.Path)
		}
		switch _, err := b.resolve(mount.Path); {
		case b.isPrivateCopy(mount.Path):
			if mount.Kind == policy.MountWritable {
				return &policy.HintError{
					Err: fmt.Errorf("%q cannot be made writable: only %s's own process may change it", mount.Path, b.plan.Harness),
					Fix: "change it outside, or let the run read it with --allow-read",
				}
			}
		case err == nil:
			b.addPolicyMount(mount)
		case !errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("a path of the policy: %w", err)
		case mount.Kind == policy.MountWritable:
			b.plan.State.Folders = append(b.plan.State.Folders, mount.Path)
			b.addPolicyMount(mount)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(layers.Links)) {
		found := b.approach(path)
		if !slices.Contains(opened, found.path) && !slices.Contains(opened, path) {
			continue // it is only denied, or lies in what is shown anyway
		}
		if link := b.planted(found); link != "" {
			return &policy.HintError{
				Err: fmt.Errorf("refused to show %q: an earlier run may have made the symlink %q", path, link),
				Fix: fmt.Sprintf("if you mean %q, name that path instead", found.path),
			}
		}
		b.keepLinks(found)
	}
	return nil
}

// isPrivateCopy reports whether the run has a copy of the harness's login or settings at a path, which needs no mount.
func (b *builder) isPrivateCopy(path string) bool {
	return slices.Contains(b.plan.State.Private, path) && slices.ContainsFunc(b.plan.Files, func(file policy.File) bool { return file.Path == path })
}

// addPolicyMount lets writable win where the adapter shows the same path.
func (b *builder) addPolicyMount(mount policy.Mount) {
	i := slices.IndexFunc(b.plan.Mounts, func(m policy.Mount) bool { return m.Path == mount.Path })
	if i < 0 {
		b.plan.Mounts = append(b.plan.Mounts, mount)
	} else if b.plan.Mounts[i].Kind == policy.MountReadOnly && mount.Kind == policy.MountWritable {
		b.plan.Mounts[i] = mount
	}
}

// enterDir keeps the caller's spellings of the home and the current folder working.
func (b *builder) enterDir() error {
	dir, err := b.resolve(cmp.Or(b.plan.Command.Dir, b.places.Workspace))
	if err != nil {
		return err
	}
	b.plan.Command.Dir = dir.path
	b.keepLinks(dir)
	if spelled, err := b.resolve(b.env["PWD"]); err == nil && spelled.path == dir.path {
		b.keepLinks(spelled)
	} else {
		b.env["PWD"] = dir.path
	}
	if home, err := b.resolve(b.env["HOME"]); err == nil {
		b.keepLinks(home)
	}
	return nil
}

// hideState covers the logs and journals where a mount would show them.
func (b *builder) hideState() {
	if b.isShown(b.places.State) {
		b.plan.Mounts = append(b.plan.Mounts, policy.Mount{Kind: policy.MountHidden, Path: b.places.State})
	}
}
