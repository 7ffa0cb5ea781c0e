package mock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

// MCP is an MCP server with two tools: echo returns "echo: " and its argument text,
// and getenv returns "NAME=value" for its argument name.
type MCP struct{}

type mcpRequest struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		ProtocolVersion string `json:"protocolVersion"`
		Name            string `json:"name"`
		Arguments       struct {
			Text string `json:"text"`
			Name string `json:"name"`
		} `json:"arguments"`
	} `json:"params"`
}

// ServeStdio speaks the stdio transport until in ends.
func (MCP) ServeStdio(in io.Reader, out io.Writer) error {
	for decoder := json.NewDecoder(in); ; {
		var request mcpRequest
		if err := decoder.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if request.ID != nil {
			fmt.Fprintln(out, request.response())
		}
	}
}

// ServeHTTP speaks the streamable HTTP transport, without sessions or streams.
func (MCP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request mcpRequest
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case json.NewDecoder(r.Body).Decode(&request) != nil:
		w.WriteHeader(http.StatusBadRequest)
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		sendJSON(w, request.response())
	}
}

func (r mcpRequest) response() object {
	response := object{"jsonrpc": "2.0", "id": r.ID}
	switch r.Method {
	case "initialize":
		response["result"] = object{
			"protocolVersion": r.Params.ProtocolVersion,
			"capabilities":    object{"tools": object{}},
			"serverInfo":      object{"name": "mock", "version": "1"},
		}
	case "ping":
		response["result"] = object{}
	case "tools/list":
		response["result"] = object{"tools": []object{
			mcpTool("echo", "Repeats a text.", "text"),
			mcpTool("getenv", "Reads one of the server's environment variables.", "name"),
		}}
	case "tools/call":
		text := "echo: " + r.Params.Arguments.Text
		if r.Params.Name == "getenv" {
			text = r.Params.Arguments.Name + "=" + os.Getenv(r.Params.Arguments.Name)
		}
		response["result"] = object{"content": []object{{"type": "text", "text": text}}}
	default:
		response["error"] = object{"code": -32601, "message": "method not found"}
	}
	return response
}

func mcpTool(name, description, argument string) object {
	return object{"name": name, "description": description, "inputSchema": object{
		"type": "object", "properties": object{argument: object{"type": "string"}}, "required": []string{argument},
	}}
}
