package mock

import "net/http"

// geminiRequest is Google's generateContent API.
type geminiRequest struct {
	Tools    []namedTool   `json:"tools"`
	Contents []historyItem `json:"contents"`
	Config   struct {
		ResponseType string `json:"responseMimeType"`
	} `json:"generationConfig"`
	stream bool
}

func (r *geminiRequest) conversation() conversation {
	talk := conversation{tools: toolNames(r.Tools)}
	for _, item := range r.Contents {
		talk.messages = append(talk.messages, message{item.Role == "model", item.raw})
	}
	return talk
}

func (r *geminiRequest) shell(command string) Step {
	return Tool("run_shell_command", object{"command": command}.String())
}

func (r *geminiRequest) reply(w http.ResponseWriter, id string, step Step) {
	part := object{"text": step.text}
	if step.tool != "" {
		part = object{"functionCall": object{"id": id, "name": step.tool, "args": step.input}}
	} else if r.Config.ResponseType == "application/json" { // such as the check for a loop, which retries on anything else
		part = object{"text": "{}"}
	}
	answer := object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
	if r.stream {
		sendEvents(w, answer)
	} else {
		sendJSON(w, answer)
	}
}
