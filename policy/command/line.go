package command

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// maxAliased is how many leading operands may be an alias: the sub-commands, and stray values before them.
const maxAliased = 8

// line is a call's arguments, sorted into options and operands.
type line struct {
	grammar  grammar
	options  []given
	operands []operand
}

// given is an option as a command line gives it, under its usual name.
type given struct {
	name     string
	value    string
	hasValue bool
	guessed  bool // the option is unknown, and value is merely the argument after it
	short    bool // it only stands for the options that it implies
}

type operand struct {
	text       string
	maybeValue bool // it follows an unknown option, whose value it may be
}

func parseLine(program string, args []string) line {
	l := line{grammar: grammarOf(program)}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			for _, rest := range args {
				l.operands = append(l.operands, operand{text: rest})
			}
			args = nil
		case program == "cargo" && len(l.operands) == 0 && strings.HasPrefix(arg, "+"): // a toolchain
		case len(arg) < 2 || arg[0] != '-':
			l.addOperand(arg)
		case arg[1] == '-':
			args = l.addLong(arg, args)
		case l.grammar.singleDash && len(arg) > 2:
			args = l.addLong("-"+arg, args)
		default:
			args = l.addBundle(arg[1:], args)
		}
	}
	l.applyAliases()
	if program == "git" && len(l.operands) > 0 && l.operands[0].text == "push" {
		l.readRefspecs()
	}
	return l
}

func (l *line) addOperand(text string) {
	n := len(l.options)
	maybeValue := n > 0 && l.options[n-1].guessed && l.options[n-1].value == text
	if l.grammar.own != nil {
		// Every option of the program's own that takes a value is known, so this is the sub-command.
		l.grammar.options, l.grammar.own, maybeValue = l.grammar.own(text), nil, false
	}
	l.operands = append(l.operands, operand{text, maybeValue})
}

// addLong reads "--name" or "--name=value", and returns the arguments that are left.
func (l *line) addLong(arg string, rest []string) []string {
	spelling, value, attached := strings.Cut(arg, "=")
	o := l.grammar.lookUp(spelling)
	if !attached {
		return l.addDetached(o, rest)
	}
	l.add(o, given{value: value, hasValue: true})
	if o.value == valueUnknown {
		l.operands = append(l.operands, operand{value, true})
	}
	return rest
}

// addBundle reads "-abc", and returns the arguments that are left.
func (l *line) addBundle(letters string, rest []string) []string {
	for {
		_, size := utf8.DecodeRuneInString(letters)
		o := l.grammar.lookUp("-" + letters[:size])
		switch letters = letters[size:]; {
		case letters == "":
			return l.addDetached(o, rest)
		case o.value == valueRequired || o.value == valueAttached || letters[0] == '=':
			l.add(o, given{value: strings.TrimPrefix(letters, "="), hasValue: true})
			return rest
		}
		l.add(o, given{})
	}
}

// addDetached adds an option whose value, if it has one, is the next argument.
func (l *line) addDetached(o option, rest []string) []string {
	switch {
	case len(rest) > 0 && o.value == valueRequired:
		l.add(o, given{value: rest[0], hasValue: true})
		return rest[1:]
	case len(rest) > 0 && o.value == valueUnknown && !strings.HasPrefix(rest[0], "-"):
		l.add(o, given{value: rest[0], hasValue: true, guessed: true})
	default:
		l.add(o, given{})
	}
	return rest
}

func (l *line) add(o option, g given) {
	g.name = o.name
	if o.implies != "" {
		g.short = !strings.HasPrefix(o.name, "--")
		for name := range strings.SplitSeq(o.implies, ",") {
			l.options = append(l.options, given{name: name})
		}
	}
	l.options = append(l.options, g)
}

// applyAliases gives sub-commands and the words after them their usual names.
func (l *line) applyAliases() {
	for entry := range strings.FieldsSeq(l.grammar.aliases) {
		names := strings.Split(entry, "|")
		for _, name := range names[1:] {
			words := strings.Split(name, "+")
			for at := 0; at < maxAliased && at+len(words) <= len(l.operands); at++ {
				if slices.EqualFunc(l.operands[at:at+len(words)], words, func(o operand, word string) bool { return o.text == word }) {
					l.operands = slices.Replace(l.operands, at, at+len(words), operand{names[0], l.operands[at].maybeValue})
				}
			}
		}
	}
}

// readRefspecs reads git push's "+src:dst" as --force and ":dst" as --delete, each of the branch dst.
func (l *line) readRefspecs() {
	for i := 2; i < len(l.operands); i++ {
		spec, forced := strings.CutPrefix(l.operands[i].text, "+")
		if forced {
			l.options = append(l.options, given{name: "--force"})
		}
		if source, target, ok := strings.Cut(spec, ":"); ok && target != "" {
			if source == "" {
				l.options = append(l.options, given{name: "--delete"})
			}
			spec = target
		}
		l.operands[i].text = strings.TrimPrefix(spec, "refs/heads/")
	}
}

func (l *line) has(names ...string) bool {
	return slices.ContainsFunc(l.options, func(g given) bool { return slices.Contains(names, g.name) })
}

func (l *line) operandTexts() []string {
	texts := make([]string, len(l.operands))
	for i, o := range l.operands {
		texts[i] = o.text
	}
	return texts
}
