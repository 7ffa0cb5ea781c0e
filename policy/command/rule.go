package command

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const maxRuleBytes = 4096

// Rule is an entry of commands.deny. It matches a call of the same program and sub-command that has
// all of the rule's options, in any spelling and order, and its operands in order.
type Rule struct {
	text    string
	program string
	line    line
}

// ParseRule reads a command line with the shell's quoting. In any word, "*" stands for any text.
func ParseRule(text string) (Rule, error) {
	if len(text) > maxRuleBytes {
		return Rule{}, fmt.Errorf("it is longer than %d bytes", maxRuleBytes)
	}
	words, err := Split(text)
	if err != nil {
		return Rule{}, err
	}
	for len(words) > 1 && words[len(words)-1] == "*" { // further arguments always match
		words = words[:len(words)-1]
	}
	switch {
	case len(words) == 0 || words[0] == "":
		return Rule{}, errors.New("it names no program")
	case strings.HasPrefix(words[0], "-") || strings.Contains(words[0], "="):
		return Rule{}, errors.New("it must begin with a program's name")
	case strings.Contains(words[0], ",") && !strings.Contains(words[0], "{"):
		return Rule{}, errors.New("a comma does not separate commands here; give each an entry of its own in the list")
	case strings.HasSuffix(text, ":*") || strings.Contains(words[0], "("):
		return Rule{}, errors.New(`write the command as it is typed, such as "git push"; further arguments always match`)
	}
	program := path.Base(words[0])
	return Rule{text: text, program: program, line: parseLine(stem(program), words[1:])}, nil
}

func (r *Rule) String() string { return r.text }

// Match returns the first rule that matches one of the calls, or nil.
func Match(rules []Rule, calls []Call) *Rule {
	for _, call := range calls {
		var parsed *line
		for i := range rules {
			if !rules[i].names(call.name()) {
				continue
			}
			if parsed == nil {
				parsed = new(parseLine(stem(call.name()), call.Args))
			}
			if rules[i].matchesOptions(parsed) && rules[i].matchesOperands(parsed) {
				return &rules[i]
			}
		}
	}
	return nil
}

func (r *Rule) names(program string) bool {
	if wildcard(r.program, program) || wildcard(r.program, stem(program)) {
		return true
	}
	// "python3" means every python, but "deploy.sh" does not mean "deploy.py".
	return path.Ext(r.program) == "" && stem(r.program) == stem(program)
}

func (r *Rule) matchesOptions(l *line) bool {
	for _, want := range r.line.options {
		found := slices.ContainsFunc(l.options, func(g given) bool {
			return wildcard(want.name, g.name) && (!want.hasValue || want.guessed || g.hasValue && wildcard(want.value, g.value))
		})
		if !found && !want.short {
			return false
		}
	}
	return true
}

// matchesOperands finds the rule's operands in order. Before a word of the sub-command, only what
// may be an option's value can be passed over.
func (r *Rule) matchesOperands(l *line) bool {
	wanted, next := r.line.operands, 0
	for _, o := range l.operands {
		switch {
		case next == len(wanted):
			return true
		case wildcard(wanted[next].text, o.text) || samePath(wanted[next].text, o.text):
			next++
		case next < l.grammar.depth && !o.maybeValue && !wanted[next].maybeValue:
			return false
		}
	}
	return next == len(wanted)
}

// samePath ignores a leading "./" and a trailing "/".
func samePath(a, b string) bool { return a != "" && b != "" && path.Clean(a) == path.Clean(b) }

// wildcard matches text against a pattern in which "*" stands for any text, slashes included.
func wildcard(pattern, text string) bool {
	prefix, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return prefix == text
	}
	text, ok := strings.CutPrefix(text, prefix)
	for ok {
		var piece string
		if piece, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(text, piece)
		}
		_, text, ok = strings.Cut(text, piece)
	}
	return false
}
