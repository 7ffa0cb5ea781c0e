package mock

import (
	"encoding/json"
	"net/http"
	"strings"
)

// responsesRequest is OpenAI's Responses API, which codex speaks.
type responsesRequest struct {
	Tools []namedTool   `json:"tools"`
	Input []historyItem `json:"input"`
}

func (r *responsesRequest) conversation() conversation {
	talk := conversation{tools: toolNames(r.Tools)}
	for _, item := range r.Input {
		talk.tools = append(talk.tools, toolNames(item.Tools)...)
		talk.messages = append(talk.messages, message{item.Role == "assistant" || strings.HasSuffix(item.Type, "_call"), item.raw})
	}
	return talk
}

func (r *responsesRequest) shell(command string) Step {
	// Past yield_time_ms, codex hands back a running session in place of the result.
	arguments := object{"cmd": command, "yield_time_ms": 30000}.String()
	for _, name := range r.conversation().tools {
		// Codex's own models get only this tool, which runs JavaScript that calls the others.
		if name == "exec" || name == "functions.exec" {
			program, _ := json.Marshal("const r = await tools.exec_command(" + arguments + "); text(r.output); text('exit code ' + r.exit_code)")
			return Tool("exec", string(program))
		}
	}
	return Tool("exec_command", arguments)
}

func (r *responsesRequest) reply(w http.ResponseWriter, id string, step Step) {
	item := object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []object{{"type": "output_text", "text": step.text}}}
	if step.tool != "" {
		item = object{"type": "function_call", "call_id": "call_" + id, "name": step.tool, "arguments": string(step.input)}
		if step.input[0] == '"' {
			item = object{"type": "custom_tool_call", "call_id": "call_" + id, "name": step.tool, "input": step.input}
		}
		if namespace, name, qualified := strings.Cut(step.tool, "."); qualified {
			item["namespace"], item["name"] = namespace, name
		}
	}
	sendEvents(w,
		object{"type": "response.created", "response": object{"id": "resp_" + id}},
		object{"type": "response.output_item.done", "output_index": 0, "item": item},
		object{"type": "response.completed", "response": object{"id": "resp_" + id}},
	)
}
