package harness

import (
	"cmp"
	"strings"

	"ack-run/policy"
)

// explainWideningFlags warns of the caller's flags that would give the harness more access outside a run, and give none in one.
func (r *run) explainWideningFlags() {
	flags := r.plan.Layers.Flags
	hasPaths := len(flags.Paths.Allow)+len(flags.Paths.Read) > 0
	var lifts []string // ack-run's flags for the limits that codex's own sandbox would have enforced
	if r.plan.Layers.Persona.Paths.Allow != nil && !hasPaths {
		lifts = append(lifts, "--allow-path")
	}
	needsNet := !r.networkIsOpen() && flags.Network.Allow == nil
	if needsNet {
		lifts = append(lifts, "--allow-net")
	}
	for _, arg := range r.user {
		switch {
		case arg.flag == codexBypass || (arg.flag == "--sandbox" || arg.key == "sandbox_mode") && strings.Contains(arg.value(), "danger-full-access"):
			if len(lifts) > 0 && !r.plan.Strict {
				r.warn("%s does not lift the persona's limits; for that, ack-run has %s", cmp.Or(arg.key, strings.Split(arg.words[0], "=")[0]), strings.Join(lifts, " and "))
				lifts = nil
			}
		case arg.flag == "--search" && needsNet:
			r.warn("--search does not widen the sandbox; ack-run's flag for that is --allow-net '*'")
		case arg.flag == "--add-dir" || arg.flag == "--include-directories":
			if fix := r.allowPathFlags(arg); !hasPaths && fix != nil {
				r.warn("%s does not widen the sandbox; unless the persona shows that folder, add %s", arg.flag, policy.ShellWords(fix...))
			}
		case arg.key == "sandbox_workspace_write.writable_roots" && !hasPaths:
			r.warn("%s does not widen the sandbox; ack-run's flag for that is --allow-path", arg.key)
		case (arg.key == "sandbox_workspace_write.network_access" || arg.flag == "--allow-url") && needsNet:
			r.warn("%s does not widen the sandbox; ack-run's flag for that is --allow-net", strings.TrimSpace(arg.flag+" "+arg.key))
		}
	}
}

// allowPathFlags returns ack-run's flags for the folders outside the project that a harness's flag lists.
func (r *run) allowPathFlags(arg argument) (flags []string) {
	dirs := append([]string{arg.value()}, arg.words[min(2, len(arg.words)):]...)
	if arg.flag == "--include-directories" {
		dirs = strings.Split(strings.Join(dirs, ","), ",")
	}
	for _, dir := range dirs {
		if dir = from(r.plan.Command.Dir, strings.TrimSpace(dir)); !policy.Within(dir, r.plan.Places.Workspace) {
			flags = append(flags, "--allow-path", dir)
		}
	}
	return flags
}
