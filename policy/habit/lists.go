package habit

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ack-run/policy"
	"ack-run/policy/command"
)

// maxEntries bounds one pattern, with its lists written out.
const maxEntries = 2000

// entry is one command or file pattern.
type entry struct {
	text      string
	exception bool
	isFile    bool // it began with filePrefix
}

// filePrefix begins an entry that names programs and scripts by their path in the workspace.
const filePrefix = "file:"

func (c *compiler) isList(name string) bool {
	return slices.ContainsFunc(c.sources, func(s Source) bool { _, ok := s.Lists[name]; return ok })
}

// each visits the entries of a pattern, with those of "$name" in its place. An error from visit is a mistake in that entry.
func (c *compiler) each(at place, texts []string, fix string, visit func(entry) error) {
	using, left, positive := c.source, maxEntries, false
	var walk func(at place, texts []string, outer entry, within []string)
	walk = func(at place, texts []string, outer entry, within []string) {
		for i := 0; i < len(texts) && c.mistake == nil; i++ {
			text, exception := strings.CutPrefix(strings.TrimSpace(texts[i]), "!")
			text, isFile := strings.CutPrefix(text, filePrefix)
			name, isList := strings.CutPrefix(text, "$")
			current := entry{text, outer.exception || exception, outer.isFile || isFile}
			switch left--; {
			case left < 0:
				c.fail(at.index(i), "use wildcards", "the lists come to more than %d entries", maxEntries)
			case isList && slices.Contains(within, name):
				c.fail(at.index(i), "name only what you add, as the other entries stay", "the list %q holds itself", name)
			case outer.exception && exception: // the exceptions of a list that is itself left out
			case isList:
				c.eachPartOf(at.index(i), name, func(part []string) { walk(place{"lists", name}, part, current, append(within, name)) })
			default:
				positive = positive || !current.exception
				if err := visit(current); err != nil {
					c.fail(at.index(i), fix, "%.200q: %w", text, err)
				}
			}
		}
	}
	walk(at, texts, entry{}, nil)
	if c.source = using; !positive {
		c.fail(at, `add what it should match; "*" is anything`, "it has only exceptions, so it matches nothing")
	}
}

// eachPartOf visits what each file adds to a list, with that file as the current one.
func (c *compiler) eachPartOf(at place, name string, visit func([]string)) {
	if !c.isList(name) {
		c.fail(at, policy.SuggestOrList(name, c.listNames()), "no list is named %.80q", name)
	}
	c.used[name] = true
	using := c.source
	for c.source = range c.sources {
		if source := &c.sources[c.source]; !c.strict || source.Required || strings.HasPrefix(source.Path, BuiltinFolder) {
			visit(source.Lists[name])
		}
	}
	c.source = using
}

func (c *compiler) listNames() (names []string) {
	for _, source := range c.sources {
		names = slices.AppendSeq(names, maps.Keys(source.Lists))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkListsAreUsed catches "test" for "tests", which would otherwise add to nothing.
func (c *compiler) checkListsAreUsed() {
	used := slices.Sorted(maps.Keys(c.used))
	for c.source = range c.sources {
		for _, name := range slices.Sorted(maps.Keys(c.sources[c.source].Lists)) {
			if near := policy.Suggest(name, used); !c.used[name] && near != "" {
				c.fail(place{"lists", name}, policy.SuggestOrList(name, used), "no habit uses the list %.80q", name)
			}
		}
	}
}

// commands matches an exec that one of its rules or files matches, and none of its exceptions.
type commands struct {
	rules, exceptions command.Set
	files             files
}

func (c *compiler) commandsOf(at place, texts []string) *commands {
	key := strconv.FormatBool(c.strict) + strings.Join(texts, "\x00")
	if texts == nil || c.commands[key] != nil {
		return c.commands[key]
	}
	list := &commands{}
	c.each(at, texts, `write one command as it is typed, such as "git push --force"`, func(e entry) error {
		if e.isFile {
			return list.files.add(e)
		}
		if strings.Contains(e.text, ", ") && !strings.ContainsAny(e.text, `'"`) {
			return errors.New("a comma does not separate commands here; give each an entry of its own in a list")
		}
		rule, err := command.ParseRule(e.text)
		if err == nil && e.exception {
			list.exceptions.Add(rule)
		} else if err == nil {
			list.rules.Add(rule)
		}
		return err
	})
	c.commands[key] = list
	return list
}

func (list *commands) find(exec *invocation) (command.Found, bool) {
	found, ok := list.rules.Find(exec.calls)
	for i, file := range exec.files {
		if file != "" && list.files.exceptions.match(file) {
			return command.Found{}, false
		} else if file != "" && !ok && list.files.globs.match(file) {
			found, ok = command.Found{Call: exec.calls[i]}, true
		}
	}
	if ok {
		_, excepted := list.exceptions.Find(exec.calls)
		ok = !excepted
	}
	return found, ok
}

// files is the same for paths in the workspace.
type files struct{ globs, exceptions globs }

func (c *compiler) filesOf(at place, texts []string) *files {
	if texts == nil {
		return nil
	}
	list := &files{}
	c.each(at, texts, `write it like "*.go", "docs/" or "src/**/*.ts"`, list.add)
	return list
}

func (list *files) add(e entry) error {
	if e.exception {
		return list.exceptions.add(e.text)
	}
	return list.globs.add(e.text)
}

func (list *files) has(path string) bool {
	return list.globs.match(path) && !list.exceptions.match(path)
}
