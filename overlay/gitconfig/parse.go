package gitconfig

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// maxHeader bounds a section's header, which every key below it repeats.
const maxHeader = 4096

// Parse returns a file's settings in order. It follows no include.
func Parse(data []byte) ([]Entry, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than %d bytes", MaxSize)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("holds a NUL byte") // git would cut the key or value short there
	}
	p := parser{data: data, pos: len(data) - len(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")))}
	var entries []Entry
	for p.pos < len(data) {
		start, ok := p.pos, true
		switch c := p.next(); {
		case isSpace(c):
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			ok = p.header() && len(p.stem) <= maxHeader
		case isLetter(c):
			var entry Entry
			entry, ok = p.entry(c)
			entry.start, entry.end = start, p.pos
			entries = append(entries, entry)
		default:
			ok = false
		}
		if !ok {
			return nil, fmt.Errorf("bad syntax on line %d", 1+bytes.Count(data[:start], []byte("\n")))
		}
	}
	return entries, nil
}

type parser struct {
	data []byte
	pos  int
	stem string // "section." or "section.subsection."
}

// next reads CR LF, and the end of the file, as a line feed.
func (p *parser) next() byte {
	if p.pos == len(p.data) {
		return '\n'
	}
	if bytes.HasPrefix(p.data[p.pos:], []byte("\r\n")) {
		p.pos++
	}
	p.pos++
	return p.data[p.pos-1]
}

func (p *parser) skipLine() {
	for p.next() != '\n' {
		continue
	}
}

func (p *parser) header() bool {
	var section []byte
	c := p.next()
	for ; isKey(c) || c == '.'; c = p.next() {
		section = append(section, c)
	}
	p.stem = strings.ToLower(string(section)) + "."
	if c == ']' {
		return len(section) > 0
	}
	if !isSpace(c) {
		return false
	}
	for c != '\n' && isSpace(c) {
		c = p.next()
	}
	return c == '"' && p.subsection()
}

func (p *parser) subsection() bool {
	var name []byte
	for c := p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return false
		}
		name = append(name, c)
	}
	p.stem += string(name) + "."
	return p.next() == ']'
}

func (p *parser) entry(c byte) (entry Entry, ok bool) {
	var name []byte
	for ; isKey(c); c = p.next() {
		name = append(name, c)
	}
	for c == ' ' || c == '\t' {
		c = p.next()
	}
	entry = Entry{Key: p.stem + strings.ToLower(string(name)), Bare: c == '\n'}
	if c != '=' {
		return entry, entry.Bare
	}
	entry.Value, ok = p.value()
	return entry, ok
}

func (p *parser) value() (string, bool) {
	var value []byte
	quoted, kept := false, 0 // kept is the length without trailing blanks
	for {
		switch c := p.next(); {
		case c == '\n':
			return string(value[:kept]), !quoted
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(value[:kept]), true
		case !quoted && isSpace(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			escape := strings.IndexByte("tbn\\\"\n", p.next())
			if escape < 0 {
				return "", false
			}
			value = append(value, [...]string{"\t", "\b", "\n", `\`, `"`, ""}[escape]...)
		default:
			value = append(value, c)
		}
		kept = len(value)
	}
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isKey(c byte) bool    { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }
