package policy

import (
	"errors"
	"fmt"
	"math/bits"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	globChars = `*?[]{}\`

	maxPatternBytes  = 4096
	maxPatternParts  = 32 // a set of positions in a pattern fits one word
	maxPatternBraces = 4  // the cost of a match doubles with each group
)

// pattern is one entry of a path list. It covers what it matches and everything below that.
type pattern struct {
	text       string
	exception  bool
	folderOnly bool

	// base is the fixed folder or file that the pattern begins with. It is empty for a floating
	// pattern, such as "*.key", which the manual calls an any-depth entry.
	base  string
	parts []part
}

// part is a glob for one component, or "**" for any number of them.
type part struct {
	glob           string
	prefix, suffix string // what every match begins and ends with
}

func parsePattern(text string, places Places) (pattern, error) {
	p := pattern{text: text}
	body, exception := strings.CutPrefix(text, "!")
	if err := checkPatternText(body); err != nil {
		return p, err
	}
	p.exception, p.folderOnly = exception, strings.HasSuffix(body, "/")
	p.base, body = splitOrigin(body, places)
	for name := range strings.SplitSeq(body, "/") {
		if err := p.add(name); err != nil {
			return p, err
		}
	}
	if last := len(p.parts) - 1; last >= 0 && p.parts[last].glob == "**" {
		p.parts = p.parts[:last]
	}
	if p.floats() && len(p.parts) == 0 {
		p.base = places.Workspace
	}
	if len(p.parts) > maxPatternParts {
		return p, fmt.Errorf("more than %d components follow its first wildcard", maxPatternParts)
	}
	return p, nil
}

func checkPatternText(body string) error {
	switch {
	case body == "":
		return errors.New("it is empty")
	case len(body) > maxPatternBytes:
		return fmt.Errorf("it is longer than %d bytes", maxPatternBytes)
	case strings.ContainsRune(body, 0):
		return errors.New("it holds a NUL")
	case strings.TrimSpace(body) != body:
		return errors.New(`it begins or ends with white space; write "[ ]" for a space that is part of the name`)
	case body[0] == '$':
		return errors.New(`variables are not expanded; write "~/" for the home and "./" for the workspace`)
	case body[0] == '~' && strings.Index(body, "/") > 1:
		return errors.New(`only "~/" is expanded; write another user's home in full`)
	case strings.Count(body, "{") > maxPatternBraces:
		return fmt.Errorf("it has more than %d {...} groups", maxPatternBraces)
	}
	return nil
}

// splitOrigin returns the folder that a pattern is relative to, if any, and the rest of it.
func splitOrigin(body string, places Places) (origin, rest string) {
	first, rest, _ := strings.Cut(body, "/")
	switch {
	case first == "":
		return "/", rest
	case first == "~":
		return places.Home, rest
	case first == "**", rest == "" && first != "." && first != "..":
		return "", body
	}
	return places.Workspace, body
}

// add appends one component, to the base for as long as the pattern is fixed.
func (p *pattern) add(name string) error {
	literal, fixed := unescape(name)
	switch {
	case name == "" || name == ".":
	case !doublestar.ValidatePattern(name):
		return errors.New(`it is not a valid glob: close each "[" and "{" before the next "/", or put a backslash before it`)
	case fixed && !p.floats() && len(p.parts) == 0:
		p.base = path.Join(p.base, literal)
	case name == "..":
		return errors.New(`".." cannot follow a wildcard`)
	case name == "**" && (len(p.parts) == 0 && p.floats() || len(p.parts) > 0 && p.parts[len(p.parts)-1].glob == "**"):
	default:
		p.parts = append(p.parts, newPart(name))
	}
	return nil
}

// unescape returns the one name that a glob matches, if it has no wildcard.
func unescape(glob string) (name string, fixed bool) {
	var literal []byte
	for i := 0; i < len(glob); i++ {
		if glob[i] == '\\' && i+1 < len(glob) {
			i++
		} else if strings.IndexByte("*?[{", glob[i]) >= 0 {
			return "", false
		}
		literal = append(literal, glob[i])
	}
	return string(literal), true
}

