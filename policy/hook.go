package policy

import "time"

// HookSocket is the name, in RunDir, of the socket through which a harness's hooks reach the supervisor.
const HookSocket = "hook.sock"

// HookCommand is the command line of every hook, up to the name of its event.
const HookCommand = SelfPath + " hook"

// HookInline ends the shell line of a hook that the supervisor may answer at the gate. It then fails the exec, which
// saves a start of ack-run, and this keeps the shell silent and successful.
const HookInline = " 2>&- || true"

// HookShellOptions lists what harnesses put between a shell's name and a hook's line.
func HookShellOptions() [][]string {
	return [][]string{{"-c"}, {"-lc"}, {"--norc", "--noprofile", "-c"}, {"-NoProfile", "-Command"}}
}

// Moment is a point in a harness's work at which a hook runs. Each adapter maps its harness's own
// event names to these.
type Moment string

// The moments that the supervisor answers. It ignores any other.
const (
	// MomentBefore says that a tool call is about to start.
	MomentBefore Moment = "before"
	// MomentAfter says that a tool call has ended.
	MomentAfter Moment = "after"
	// MomentIdle says that no tool call is running, and that the model is about to be asked.
	MomentIdle Moment = "idle"
	// MomentTurn is MomentIdle for a harness that does not report single tool calls.
	MomentTurn Moment = "turn"
	// MomentStop says that the model has finished. Any reply makes it continue.
	MomentStop Moment = "stop"
	// MomentWatch asks for the notices of a tool call while that is still running.
	MomentWatch Moment = "watch"
)

// HookRequest is what a hook sends to HookSocket, as one line of JSON. The reply is the text for the
// model, up to the end of the connection.
type HookRequest struct {
	Moment Moment `json:"moment"`
	Call   string `json:"call"`  // identifies the tool call
	Label  string `json:"label"` // the shell command, or the tool's name and its file

	// Silent says that no hook may come at the end of the call, which the harness carries out by itself at once,
	// and that it may be announced twice.
	Silent bool `json:"silent,omitempty"`
	// Unrecorded is the session's id, if the harness keeps no transcript of that session.
	Unrecorded string `json:"unrecorded,omitempty"`
}

// MaxHookLabel is the most bytes that a HookRequest's label may have.
const MaxHookLabel = 4096

// HookCheckWait is how long a hook's reply may wait for habits' checks. Harnesses give a hook 10 seconds.
const HookCheckWait = 8 * time.Second
