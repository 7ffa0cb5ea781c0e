package compose

import (
	"encoding/json"
	"fmt"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/source"
)

// Limits on what includes may make of one text.
const (
	MaxTextBytes = 4 << 20
	MaxIncludes  = 1000
)

const (
	nameToken   = "{{persona}}"
	includeForm = `<!-- include {"file": "NAME"} -->`
)

var errTextTooLarge = fmt.Errorf("the instructions expand to more than %d MiB", MaxTextBytes>>20)

// expander replaces include directives.
type expander struct {
	*Library
	persona         *Persona
	instructionFile string
	out             strings.Builder
	includes, bytes int
}

// expand returns a file's text with its includes and the persona's name filled in.
func (l *Library) expand(root source.Root, file source.File, instructionFile string, persona *Persona) (string, error) {
	e := &expander{Library: l, persona: persona, instructionFile: instructionFile}
	if err := e.writeFile(root, file, nil); err != nil {
		return "", err
	}
	text, err := persona.fillName(e.out.String())
	if err != nil {
		return "", fmt.Errorf("%s: %w", file.Path, err)
	}
	return text, nil
}

func (p *Persona) fillName(text string) (string, error) {
	if len(text)+strings.Count(text, nameToken)*(len(p.Name)-len(nameToken)) > MaxTextBytes {
		return "", errTextTooLarge
	}
	return strings.ReplaceAll(text, nameToken, p.Name), nil
}

func (e *expander) writeFile(root source.Root, file source.File, outer chain) error {
	inner, err := outer.enter(file, e.search.MaxDepth)
	if err != nil {
		return err
	}
	text, err := file.Text()
	if err != nil {
		return err
	}
	if e.bytes += len(text); e.bytes > MaxTextBytes {
		return errTextTooLarge
	}
	number, warned := 0, false
	for line := range strings.Lines(text) {
		number++
		if token := unknownToken(line); token != "" && !warned {
			e.persona.warnf("%s:%d: %.60q stays as written; only %s is filled in", file.Path, number, token, nameToken)
			warned = true
		}
		malformed, err := e.writeLine(root, file, line, inner)
		if err != nil {
			return document.At(file.Path, number, err)
		}
		if malformed {
			e.persona.warnf("%s:%d: this include stays as written; the form is %s", file.Path, number, includeForm)
		}
	}
	return nil
}

func (e *expander) writeLine(root source.Root, from source.File, line string, outer chain) (malformed bool, err error) {
	for line != "" {
		before, comment, after := cutComment(line)
		line = after
		object, isInclude := directive(comment)
		if object == "" {
			before += comment
			malformed = malformed || isInclude
		}
		e.out.WriteString(before)
		if object != "" {
			if err := e.writeInclude(root, from, object, outer); err != nil {
				return false, err
			}
		}
	}
	return malformed, nil
}

// cutComment splits a line around its first comment, which runs to the end if it is not closed.
func cutComment(line string) (before, comment, after string) {
	start := strings.Index(line, "<!--")
	if start < 0 {
		return line, "", ""
	}
	end := len(line)
	if length := strings.Index(line[start:], "-->"); length >= 0 {
		end = start + length + len("-->")
		start += strings.LastIndex(line[start:end], "<!--")
	}
	return line[:start], line[start:end], line[end:]
}

// directive returns the JSON object of a well-formed include, and whether the comment tries to be one.
func directive(comment string) (object string, isInclude bool) {
	body, closed := strings.CutSuffix(strings.TrimPrefix(comment, "<!--"), "-->")
	rest, isInclude := strings.CutPrefix(strings.TrimSpace(body), "include")
	object = strings.TrimSpace(rest)
	separated := object != rest
	if isInclude && closed && separated && strings.HasPrefix(object, "{") && strings.HasSuffix(object, "}") {
		return object, true
	}
	return "", isInclude && (separated || object == "" || object[0] == '{' || object[0] == ':')
}

func (e *expander) writeInclude(root source.Root, from source.File, object string, outer chain) error {
	if e.includes++; e.includes > MaxIncludes {
		return fmt.Errorf("the instructions have more than %d includes", MaxIncludes)
	}
	var include Include
	if err := json.Unmarshal([]byte(object), &include); err != nil {
		return fmt.Errorf("broken include: %w; the form is %s", err, includeForm)
	}
	if err := include.check(); err != nil {
		return err
	}
	if include.File != "" {
		file, err := e.readShared(root, include.File)
		if err != nil {
			return err
		}
		return e.writeFile(root, file, outer)
	}
	entry, err := e.findIncluded(root, from, include.Persona)
	if err != nil {
		return err
	}
	file, err := e.readInstructions(entry, e.instructionFile)
	if err != nil {
		return err
	}
	return e.writeFile(entry.Root, file, outer)
}

// unknownToken returns the line's first {{...}} that is not the persona's name.
func unknownToken(line string) string {
	for {
		_, rest, opened := strings.Cut(line, "{{")
		inner, after, closed := strings.Cut(rest, "}}")
		if !opened || !closed {
			return ""
		}
		if token := "{{" + inner + "}}"; token != nameToken {
			return token
		}
		line = after
	}
}
