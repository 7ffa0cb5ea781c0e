package policy

import (
	"path"
	"slices"
	"strings"

	"ack-run/policy/command"
)

// maxShownCommand bounds the command line in a refusal, in characters.
const maxShownCommand = 200

// Exec judges the start of a program: by the floor, by commands.deny, by whether bash is denied, and by
// whether it would need root.
func (j *Judge) Exec(e Exec) *Refusal {
	calls := command.Calls(e.Path, e.File, e.Argv)
	no := j.belowFloor(calls, e.Dir)
	if no == nil {
		no = j.deniedCommand(calls)
	}
	if no == nil {
		no = j.needsBash(e, calls)
	}
	if no == nil {
		no = needsRoot(e)
	}
	if no != nil {
		line := []rune(ShellWords(e.Argv...))
		if len(line) > maxShownCommand {
			line = append(line[:maxShownCommand], []rune("...")...)
		}
		no.What = "run " + quote(string(line))
	}
	return no
}

func (j *Judge) belowFloor(calls []command.Call, dir string) *Refusal {
	for _, call := range calls {
		for _, target := range call.Removes() {
			target = spelledPath(dir, target)
			if anchor := j.namedAnchor(target); anchor != "" {
				return &Refusal{
					Rule:  "the floor forbids deleting " + string(anchor) + ", " + quote(target),
					Fix:   "No persona or flag lifts this. Nothing was deleted: name the files or folders that you mean.",
					Floor: true,
				}
			}
		}
		for _, target := range call.Overwrites() {
			if target = spelledPath(dir, target); isDisk(target) {
				return &Refusal{
					Rule:  "the floor forbids formatting or overwriting a disk, " + quote(target),
					Fix:   "No persona or flag lifts this. Work on an image file instead.",
					Floor: true,
				}
			}
		}
		if call.StopsMachine() && (!strings.Contains(call.Program, "/") || isSystem(spelledPath(dir, call.Program))) {
			return &Refusal{
				Rule:  "the floor forbids shutting down or restarting the machine",
				Fix:   "No persona or flag lifts this. Ask the user to do it.",
				Floor: true,
			}
		}
	}
	return nil
}

// spelledPath makes an argument absolute, and resolves the calling process's own links in /proc.
func spelledPath(dir, arg string) string {
	if arg == "" {
		return ""
	}
	at := dir
	if path.IsAbs(arg) {
		at = "/"
	}
	for name := range strings.SplitSeq(arg, "/") {
		switch at = path.Join(at, name); {
		case at == "/proc/self/cwd" || at == "/proc/thread-self/cwd":
			at = dir
		case name == "root" && path.Dir(path.Dir(at)) == "/proc":
			at = "/"
		}
	}
	return at
}

func isDisk(device string) bool {
	name, ok := Below(device, "/dev")
	if !ok {
		return false
	}
	prefixes := []string{"sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "loop", "nbd", "root", "mapper/", "disk/", "block/"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (j *Judge) deniedCommand(calls []command.Call) *Refusal {
	if rule := command.Match(j.rootCommands, calls); rule != nil {
		return &Refusal{Rule: "commands.deny " + quote(rule.String()) + " of " + j.layerText(layerRoot), Fix: askRoot}
	}
	if rule := command.Match(j.personaCommands, calls); rule != nil {
		return &Refusal{
			Rule: "commands.deny " + quote(rule.String()) + " of " + j.layerText(layerPersona),
			Fix:  "If it is needed, ask the user to run it or to remove that entry.",
		}
	}
	return nil
}

// DeniesBash reports whether only the harness's helpers may start, so that Exec.InHelper matters.
func (j *Judge) DeniesBash() bool {
	return j.plan.Layers.Root.deniesTool(ToolBash) || j.plan.Layers.Persona.deniesTool(ToolBash)
}

func (j *Judge) needsBash(e Exec, calls []command.Call) *Refusal {
	if !j.DeniesBash() || e.InHelper || e.Role != RoleNone || e.Path == SelfPath || j.isLaunch(calls) || j.helper(e, calls) != nil {
		return nil
	}
	no := &Refusal{
		Rule: "the tool bash is denied by " + j.layerText(layerPersona) + ", so no program may start",
		Fix:  "Use the other tools, or ask the user for a persona that has bash.",
	}
	if j.plan.Layers.Root.deniesTool(ToolBash) {
		no.Rule, no.Fix = "the tool bash is denied by "+j.layerText(layerRoot)+", so no program may start", askRoot
	}
	return no
}

// isLaunch recognises the run's own command, also once an interpreter or a launcher script has taken
// it over with the same arguments.
func (j *Judge) isLaunch(calls []command.Call) bool {
	launch := &j.plan.Command
	return len(launch.Args) > 0 && slices.ContainsFunc(calls, func(call command.Call) bool {
		return slices.Equal(call.Args, launch.Args[1:]) &&
			(call.Program == launch.Path || j.plan.Adapted && runs(call, path.Base(launch.Path)))
	})
}

// runs reports whether call is of the program with this path or name. A script in the current folder
// that merely has the name is not.
func runs(call command.Call, program string) bool {
	return call.Program == program || path.IsAbs(call.Program) && path.Base(call.Program) == program
}

// IsHelper reports whether the harness starts e for its own work.
func (j *Judge) IsHelper(e Exec) bool {
	return j.helper(e, command.Calls(e.Path, e.File, e.Argv)) != nil
}

// StartsHelperTree reports whether e starts a helper that may start other programs in turn.
func (j *Judge) StartsHelperTree(e Exec) bool {
	helper := j.helper(e, command.Calls(e.Path, e.File, e.Argv))
	return helper != nil && helper.Tree
}

func (j *Judge) helper(e Exec, calls []command.Call) *Helper {
	if !e.ByHarness {
		return nil
	}
	for i, helper := range j.plan.Helpers {
		for _, call := range calls {
			if runs(call, helper.Program) && (helper.Args == nil || slices.Equal(call.Args, helper.Args)) {
				return &j.plan.Helpers[i]
			}
		}
	}
	return nil
}
