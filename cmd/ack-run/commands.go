package main

import (
	"github.com/spf13/cobra"

	"ack-run/overlay"
	"ack-run/overlay/harness/recipehook"
	"ack-run/overlay/snap"
	"ack-run/policy"
)

// commands is the table of sub-commands, in the order of the help text.
func commands() []command {
	return []command{
		{name: "init", args: "[FOLDER]", summary: "Make a .personas folder to start from", run: runInit},
		{name: "which", args: "[flags] [HARNESS] NAME", summary: "Show where a persona or stack comes from", run: runWhich},
		{name: "print-overlay", args: "[flags] HARNESS NAME", summary: "Show the instructions that the model would get", run: runPrintOverlay},
		{name: "print-policy", args: "[flags] HARNESS NAME [args]", summary: "Show the policy, and what enforces each rule", run: runPrintPolicy},
		{name: "why", args: "[flags] [HARNESS] NAME (read|write PATH | connect HOST | env NAME | run COMMAND)", summary: "Say whether a run could do something, and which rule decides", run: runWhy},
		{name: "trust", args: "[NAME...]", summary: "Show and approve what a project's persona or stack asks for", run: runTrust},
		{name: "diff", args: "[RUN] [--step N[-M] | --last] [--stat] [PATH...]", summary: "Show what a run did to your files, as a patch", run: runDiff},
		{name: "review", args: "[RUN]", summary: "Go through a run's steps, and keep or drop each", run: runReview},
		{name: "undo", args: "[RUN] [--list | --step N[-M] | --to N | --all] [--yes] [PATH...]", summary: "Take back what a run did to your files", run: runUndo},
		{name: "redo", args: "[RUN] [--yes]", summary: "Take back the last undo", run: runRedo},
		{name: "build", args: "[flags] STACK [HARNESS]", summary: "Check a stack, run its install scripts, and write its profile", rights: keepRoot, run: runBuild},
		{name: "doctor", summary: "Try each kernel feature, and name the fix for what is missing", rights: keepRoot, run: runDoctor},
		{name: "ps", args: "[--all]", summary: "List the runs that are under way", run: runPs},
		{name: "stop", args: "[RUN]", summary: "End a run", run: runStop},
		{name: "allow", args: "[RUN] [HOST...] [flags]", summary: "Let a run that is under way reach a host, a path or more", run: runAllow},
		{name: "exec", args: "[RUN] [-- COMMAND]", summary: "Open a shell, or run a command, in a run that is under way", run: runExec},
		{name: "log", args: "[RUN] [--all] [--json] [--follow] [--verify]", summary: "Show what a run did, step by step", run: runLog},
		{name: "report", args: "[RUN] [--all] [--html FILE | --github]", summary: "Sum up a run's changed files and steps", run: runReport},
		{name: "learn", args: "[RUN]", summary: "Print a policy for more work of a run's kind", run: runLearn},
		{name: "habits", args: "[list | show NAME | snooze NAME | replay [RUN]]", summary: "List, snooze and try out habits", run: runHabits},
		{name: "accept", args: "[RUN] [--list | --discard] [PATH...]", summary: "Make the changes that a run held back", run: runAccept},
		{name: "recover", summary: "Put back the files that a killed run left swapped or held", run: runRecover},
		{name: "guard", args: "log|stop [NAME...]", summary: "Log or stop harnesses that start outside ack-run; for systemd", run: runGuard},
		{name: "serve", rights: keepRoot, run: runServe},
		{name: "completion", args: "bash|zsh|fish [SHIM]", summary: "Print a shell's completion script", run: runCompletion},
		{name: cobra.ShellCompRequestCmd, run: runComplete},
		{name: "manual", run: runManual},
		{name: overlay.CleanCommand, rights: inRun, run: runCleanOverlay},
		{name: updateCommand, run: runCheckUpdate},
		{name: snap.RunCommand, rights: inRun, run: runSnap},
		{name: recipehook.Command, rights: inRun, run: runRecipeHook},
		{name: "hook", rights: inRun, run: runHook},
		{name: policy.OpenCommand, rights: inRun, run: runOpenURL},
		{name: policy.PasteCommand, rights: inRun, run: runPaste},
		{name: policy.EngineFilesCommand, rights: inRun, run: runEngineFiles},
		{name: "help", summary: "Show this text, or a command's", run: runHelpCommand},
		{name: "version", summary: "Show the version", run: runVersion},
	}
}
