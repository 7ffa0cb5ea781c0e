package document

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"ack-run/policy"
)

// suggestKey also recognises a key that is spelt correctly but belongs one level deeper.
func suggestKey(key string, fields []Field) string {
	var parents []string
	for _, field := range fields {
		inner := field.Type
		if inner.Kind() == reflect.Pointer || inner.Implements(reflect.TypeFor[Several]()) {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct && slices.Contains(keysOf(Fields(inner)), key) {
			parents = append(parents, strconv.Quote(field.Key))
		}
	}
	switch {
	case parents != nil:
		return "move it inside " + strings.Join(parents, " or ")
	case key == "disabled" && slices.Contains(keysOf(fields), "enabled"): // as in other programs' lists of MCP servers
		return `remove it, or to turn this off write "enabled": false`
	}
	return policy.SuggestOrList(key, keysOf(fields))
}

// pasteFix returns a hint about characters that come along unnoticed with text copied from a web page or a
// chat.
func pasteFix(text string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return "remove the ``` lines around the text"
	case strings.Contains(text, "\u00a0"):
		return "replace the file's no-break spaces with plain ones"
	}
	return ""
}

func listKeys(fields []Field) string {
	return "its keys are " + strings.Join(keysOf(fields), ", ")
}

func keysOf(fields []Field) []string {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Key
	}
	return keys
}
