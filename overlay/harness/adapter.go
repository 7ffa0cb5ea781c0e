package harness

import (
	"path/filepath"
	"slices"

	"ack-run/policy"
)

// Adapter prepares a Plan for one command.
type Adapter struct {
	command string
	name    string
}

// Names lists the harnesses that have an adapter.
func Names() []string {
	return []string{"claude", "codex", "gemini", "opencode", "omp", "antigravity"}
}

// For finds the adapter of a command, given by name or by path. Any other executable gets a plain one.
func For(command string) Adapter {
	name := filepath.Base(command)
	switch name {
	case "claude-code":
		name = "claude"
	case "agy":
		name = "antigravity"
	}
	return Adapter{command, name}
}

// Known reports whether the command is one of Names.
func (a Adapter) Known() bool { return slices.Contains(Names(), a.name) }

// Name is the harness's entry in Names, or another executable's base name.
func (a Adapter) Name() string { return a.name }

// InstructionFile is the name under which the harness looks for a project's instructions.
func (a Adapter) InstructionFile() string {
	switch a.name {
	case "claude":
		return "CLAUDE.md"
	case "gemini", "antigravity":
		return "GEMINI.md"
	}
	return "AGENTS.md"
}

// Apply sets the Plan's whole argument list, the executable's name included, and adds what the harness needs.
func (a Adapter) Apply(brief Brief, plan *policy.Plan) error {
	plan.Command.Args = slices.Concat([]string{a.command}, slices.Concat(brief.Defaults...), brief.Args)
	return nil
}
