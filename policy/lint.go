package policy

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Lint warns of entries that are valid, but very likely not what their author meant, so that they
// match nothing. exists tells whether the host has a path. Layers.Check must have passed.
func (l Layers) Lint(places Places, exists func(path string) bool) (warnings []string) {
	for _, layer := range []linter{
		{policy: l.Root, owner: "root's policy", forManyMachines: true},
		{policy: l.Persona, owner: "the persona"},
		{policy: l.Flags, owner: "the flags", readsMustExist: true},
	} {
		layer.places, layer.exists = places, exists
		warnings = append(warnings, layer.warnings()...)
	}
	return warnings
}

type linter struct {
	policy          Policy
	owner           string
	forManyMachines bool // it may well name a folder that this machine lacks
	readsMustExist  bool // it is written for this launch, so a missing path is most likely a typo
	places          Places
	exists          func(path string) bool
}

const oneEach = "it is one entry, and not a list; write each as an entry of its own"

func (l linter) warnings() (warnings []string) {
	lists := l.policy.lists()
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		for _, entry := range lists[key] {
			if problem := l.problem(key, entry); problem != "" {
				warnings = append(warnings, Printable(fmt.Sprintf("%s %.200q of %s: %s", key, entry, l.owner, problem)))
			}
		}
	}
	return warnings
}

// problem leaves out tools and network, where such an entry is an error.
func (l linter) problem(key, entry string) string {
	switch section, _, _ := strings.Cut(key, "."); section {
	case "paths", "undo", "sockets":
		problem := l.pathProblem(strings.TrimPrefix(entry, "!"))
		if problem == "" && l.readsMustExist && key == "paths.read" {
			isSaved := strings.HasPrefix(entry, "./") // for all worktrees, and this one may lack it
			if path, isPath := (Allowance{AllowRead, entry}).PathIn(l.places); isPath && !isSaved && !l.exists(path) {
				return "there is no such file"
			}
		}
		return problem
	case "env", "mcpServers":
		if _, err := path.Match(entry, ""); err != nil && section == "env" {
			return `it matches no name, because a "[" is not closed or it ends with a backslash`
		} else if strings.ContainsAny(entry, ",;|") {
			return oneEach
		}
	case "commands":
		if program, _, _ := strings.Cut(entry, " "); strings.ContainsAny(program, ",;") || strings.Contains(entry, ", ") && !strings.ContainsAny(entry, `'"`) {
			return oneEach
		}
	}
	return ""
}

func (l linter) pathProblem(entry string) string {
	problem := l.spellingProblem(entry)
	if problem == "" && strings.HasPrefix(entry, "/") {
		return l.rootProblem(entry)
	}
	if problem != "" && l.has(entry) { // an odd name, but the real one
		return ""
	}
	return problem
}

// has reports whether an entry without wildcards names something. A bare name is looked for at the workspace's top.
func (l linter) has(entry string) bool {
	name, fixed := unescape(entry)
	if !fixed || name == "" {
		return false
	}
	origin, rest := splitOrigin(name, l.places)
	if origin == "" {
		origin = l.places.Workspace
	}
	return l.exists(path.Join(origin, rest))
}

func (l linter) spellingProblem(entry string) string {
	inBraces := 0
	for i := 0; i < len(entry); i++ {
		switch c := entry[i]; {
		case c == '\\' && i+1 < len(entry) && strings.IndexByte(`[]{}\,;!# ?`, entry[i+1]) < 0:
			return `a backslash only escapes the next character; write a glob, with "/" between folders`
		case c == '\\':
			i++
		case c == '{' || c == '[':
			inBraces++
		case c == '}' || c == ']':
			inBraces--
		case (c == ',' || c == ';' || c == '|') && inBraces == 0:
			return oneEach
		}
	}
	words := strings.Fields(entry)
	switch first, last := entry[0], entry[len(entry)-1]; {
	case first == last && (first == '"' || first == '\''):
		return "its quotes count as part of the name"
	case first == '^' || last == '$':
		return "it is a glob, and not a regular expression"
	case strings.Contains(entry, " #"):
		return `"#" starts no comment inside an entry`
	case last == ')' && (strings.HasPrefix(entry, "Read(") || strings.HasPrefix(entry, "Edit(") || strings.HasPrefix(entry, "Write(")):
		return "write the path alone, without a tool's name around it"
	case len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(word, "*") && !l.has(word) }):
		return oneEach
	}
	return ""
}

// rootProblem finds an absolute path that is meant as in .gitignore, where a leading slash is the project's top.
func (l linter) rootProblem(entry string) string {
	p, err := parsePattern(entry, l.places)
	if err != nil {
		return ""
	}
	top, _, _ := strings.Cut(p.base[1:], "/")
	switch {
	case p.base == "/" && (len(p.parts) != 1 || !strings.Contains(p.parts[0].glob, ".")): // "/" and "/**/x" are meant; "/*.pem" is not
		return ""
	case p.base == "/", !l.forManyMachines && !l.exists("/"+top), l.exists(l.places.Workspace+p.base) && !l.exists(p.base):
		return fmt.Sprintf(`a leading "/" is the machine's root, where nothing matches; for the workspace's top, write %q`, "."+entry)
	}
	return ""
}