// EscapePath returns the pattern text that matches exactly this path or name.
func EscapePath(name string) string {
	var text []byte
	for i := range len(name) {
		switch {
		case name[i] == ' ' && i == len(name)-1:
			text = append(text, "[ ]"...)
		case strings.IndexByte(globChars, name[i]) >= 0:
			text = append(text, '\\', name[i])
		default:
			text = append(text, name[i])
		}
	}
	return string(text)
}

// FlagPath turns the value of --allow-path or --allow-read into a pattern. A relative path starts
// at dir, as it does in the shell. A name alone stays an any-depth entry; see AnchorName.
func FlagPath(value, dir string) string {
	if origin, _ := splitOrigin(value, Places{Workspace: "."}); origin != "." || value == "" {
		return value
	}
	return EscapePath(dir) + "/" + strings.TrimPrefix(value, "./")
}

// AnchorName turns a plain name that the user has typed into a relative path. As a pattern, it would match at any depth.
func AnchorName(value string) string {
	p, err := parsePattern(value, anyPlaces())
	if _, fixed := unescape(value); err != nil || !fixed || p.exception || !p.floats() {
		return value
	}
	return "./" + value
}

func newPart(glob string) part {
	first := strings.IndexAny(glob, globChars)
	if first < 0 {
		return part{glob: glob, prefix: glob}
	}
	return part{glob: glob, prefix: glob[:first], suffix: glob[strings.LastIndexAny(glob, globChars)+1:]}
}

func (p *part) matches(name string) bool {
	if !strings.HasPrefix(name, p.prefix) || !strings.HasSuffix(name, p.suffix) {
		return false
	}
	switch p.glob[len(p.prefix) : len(p.glob)-len(p.suffix)] {
	case "":
		return len(name) == len(p.glob)
	case "*":
		return len(name) >= len(p.prefix)+len(p.suffix)
	}
	return doublestar.MatchUnvalidated(p.glob, name)
}

