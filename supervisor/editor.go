package supervisor

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ack-run/overlay/harness"
	"ack-run/policy"
	"ack-run/supervisor/console/editor"
)

// guardEditor keeps the harness from acting through an editor that may be on its stdin and stdout. It also
// ends the run when the editor leaves: an editor kills its agent, but that reaches only sudo.
func (r *run) guardEditor() error {
	relay, err := editor.Start(editor.Config{
		Refused: func(method string) { r.emit(policy.RefuseEditorCall(method).Event()) },
		Omitted: func(what string) {
			r.sayDuringRun("warning: " + r.plan.Harness + " does not get the " + policy.Printable(what) + " of the program that started it, as they run outside the sandbox")
		},
		ClaudeApp: harness.StartedByClaudeApp(r.caller.Env),
		SeesWhole: r.seesWhole,
		Folder:    r.sessionFolder,
		HungUp: func() {
			select {
			case r.signals <- unix.SIGTERM:
			default: // the run is ending already
			}
		},
	})
	r.later(func() error { relay.Stop(); return nil })
	return err
}

// sessionFolder is for a project that the editor has opened through a symlink. The run has only the links in its PWD.
func (r *run) sessionFolder(dir string) string {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || dir == r.plan.Command.Env["PWD"] || !policy.Within(resolved, r.plan.Places.Workspace) {
		return dir
	}
	return resolved
}

// seesWhole reports whether a path is of a file in the project that is neither denied nor masked.
func (r *run) seesWhole(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) { // it is yet to be written
		resolved, err = filepath.Clean(path), nil
	}
	return err == nil && policy.Within(resolved, r.plan.Places.Workspace) && r.allMayRead(resolved, false) && !r.isGuarded(resolved)
}
