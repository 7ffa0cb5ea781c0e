package document

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ParseYAML reads a file that holds one YAML document.
func ParseYAML(file, text string) (*Document, error) {
	b := yamlBuilder{builder{Document: &Document{file: file}}, findEmptyTags(text)}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var parsed yaml.Node
		if err := decoder.Decode(&parsed); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, b.syntaxError(text, err)
		}
		root, err := b.convert(parsed.Content[0], 1)
		switch {
		case err != nil:
			return nil, err
		case root.kind == kindNull:
		case b.root != nil:
			return nil, b.errorf(parsed.Line, "remove the --- line", "a second document starts here")
		default:
			b.root = root
		}
	}
	if b.root == nil {
		return nil, At(file, 1, errEmpty)
	}
	return b.Document, nil
}

var errEmpty = errors.New("the file is empty")

// FrontMatter decodes the YAML between two --- lines at the top of a Markdown file, if there is any,
// and returns the text after it.
func FrontMatter[T any](file, text string) (head T, body string, err error) {
	length := 0
	for line := range strings.Lines(text) {
		fence := strings.TrimSpace(line) == "---"
		if length == 0 && !fence {
			break
		}
		if length > 0 && fence {
			body = text[length+len(line):]
			doc, err := ParseYAML(file, text[:length])
			if errors.Is(err, errEmpty) {
				return head, body, nil
			} else if err != nil {
				return head, "", err
			}
			head, err = Decode[T](doc)
			return head, body, err
		}
		length += len(line)
	}
	if length > 0 {
		return head, "", &Error{File: file, Line: 1, Err: errors.New("the front matter is not closed"), Fix: "end it with a --- line"}
	}
	return head, text, nil
}

type yamlBuilder struct {
	builder
	emptyTags map[position]bool
}

func (b *yamlBuilder) convert(parsed *yaml.Node, depth int) (*node, error) {
	n := &node{line: parsed.Line}
	if err := b.admit(n.line, depth); err != nil {
		return nil, err
	}
	switch parsed.Kind {
	case yaml.AliasNode:
		return b.convert(parsed.Alias, depth+1)
	case yaml.MappingNode:
		n.kind = kindObject
		return n, b.addMembers(n, parsed.Content, depth)
	case yaml.SequenceNode:
		n.kind = kindList
		for index, element := range parsed.Content {
			child, err := b.convert(element, depth+1)
			if err != nil {
				return nil, err
			}
			child.key, child.keyLine = strconv.Itoa(index), element.Line
			n.children = append(n.children, child)
		}
		return n, nil
	default:
		return n, b.setScalar(n, parsed)
	}
}

func (b *yamlBuilder) setScalar(n *node, parsed *yaml.Node) error {
	n.text, n.bare = parsed.Value, true
	tag := parsed.ShortTag()
	if b.emptyTags[position{parsed.Line, parsed.Column}] {
		tag = "!"
	}
	switch {
	case tag == "!!null":
		n.kind = kindNull
	case tag == "!!bool":
		n.kind = kindBool
	case tag == "!!int" || tag == "!!float":
		n.kind = kindNumber
	case strings.HasPrefix(tag, "!!"):
		n.kind = kindString
	default: // as when a negated pattern is left without quotes
		return b.errorf(n.line, "put text that starts with ! in quotes", "%q is read as a YAML tag", tag)
	}
	return nil
}

// position counts lines and characters from 1, as the parser does.
type position struct{ line, column int }

// findEmptyTags finds each "! ". At the start of a value the parser drops that without a trace, which would turn
// the script "! grep x" into its opposite.
func findEmptyTags(text string) map[position]bool {
	found, at := map[position]bool{}, position{1, 1}
	for i, c := range text {
		if strings.HasPrefix(text[i:], "! ") {
			found[at] = true
		}
		if at.column++; c == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	return found
}

func (b *yamlBuilder) addMembers(object *node, pairs []*yaml.Node, depth int) error {
	var merged []*node
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		key := pairs[0]
		if key.Kind != yaml.ScalarNode {
			return b.errorf(key.Line, "", "a key must be plain text")
		}
		child, err := b.convert(pairs[1], depth+1)
		if err != nil {
			return err
		}
		if key.ShortTag() == "!!merge" && child.kind == kindObject {
			merged = append(merged, child.children...)
			continue
		}
		child.key, child.keyLine = key.Value, key.Line
		object.children = append(object.children, child)
	}
	own := make(map[string]bool, len(object.children))
	for _, child := range object.children {
		own[child.key] = true
	}
	for _, child := range merged {
		if !own[child.key] {
			object.children = append(object.children, child)
		}
	}
	return b.refuseRepeats(object)
}

func (b *yamlBuilder) syntaxError(text string, err error) error {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(message, "line %d:", &line); scanErr == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	fix := cmp.Or(pasteFix(text), "indent with spaces, and put text in quotes if it holds : # or *")
	return b.errorf(line, fix, "broken YAML: %.200s", message)
}
