package editor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"ack-run/policy"
)

// acp is the Agent Client Protocol: JSON-RPC, with one message or one batch on a line.
type acp struct {
	folder func(string) string // see Config.Folder
}

func (acp) refuse(message object) (call string, reply []byte) {
	method := text(message["method"])
	if message["id"] != nil && message["method"] != nil {
		return cmp.Or(method, "?"), refusal(message["id"], method)
	} else if policy.ActsThroughEditor(method) {
		return method, nil
	}
	return "", nil
}

type callError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func refusal(id json.RawMessage, method string) []byte {
	const methodNotFound = -32601
	failure := callError{methodNotFound, "ack-run: " + policy.RefuseEditorCall(method).Error()}
	return encode(object{"jsonrpc": encode("2.0"), "id": id, "error": encode(failure)})
}

// forEditor returns what the editor may see of an agent's message.
func (acp) forEditor(message object) object {
	if message["method"] != nil {
		method := text(message["method"])
		if !policy.MayCallEditor(method) {
			return nil
		}
		message["method"] = encode(method)
		return message.only("jsonrpc", "id", "method", "params")
	}
	if failure := parseObject(message["error"]); failure != nil {
		if data := parseObject(failure["data"]); data != nil {
			failure["data"] = encode(withSafeLogins(data))
		} else if bytes.HasPrefix(failure["data"], []byte("[")) {
			delete(failure, "data")
		}
		message["error"] = encode(failure.only("code", "message", "data"))
		return message.only("jsonrpc", "id", "error")
	}
	// Every result is an object or null. Some parsers would also fill a structure from an array, unseen by us.
	if result := parseObject(message["result"]); result != nil {
		for _, path := range []string{"agentCapabilities.nes", "agentCapabilities.mcpCapabilities.acp", "capabilities.nes", "capabilities.session.mcp.acp"} {
			result.remove(strings.Split(path, ".")...)
		}
		message["result"] = encode(withSafeLogins(result))
	} else if string(message["result"]) != "null" {
		return nil
	}
	return message.only("jsonrpc", "id", "result")
}

// withSafeLogins keeps the ways to log in that the agent carries out itself. For the others, the editor
// would start a program outside the sandbox, with arguments and variables that the agent chose.
func withSafeLogins(result object) object {
	for key, value := range result {
		if !strings.EqualFold(key, "authMethods") {
			continue
		}
		offered, _ := parseLine(value)
		safe := []object{}
		for _, method := range offered {
			if (method["type"] == nil || text(method["type"]) == "agent") && parseObject(method["_meta"])["terminal-auth"] == nil {
				safe = append(safe, method.only("id", "methodId", "type", "name", "description"))
			}
		}
		result[key] = encode(safe)
	}
	return result
}

// forAgent returns what the agent may see of an editor's message. Without the capabilities, an
// agent reads, writes and runs with its own tools, inside the sandbox.
func (a acp) forAgent(message object) object {
	method := text(message["method"])
	if policy.SharesEditorFiles(method) {
		return nil
	}
	if method == "initialize" {
		for _, version := range []string{"clientCapabilities", "capabilities"} { // the key in version 1, and in 2
			for _, path := range []string{"fs", "terminal", "nes", "auth.terminal", "_meta.terminal-auth"} {
				message.remove(strings.Split("params."+version+"."+path, ".")...)
			}
		}
	}
	if strings.HasPrefix(method, "session/") {
		if params := parseObject(message["params"]); text(params["cwd"]) != "" {
			params["cwd"] = encode(a.folder(text(params["cwd"])))
			message["params"] = encode(params)
		}
	}
	return message
}
