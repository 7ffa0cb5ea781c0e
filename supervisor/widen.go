package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox"
	"ack-run/sandbox/linux"
)

// widen applies what a launch with the allowance would do differently. The notes are for the user.
func (r *run) widen(a policy.Allowance) (notes []string, err error) {
	d, err := r.live.replan(r.live.plan, r.live.allowed, a)
	if err != nil {
		return nil, withLaunchVariables(a, err)
	}
	judge, err := policy.NewJudge(d.Plan)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.checkPath(a), r.checkHidesNoWork(d.Mounts)); err != nil {
		return nil, err
	}
	variables, err := r.withChanges(d.Env)
	if err != nil {
		return nil, err
	}
	if a.Kind == policy.AllowEnv {
		notes = r.noteOnVariable(a.Value, d.Plan.Command.Env)
	}
	if path, _ := a.PathIn(d.Plan.Places); d.Plan.Layers.Links[path] != "" {
		notes = append(notes, fmt.Sprintf("by a symlink, that is %q", d.Plan.Layers.Links[path]))
	} else if slices.Contains(policy.TempFolders(), path) {
		notes = append(notes, "that is the run's own "+path+"; to share a file or folder in yours, name it")
	}
	for _, path := range d.Folders {
		kind, err := makeMissing(path, r.live.refused.WantsFile(policy.AllowanceFor(policy.OpCreate, path)))
		if err != nil {
			return nil, err
		}
		notes = append(notes, fmt.Sprintf("made the %s %q, which did not exist", kind, path))
	}
	if err := r.switchTo(judge, d.Mounts); err != nil {
		return nil, err
	}
	r.live.plan, r.live.allowed = &d.Plan, append(r.live.allowed, a)
	r.noteGrantedFiles()
	if err := r.log.NoteAllowed(r.live.allowed); err != nil {
		notes = append(notes, err.Error())
	}
	for _, file := range d.Files {
		if err := r.box.Place(file); err != nil {
			notes = append(notes, err.Error()+"; a new run would have it")
		}
	}
	err = errors.Join(r.network.AddCredentials(d.Credentials, d.Plan.Granted.CA), r.network.ServeBrokers(d.Brokers, r.box.Listen), r.startContainers(&d.Plan))
	if len(variables) > 0 { // last, as they name the rest
		r.live.variables.Store(&variables)
	}
	return append(notes, d.Warnings...), err
}

// withLaunchVariables amends the hint of a grant that failed, which may say to set a variable.
func withLaunchVariables(a policy.Allowance, err error) error {
	hinted, ok := errors.AsType[*policy.HintError](err)
	if grant := policy.Grant(a.Value); !ok || a.Kind != policy.AllowGrant || grant != policy.GrantSSHAgent && grant != policy.GrantGitHub {
		return err
	}
	return &policy.HintError{Err: err, Fix: hinted.Fix + "; only a new run sees a variable that you set now"}
}

// checkPath reports a path that the allowance would not give the run, and that a launch passes over or never meets.
func (r *run) checkPath(a policy.Allowance) error {
	path, isPath := a.PathIn(r.plan.Places)
	if !isPath {
		return nil
	}
	// A folder that can only be entered may hold files to read.
	if err := unix.Access(path, unix.R_OK); err != nil && a.Kind == policy.AllowRead && unix.Access(path+"/.", unix.X_OK) != nil {
		return fmt.Errorf("show %q: %w", path, err)
	}
	mounts := r.judge.GrantedPaths()
	if i := slices.IndexFunc(mounts, func(m policy.Mount) bool { return policy.Within(path, m.Path) && r.isReplacedFolder(m) }); i >= 0 {
		return &policy.HintError{
			Err: fmt.Errorf("%q was moved or deleted after the run got it, and the run keeps the old folder", mounts[i].Path),
			Fix: "move it back, allow the new folder under another name, or start a new run",
		}
	}
	return nil
}

// isReplacedFolder reports whether the run shows a folder that the host no longer has at that path.
func (r *run) isReplacedFolder(mount policy.Mount) bool {
	shown, err := r.box.Open(mount.Path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer shown.Close()
	inside, insideErr := shown.Stat()
	host, hostErr := os.Stat(mount.HostPath())
	top, _ := r.judge.MountAt(mount.Path)
	return top == mount && insideErr == nil && (hostErr != nil || !os.SameFile(inside, host))
}

// checkHidesNoWork refuses to mount over files that the run has made in its own /tmp or home.
func (r *run) checkHidesNoWork(mounts []policy.Addition) error {
	for _, mount := range mounts {
		if file := r.privateWorkIn(mount.Path); file != "" {
			return policy.RefuseToHide(mount.Path, file)
		}
	}
	return nil
}

// privateWorkIn returns a file with content that only the run has at or below a path, or "".
func (r *run) privateWorkIn(top string) (found string) {
	parent, err := r.box.Open(filepath.Dir(top), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return ""
	}
	defer parent.Close()
	// A Root, as the run may put a symlink in the way.
	root, err := os.OpenRoot(linux.FdPath(int(parent.Fd())))
	if err != nil {
		return ""
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), filepath.Base(top), func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(filepath.Dir(top), name)
		area := r.judge.PrivateArea(path)
		switch {
		case err != nil: // it is gone, or closed to the run too
			return fs.SkipDir
		case area != policy.AreaTemp && area != policy.AreaDocuments:
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type().IsRegular():
			if info, err := entry.Info(); err == nil && info.Size() > 0 {
				found = path
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}

// makeMissing makes something to mount at a path that is to be writable.
func makeMissing(path string, asFile bool) (kind string, err error) {
	if asFile {
		return "file", unix.Mknod(path, unix.S_IFREG|0o666, 0)
	}
	return "folder", os.MkdirAll(path, 0o700)
}

// switchTo gives the run more mounts, and the rules that go with them, in what is one step to its processes.
func (r *run) switchTo(judge *policy.Judge, mounts []policy.Addition) (err error) {
	isLive := r.gate.Remount(func() []string {
		if err = r.startGuard(judge); err != nil {
			return r.mountPoints
		}
		if len(mounts) > 0 {
			// Until the last is in place, a mount may show what a deeper one is to hide.
			defer r.tracer.Freeze()()
			r.tracer.AwaitIdle()
			err = r.addMounts(mounts)
		}
		if err == nil {
			r.judge.Follow(judge)
			r.held.SetMounts(judge.Mounts())
			r.masker.Reconsider()
		}
		return r.mountPoints
	})
	if !isLive {
		return sandbox.ErrRunEnded
	}
	if err == nil && r.live.guard != nil {
		if err = r.live.guard.Reconsider(); err != nil {
			r.abort(err)
		}
	}
	return err
}

// addMounts ends the run if it fails halfway, since no rules are meant for that view.
func (r *run) addMounts(mounts []policy.Addition) error {
	before, err := r.box.MountPoints()
	if err != nil {
		return err
	}
	for i, mount := range mounts {
		if err := r.box.AddMount(mount); err != nil {
			if after, _ := r.box.MountPoints(); i > 0 || slices.Contains(after, mount.Path) && len(after) > len(before) {
				r.abort(fmt.Errorf("add to the run's mounts: %w", err))
			}
			return err
		}
	}
	if r.mountPoints, err = r.box.ShownMountPoints(); err != nil {
		r.abort(err)
	}
	return err
}
