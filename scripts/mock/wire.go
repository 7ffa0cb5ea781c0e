package mock

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// object is a JSON object in a reply.
type object map[string]any

func (o object) String() string {
	encoded, err := json.Marshal(o)
	if err != nil {
		panic(err) // only a Tool step whose input is not JSON can do this
	}
	return string(encoded)
}

func sendJSON(w http.ResponseWriter, value object) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, value)
}

// sendEvents answers with server-sent events, named by their "type" where they have one.
func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
	}
}

// historyItem is a message in any of the formats.
type historyItem struct {
	Role  string      `json:"role"`
	Type  string      `json:"type"`
	Tools []namedTool `json:"tools"`
	raw   json.RawMessage
}

func (h *historyItem) UnmarshalJSON(raw []byte) error {
	type fields historyItem
	h.raw = append(h.raw, raw...)
	return json.Unmarshal(raw, (*fields)(h))
}

// namedTool is a tool, or a group of them, in any of the formats.
type namedTool struct {
	Name      string      `json:"name"`
	Type      string      `json:"type"`
	Namespace []namedTool `json:"tools"`
	Functions []namedTool `json:"functionDeclarations"`
}

func toolNames(tools []namedTool) []string {
	var names []string
	for _, tool := range tools {
		switch {
		case tool.Functions != nil:
			names = append(names, toolNames(tool.Functions)...)
		case tool.Namespace != nil:
			for _, member := range toolNames(tool.Namespace) {
				names = append(names, tool.Name+"."+member)
			}
		case tool.Name != "":
			names = append(names, tool.Name)
		case tool.Type != "":
			names = append(names, tool.Type) // one that the vendor's server runs, such as web_search
		}
	}
	return names
}
