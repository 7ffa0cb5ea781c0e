// Package mock stands in for the servers that a coding agent talks to: a model that
// follows a script, in the wire formats of all five harnesses, and an MCP server.
package mock

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Step is one turn of the model. Make one with Shell, Tool or Say.
type Step struct {
	command string
	tool    string
	input   json.RawMessage
	text    string
}

// Shell runs a command through whichever shell tool the harness has.
func Shell(command string) Step { return Step{command: command} }

// Tool calls one of the harness's tools with a JSON object. For codex, a name may be
// NAMESPACE.TOOL, and a JSON string is the input of a free-form tool.
func Tool(name, input string) Step { return Step{tool: name, input: json.RawMessage(input)} }

// Say answers with text, which ends the model's turn.
func Say(text string) Step { return Step{text: text} }

// String gives the step as ParseScript reads it.
func (s Step) String() string {
	line := "say " + s.text
	if s.command != "" {
		line = "shell " + s.command
	} else if s.tool != "" {
		line = "tool " + s.tool + " " + string(s.input)
	}
	return strings.ReplaceAll(line, "\n", "\n\t")
}

// ParseScript reads one step a line: "shell COMMAND", "tool NAME JSON" or "say TEXT".
// A line that starts with a tab continues the one before, and # starts a comment line.
func ParseScript(script string) ([]Step, error) {
	const continuation = "\x00"
	var steps []Step
	for line := range strings.Lines(strings.ReplaceAll(script, "\n\t", continuation)) {
		line = strings.ReplaceAll(strings.TrimSpace(line), continuation, "\n")
		if line == "" || line[0] == '#' {
			continue
		}
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "shell":
			steps = append(steps, Shell(rest))
		case "say":
			steps = append(steps, Say(rest))
		case "tool":
			name, input, _ := strings.Cut(rest, " ")
			if !json.Valid([]byte(input)) {
				return nil, fmt.Errorf("step %q: the tool's input is not JSON", line)
			}
			steps = append(steps, Tool(name, input))
		default:
			return nil, fmt.Errorf("step %q: want shell, tool or say", line)
		}
	}
	return steps, nil
}
