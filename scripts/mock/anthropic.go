package mock

import (
	"net/http"
	"slices"
)

// anthropicRequest is the Messages API, which claude, opencode and omp speak.
type anthropicRequest struct {
	Model    string        `json:"model"`
	Stream   bool          `json:"stream"`
	Tools    []namedTool   `json:"tools"`
	Messages []historyItem `json:"messages"`
}

func (r *anthropicRequest) conversation() conversation {
	talk := conversation{tools: toolNames(r.Tools)}
	for _, item := range r.Messages {
		talk.messages = append(talk.messages, message{item.Role == "assistant", item.raw})
	}
	return talk
}

// awaitReader keeps a shell alive until its output has been read, by writing more blanks than a socket holds. Qwen Code
// stops reading when the shell exits, so on a busy machine it loses the output of a quick command, sandbox or not.
const awaitReader = "; (status=$?; printf %400000s >&2; exit $status)"

func (r *anthropicRequest) shell(command string) Step {
	name, input := "Bash", object{"command": command}
	for _, offered := range toolNames(r.Tools) {
		if offered == "bash" || offered == "run_shell_command" {
			name = offered
		}
	}
	if name == "run_shell_command" { // qwen's
		input["command"] = command + awaitReader
	}
	if slices.Contains(toolNames(r.Tools), "read_bash") { // copilot's
		input["description"] = "A step"
	}
	return Tool(name, input.String())
}

func (r *anthropicRequest) reply(w http.ResponseWriter, id string, step Step) {
	stop := "end_turn"
	block := object{"type": "text", "text": step.text}
	opening, delta := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": step.text}
	if step.tool != "" {
		stop = "tool_use"
		block = object{"type": "tool_use", "id": "toolu_" + id, "name": step.tool, "input": step.input}
		opening = object{"type": "tool_use", "id": "toolu_" + id, "name": step.tool, "input": object{}}
		delta = object{"type": "input_json_delta", "partial_json": string(step.input)}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	answer := object{"type": "message", "id": "msg_" + id, "role": "assistant", "model": r.Model, "content": []object{}, "usage": usage}
	if !r.Stream {
		answer["content"], answer["stop_reason"] = []object{block}, stop
		sendJSON(w, answer)
		return
	}
	sendEvents(w,
		object{"type": "message_start", "message": answer},
		object{"type": "content_block_start", "index": 0, "content_block": opening},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		object{"type": "message_stop"},
	)
}