// longestLiteral returns text that is a part of every path that the pattern matches.
func (p *pattern) longestLiteral() string {
	longest := p.base
	for _, part := range p.parts {
		plain := part.glob[:strings.IndexAny(part.glob+"[", `[{\`)]
		for literal := range strings.FieldsFuncSeq(plain, func(r rune) bool { return r == '*' || r == '?' }) {
			if len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}

func (p *pattern) floats() bool { return p.base == "" }

// subject is a path to match. A floating pattern may begin only at a component whose first byte lies
// in [from, to), which keeps it from matching the folders above the workspace.
type subject struct {
	path     string
	isDir    bool
	from, to int
}

// coverage says where a pattern matches a subject, in byte offsets of its path.
type coverage struct {
	start       int  // where the shallowest match of a floating pattern begins
	first, last int  // where the shallowest and the deepest match end; 0 when there is none
	leads       bool // the subject is a folder on the way to a possible match
}

func (h coverage) found() bool { return h.first > 0 }

func (p *pattern) match(s subject) coverage {
	if p.floats() {
		return p.matchAnywhere(s)
	}
	rest, ok := Below(s.path, p.base)
	switch {
	case !ok:
		return coverage{leads: s.isDir && Within(p.base, s.path)}
	case len(p.parts) > 0:
		return p.matchFrom(s, len(s.path)-len(rest))
	case p.folderOnly && rest == "" && !s.isDir:
		return coverage{}
	}
	return coverage{first: len(p.base), last: len(p.base)}
}

func (p *pattern) matchAnywhere(s subject) coverage {
	var all coverage
	for at := s.from; at < s.to; at = componentEnd(s.path, at) + 1 {
		if !strings.HasPrefix(s.path[at:], p.parts[0].prefix) {
			continue
		}
		one := p.matchFrom(s, at)
		if !all.found() && (one.found() || one.leads && !all.leads) {
			all.start, all.first = at, one.first
		}
		all.last, all.leads = max(all.last, one.last), all.leads || one.leads
	}
	return all
}

// matchFrom runs the parts over the components from offset at. Bit i of the state is set while the
// components so far can be matched by the parts before i, so the path is read only once.
func (p *pattern) matchFrom(s subject, at int) coverage {
	var h coverage
	done := uint64(1) << len(p.parts)
	state := p.reach(0)
	for at < len(s.path) && state != 0 {
		end := componentEnd(s.path, at)
		state = p.step(state, s.path[at:end])
		if state&done != 0 && (!p.folderOnly || s.isDir || end < len(s.path)) {
			h.last = end
			if h.first == 0 {
				h.first = end
			}
		}
		state &^= done
		at = end + 1
	}
	h.leads = s.isDir && state != 0
	return h
}

// step advances the state by one component.
func (p *pattern) step(state uint64, name string) (next uint64) {
	for ; state != 0; state &= state - 1 {
		if i := bits.TrailingZeros64(state); p.parts[i].glob == "**" {
			next |= p.reach(i)
		} else if p.parts[i].matches(name) {
			next |= p.reach(i + 1)
		}
	}
	return next
}

// reach returns the state bit for part i. If that part is "**", which may match nothing, it adds the next bit.
func (p *pattern) reach(i int) uint64 {
	if i < len(p.parts) && p.parts[i].glob == "**" {
		return 3 << i
	}
	return 1 << i
}

func componentEnd(path string, at int) int {
	if n := strings.IndexByte(path[at:], '/'); n >= 0 {
		return at + n
	}
	return len(path)
}

// patterns is a path list. An exception takes back what the entries before it cover, but a floating
// one opens nothing inside a folder that such an entry covers.
type patterns []pattern

// find returns the entry that covers s most deeply, and where its match ends. With passing set,
// it leaves out an entry when s is a folder on the way to one of its exceptions.
func (list patterns) find(s subject, passing bool) (found *pattern, end int) {
	for i := range list {
		if p := &list[i]; !p.exception {
			if h := p.match(s); h.last > end && !list[i+1:].lifts(s, h, passing) {
				found, end = p, h.last
			}
		}
	}
	return found, end
}

// lifts reports whether one of the list's exceptions takes back a match. A floating exception that
// begins inside the matched folder does not.
func (list patterns) lifts(s subject, covered coverage, passing bool) bool {
	for i := range list {
		if p := &list[i]; p.exception {
			if h := p.match(s); (h.found() || passing && h.leads) && h.start < covered.first {
				return true
			}
		}
	}
	return false
}

// depth is where the deepest match that covers s ends, or 0.
func (list patterns) depth(s subject) int {
	_, end := list.find(s, false)
	return end
}

// leadsTo reports whether s is a folder on the way to something that the list may cover.
func (list patterns) leadsTo(s subject) bool {
	for i := range list {
		if p := &list[i]; !p.exception && p.match(s).leads {
			return true
		}
	}
	return false
}

// reaches reports whether the list may cover dir or anything below it.
func (list patterns) reaches(dir string, floating bool) bool {
	s := subject{path: dir, isDir: true}
	return list.depth(s) > 0 || list.leadsTo(s) ||
		floating && slices.ContainsFunc(list, func(p pattern) bool { return p.floats() && !p.exception })
}

// treatsAlike reports whether the list is sure to say the same of all that lies below two folders.
func (list patterns) treatsAlike(a, b subject) bool {
	for i := range list {
		p := &list[i]
		inA, inB := p.match(a), p.match(b)
		if inA.leads || inB.leads || inA.found() != inB.found() {
			return false
		}
		// Where a floating pattern matches, its depth against the others decides.
		if p.floats() && (inA.found() || a.floatsBelow() != b.floatsBelow()) {
			return false
		}
	}
	return true
}

// floatsBelow reports whether a floating pattern may begin below the subject.
func (s subject) floatsBelow() bool { return s.to > len(s.path) }
