package harness

import (
	"cmp"
	"slices"
	"strings"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

// grammar is what must be known of a harness's command line to take flags out of it.
// A flag that is in none of the lists takes one value.
type grammar struct {
	Aliases  []string `json:"aliases"`  // "-m=--model"
	Switches []string `json:"switches"` // take no value
	Lists    []string `json:"lists"`    // take every word up to the next flag
	Keyed    []string `json:"keyed"`    // take KEY=VALUE, and collide only when the keys are equal
	Repeated []string `json:"repeated"` // add up, and never collide

	Modes     []string `json:"modelSubcommands"` // talk to the model; flags go after them
	Utilities []string `json:"subcommands"`      // the others, which get the caller's arguments alone

	ChoosesMode []string `json:"permissionModes"`   // choose how the harness asks for permission
	Removed     []string `json:"removed"`           // cannot work in a run, such as that for the harness's own sandbox
	Refused     []string `json:"refused"`           // turn off the persona or the hooks, and also something that is not safe to leave on
	DropsText   []string `json:"dropsInstructions"` // keep the harness from reading the persona's text
	// Controlled could lift the policy or the injection, so strict mode removes them.
	// "--config:KEY" stands for a keyed flag with a key that starts so.
	Controlled []string `json:"strictRemoves"`
}

// words lets a built-in Definition write a list as one string.
func words(list string) []string { return strings.Fields(list) }

func hasWord(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// argument is a flag with its values, or a word that is no flag.
type argument struct {
	flag  string // in its usual spelling
	key   string
	words []string
}

// value is the flag's first value.
func (a argument) value() string {
	if len(a.words) > 1 {
		return a.words[1]
	}
	if !strings.HasPrefix(a.words[0], "--") {
		return strings.TrimPrefix(a.words[0][min(2, len(a.words[0])):], "=")
	}
	_, value, _ := strings.Cut(a.words[0], "=")
	return value
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

func (g grammar) parse(words []string) []argument {
	var args []argument
	for len(words) > 0 {
		if words[0] == "--" {
			return append(args, argument{words: words})
		}
		arg := g.next(words)
		args, words = append(args, arg), words[len(arg.words):]
	}
	return args
}

func (g grammar) next(words []string) argument {
	if !isFlag(words[0]) {
		return argument{words: words[:1]}
	}
	name, _, joined := strings.Cut(words[0], "=")
	if short := words[0][:2]; short != "--" && g.alias(short) != "" && !slices.Contains(g.Switches, g.alias(short)) {
		name, joined = short, len(words[0]) > 2
	}
	arg := argument{flag: cmp.Or(g.alias(name), name)}
	end := 1
	for !joined && !slices.Contains(g.Switches, arg.flag) && end < len(words) && !isFlag(words[end]) && (end == 1 || slices.Contains(g.Lists, arg.flag)) {
		end++
	}
	arg.words = words[:end]
	if slices.Contains(g.Keyed, arg.flag) {
		key, _, _ := strings.Cut(arg.value(), "=")
		arg.key = strings.NewReplacer(`"`, "", "'", "", " ", "").Replace(key)
	}
	return arg
}

func (g grammar) alias(name string) string {
	for _, pair := range g.Aliases {
		if usual, ok := strings.CutPrefix(pair, name+"="); ok {
			return usual
		}
	}
	return ""
}

// collide reports whether two flags set the same thing. For an unknown program, only long flags can be
// compared.
func (g grammar) collide(a, b argument) bool {
	same := a.flag == b.flag && a.key == b.key && strings.HasPrefix(a.flag, "--") && !slices.Contains(g.Repeated, a.flag)
	return same || slices.Contains(g.ChoosesMode, a.flag) && slices.Contains(g.ChoosesMode, b.flag)
}

// without returns lower, less the flags that higher sets too.
func (g grammar) without(lower, higher []argument) []argument {
	var kept []argument
	for _, arg := range lower {
		i := slices.IndexFunc(higher, func(other argument) bool { return g.collide(arg, other) })
		if i < 0 {
			kept = append(kept, arg)
		} else if g.Switches == nil && higher[i].value() == "" && len(arg.words) > 1 {
			// The caller's use of this flag has no value, so the word that follows it here is not a value either.
			kept = append(kept, argument{words: arg.words[1:]})
		}
	}
	return kept
}

func (g grammar) isControlled(arg argument) bool {
	return slices.ContainsFunc(g.Controlled, func(entry string) bool {
		flag, key, _ := strings.Cut(entry, ":")
		return flag == arg.flag && strings.HasPrefix(arg.key, key)
	})
}

func flatten(args []argument) []string {
	var words []string
	for _, arg := range args {
		words = append(words, arg.words...)
	}
	return words
}

// readArguments parses the defaults and the caller's arguments, and filters both in strict mode.
func (r *run) readArguments() {
	for _, list := range r.brief.Defaults {
		args := r.Flags.parse(list)
		r.defaults = append(r.Flags.without(r.defaults, args), args...)
	}
	r.user = r.Flags.parse(r.brief.Args)
	if r.Known() {
		r.explainWideningFlags()
	}
	if r.plan.Strict {
		r.removeControlled()
	}
	for _, arg := range r.take(named(strings.Join(r.Flags.Removed, " "))) {
		r.warn("%s is left out, as %s cannot work with it in a run", arg.flag, r.name)
	}
	for _, arg := range r.given(strings.Join(r.Flags.Refused, " ")) {
		r.refuse("launch without it", "%s would turn off what ack-run gives %s: the persona, undo steps and notices", arg.flag, r.name)
	}
}

func (r *run) removeControlled() {
	var names []string // without their values, which may be secret
	for _, arg := range r.take(r.Flags.isControlled) {
		names = append(names, strings.TrimSpace(arg.flag+" "+arg.key))
	}
	if names != nil {
		r.warn("strict mode removed %s from the arguments of %s", strings.Join(names, ", "), r.name)
	}
}

// take removes arguments from the defaults and from the caller's, and returns them in that order.
func (r *run) take(matches func(argument) bool) []argument {
	taken := slices.DeleteFunc(slices.Concat(r.defaults, r.user), func(arg argument) bool { return !matches(arg) })
	r.defaults, r.user = slices.DeleteFunc(r.defaults, matches), slices.DeleteFunc(r.user, matches)
	return taken
}

func named(flags string) func(argument) bool {
	return func(arg argument) bool { return hasWord(flags, arg.flag) }
}

// given returns the uses of a flag among the defaults and the caller's arguments, the strongest last.
func (r *run) given(flags string) []argument {
	return slices.DeleteFunc(slices.Concat(r.defaults, r.user), func(arg argument) bool { return !hasWord(flags, arg.flag) })
}

// flag adds flags of the adapter's. A value is joined by "=", so that no flag takes the prompt for one.
func (r *run) flag(words ...string) { r.flags = append(r.flags, r.Flags.parse(words)...) }

// commandLine joins the defaults, the adapter's flags and the caller's arguments. Where two collide, the later
// one wins.
func (r *run) commandLine() []string {
	user := r.user
	if len(user) > 0 && slices.Contains(r.Flags.Utilities, user[0].words[0]) {
		return slices.Concat(r.program, flatten(user))
	}
	var mode []argument
	if len(user) > 0 && slices.Contains(r.Flags.Modes, user[0].words[0]) {
		mode, user = user[:1], user[1:]
	}
	defaults := r.Flags.without(r.Flags.without(r.defaults, r.flags), user)
	// The adapter's flags come after the defaults, so that a list-valued flag there cannot swallow the
	// caller's prompt.
	return slices.Concat(r.program, flatten(slices.Concat(mode, defaults, r.Flags.without(r.flags, user), user)))
}

// showNamed lets the harness read the files that the caller's own flags name, such as --settings FILE.
func (r *run) showNamed(flags string) {
	for _, arg := range r.user {
		if !hasWord(flags, arg.flag) {
			continue
		}
		path := from(r.plan.Command.Dir, arg.value())
		if !policy.Within(path, r.plan.Places.Workspace) {
			r.showOutside(path)
		}
	}
}

// namedText reads the file that a flag names. Only the caller may name one outside the project.
func (r *run) namedText(arg argument) string {
	path := r.real(from(r.plan.Command.Dir, arg.value()))
	if !slices.Contains(r.brief.Args, arg.words[len(arg.words)-1]) && !policy.Within(path, r.plan.Places.Workspace) {
		r.refuse("include the text in the persona", "the persona's %s names %q, outside the project", arg.flag, path)
		return ""
	}
	data, err := config.Read(path)
	r.check(err)
	return string(data)
}
