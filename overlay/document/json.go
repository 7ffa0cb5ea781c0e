package document

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

// ParseJSON reads JSON that may hold comments and trailing commas.
func ParseJSON(file, text string) (*Document, error) {
	b := jsonBuilder{builder: builder{Document: &Document{file: file}}, text: text, line: 1}
	if strings.TrimSpace(text) == "" {
		return nil, b.errorf(1, "write {} if it is meant to say nothing", "the file is empty")
	}
	if strings.Count(text, "[")+strings.Count(text, "{") > MaxValues { // the parser recurses without limit
		return nil, b.errorf(1, "", "the file holds more than %d brackets", MaxValues)
	}
	value, err := hujson.Parse([]byte(text + "\n")) // the newline ends a comment on the last line
	if err != nil {
		return nil, b.syntaxError(err)
	}
	if b.root, err = b.convert(value, 1); err != nil {
		return nil, err
	}
	return b.Document, nil
}

type jsonBuilder struct {
	builder
	text         string
	line, offset int
}

// lineAt must be called with offsets that never decrease.
func (b *jsonBuilder) lineAt(offset int) int {
	b.line += strings.Count(b.text[b.offset:offset], "\n")
	b.offset = offset
	return b.line
}

func (b *jsonBuilder) convert(value hujson.Value, depth int) (*node, error) {
	n := &node{line: b.lineAt(value.StartOffset)}
	if err := b.admit(n.line, depth); err != nil {
		return nil, err
	}
	switch value := value.Value.(type) {
	case *hujson.Object:
		n.kind = kindObject
		for _, member := range value.Members {
			key, _ := member.Name.Value.(hujson.Literal)
			if err := b.addChild(n, key.String(), member.Name.StartOffset, member.Value, depth); err != nil {
				return nil, err
			}
		}
		return n, b.refuseRepeats(n)
	case *hujson.Array:
		n.kind = kindList
		for index, element := range value.Elements {
			if err := b.addChild(n, strconv.Itoa(index), element.StartOffset, element, depth); err != nil {
				return nil, err
			}
		}
	case hujson.Literal:
		n.kind, n.text = literalKind(value), value.String()
	}
	return n, nil
}

func (b *jsonBuilder) addChild(parent *node, key string, keyOffset int, value hujson.Value, depth int) error {
	keyLine := b.lineAt(keyOffset)
	child, err := b.convert(value, depth+1)
	if err != nil {
		return err
	}
	child.key, child.keyLine = key, keyLine
	parent.children = append(parent.children, child)
	return nil
}

func literalKind(literal hujson.Literal) kind {
	switch literal.Kind() {
	case '"':
		return kindString
	case '0':
		return kindNumber
	case 't', 'f':
		return kindBool
	default:
		return kindNull
	}
}

func (b *jsonBuilder) syntaxError(err error) error {
	line, column := 1, 0
	if _, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column); scanErr == nil {
		err = errors.Unwrap(err)
	}
	lines := strings.Split(strings.TrimRight(b.text, "\n"), "\n")
	line = min(line, len(lines))
	return b.errorf(line, cmp.Or(pasteFix(b.text), syntaxFix(err.Error(), lines[line-1])), "broken JSON: %.200s", err.Error())
}

func syntaxFix(message, line string) string {
	switch {
	case strings.Contains(message, "unexpected EOF"):
		return "close every {, [ and \" that is opened"
	case strings.Contains(message, "expecting ','"):
		return "look for a missing comma or bracket on this line or the one before"
	case strings.ContainsAny(line, "'“”‘’"):
		return `use plain double quotes: "text"`
	case strings.HasPrefix(strings.TrimSpace(line), "#"):
		return "start a comment with //"
	case strings.Contains(line, `\`):
		return `write a backslash as \\`
	}
	return `put keys and text in double quotes, as in {"key": ["text"]}`
}
