package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ack-run/overlay/source"
	"ack-run/policy"
)

const maxNameBytes = 100

// searchStep is one kind of entry, and the folders in which to look for it.
type searchStep struct {
	kind  Kind
	roots []source.Root
}

func (l *Library) personaSteps() []searchStep {
	return []searchStep{{KindPersona, l.personas}, {KindPersona, []source.Root{l.builtin}}}
}

func (l *Library) allSteps() []searchStep {
	return slices.Insert(l.personaSteps(), 1, searchStep{KindStack, l.catalogs})
}

// Find returns the persona of that name, else the stack, else the built-in persona.
func (l *Library) Find(name string) (Entry, error) { return l.find(name, l.allSteps()...) }

// FindStack returns the stack of that name.
func (l *Library) FindStack(name string) (Entry, error) {
	return l.find(name, searchStep{KindStack, l.catalogs})
}

// NotFoundError says that no persona, stack or recipe has the name.
type NotFoundError struct {
	Kind Kind
	Name string
	fix  string
}

func (e *NotFoundError) Error() string { return fmt.Sprintf("there is no %s %q", e.Kind, e.Name) }

// Hint suggests a similar name, or says how to list them all.
func (e *NotFoundError) Hint() string { return e.fix }

func (l *Library) find(name string, steps ...searchStep) (Entry, error) {
	missing := &NotFoundError{Kind: steps[0].kind, Name: name}
	if !validName(missing.Kind, name) {
		missing.fix = "a name is that of one folder, not a path, and starts with neither a dot nor a dash"
		return Entry{}, missing
	}
	for _, step := range steps {
		for _, root := range step.roots {
			if entry, err := l.open(step.kind, root, name); !errors.Is(err, fs.ErrNotExist) {
				return entry, err
			}
		}
	}
	var known []string
	for _, listed := range l.list(steps) {
		known = append(known, listed.Name)
	}
	if near := policy.Suggest(name, known); near != "" {
		missing.fix = fmt.Sprintf("did you mean %q?", near)
	} else if missing.Kind == kindRecipe {
		missing.fix = "a recipe is catalog/recipes/NAME/recipe.yaml, in the project or in ~/.config/ack-run"
	} else {
		missing.fix = `"ack-run --list" shows what there is`
	}
	return Entry{}, missing
}

func validName(kind Kind, name string) bool {
	parts := strings.Split(name, "/")
	if len(name) > maxNameBytes || policy.Printable(name) != name || len(parts) > 2 || len(parts) == 2 && kind != kindRecipe {
		return false
	}
	return !slices.ContainsFunc(parts, func(part string) bool { return part == "" || part[0] == '.' || part[0] == '-' })
}

// open returns fs.ErrNotExist for a folder that is not a persona, stack or recipe. A folder that was clearly
// meant to be one gives another error and ends the search, because the next match may have a weaker policy.
func (l *Library) open(kind Kind, root source.Root, name string) (Entry, error) {
	entry := Entry{Kind: kind, Name: name, Root: root}
	var err error
	if entry.Folder, err = l.reader.List(root, entry.file(".")); err != nil || entry.Folder.Has(kind.marker()) {
		return entry, err
	}
	stem, _, _ := strings.Cut(kind.marker(), ".")
	if near := similarName(entry.Folder, stem, ".md", ".md.txt", ".yaml", ".yml", ".yaml.txt"); near != "" {
		return entry, misnamed(entry, near, kind.marker())
	}
	for _, sign := range []string{likeSettings(entry.Folder), "CLAUDE.md", "GEMINI.md"} {
		if kind == KindPersona && entry.Folder.Has(sign) {
			return entry, &policy.HintError{
				Err: fmt.Errorf("%s has %s but no %s", entry.Path(), sign, DefaultInstructions),
				Fix: "create that file; it may be empty",
			}
		}
	}
	return entry, fs.ErrNotExist
}

// similarName returns a file of the folder that is stem plus one of the endings, in any letter case.
func similarName(folder source.Folder, stem string, endings ...string) string {
	for _, name := range folder.Names {
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.EqualFold(name, stem+ending) }) {
			return name
		}
	}
	return ""
}

func misnamed(entry Entry, name, want string) error {
	return &policy.HintError{Err: fmt.Errorf("%s would not be read", entry.Root.Join(entry.file(name))), Fix: "rename it to " + want}
}

// Listed is a row of the library's contents.
type Listed struct {
	Entry
	Shadowed bool  // an earlier row of its kind has the name
	Err      error // why it cannot be used
}

// List returns every persona and stack in search order.
func (l *Library) List() []Listed { return l.list(l.allSteps()) }

func (l *Library) list(steps []searchStep) []Listed {
	var rows []Listed
	taken, seen := map[string]bool{}, map[string]bool{}
	for _, step := range steps {
		for _, root := range step.roots {
			for _, row := range l.listRoot(step.kind, root) {
				if row.Err == nil && seen[row.Folder.Real] {
					continue
				}
				row.Shadowed = taken[row.String()]
				taken[row.String()], seen[row.Folder.Real] = true, true
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (l *Library) listRoot(kind Kind, root source.Root) []Listed {
	parent, err := l.reader.List(root, kind.parentFolder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []Listed{{Entry: Entry{Kind: kind, Root: root}, Err: err}}
	}
	var rows []Listed
	for _, name := range parent.Names {
		if !validName(kind, name) {
			continue
		}
		if entry, err := l.open(kind, root, name); !errors.Is(err, fs.ErrNotExist) {
			rows = append(rows, Listed{Entry: entry, Err: err})
		}
	}
	return rows
}
