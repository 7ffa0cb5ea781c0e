package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// maxWalked bounds all the walks of one composition together.
const maxWalked = 2 * source.MaxFiles

// walk calls visit for the file at name, or for each file below it, with the path from name on.
// It leaves out what editors and version control put there.
func (c *composer) walk(root source.Root, name string, visit func(below string, file source.File) error) error {
	return c.walkExcept(root, name, isLitter, visit)
}

// walkExcept is walk with another choice of the names to leave out.
func (c *composer) walkExcept(root source.Root, name string, isLeftOut func(string) bool, visit func(below string, file source.File) error) error {
	var descend func(below string) error
	descend = func(below string) error {
		if c.walked++; c.walked > maxWalked || strings.Count(below, "/") >= document.MaxDepth {
			return fmt.Errorf("%s has too many files and folders, or a link that leads back into it", root.Join(name))
		}
		folder, err := c.reader.List(root, filepath.Join(name, below))
		if errors.Is(err, fs.ErrNotExist) {
			file, err := c.reader.Read(root, filepath.Join(name, below))
			if err != nil {
				return err
			}
			return visit(below, file)
		} else if err != nil {
			return err
		}
		for _, child := range folder.Names {
			if isLeftOut(child) {
				continue
			}
			if err := descend(filepath.Join(below, child)); err != nil {
				return err
			}
		}
		return nil
	}
	return descend("")
}

func isLitter(name string) bool {
	return name[0] == '.' || strings.HasSuffix(name, "~") || name == "__pycache__"
}

// cutMarkdown returns a file's name without ".md", in any letter case.
func cutMarkdown(name string) (stem string, ok bool) {
	extension := filepath.Ext(name)
	return strings.TrimSuffix(name, extension), strings.EqualFold(extension, ".md")
}

// addRules adds the rule at one of the entry's paths, or each rule in the folder there.
func (c *composer) addRules(entry Entry, path string) error {
	return c.addRulesAt(entry.Root, entry.file(path), entry.String())
}

func (c *composer) addRulesAt(root source.Root, path, owner string) error {
	return c.walk(root, path, func(below string, file source.File) error {
		name, ok := cutMarkdown(filepath.Base(file.Path))
		if !ok && below == "" {
			return fmt.Errorf("a rule is a .md file, unlike %s", file.Path)
		} else if !ok {
			c.warnIfMisnamed(file)
			return nil
		}
		if name == "RULE" { // a rule kept as a folder
			name = filepath.Base(filepath.Dir(file.Path))
		}
		if policy.Printable(name) != name {
			return fmt.Errorf("a rule cannot be named %q", name)
		}
		rule, err := parseRule(name, file)
		if err != nil {
			return err
		}
		if err := c.claim("rule", name, owner); err != nil {
			return err
		}
		if rule.Body, err = c.fillName(rule.Body); strings.TrimSpace(rule.Body) != "" {
			c.Rules = append(c.Rules, rule)
		}
		if c.ruleBytes += len(rule.Body); err != nil || c.ruleBytes > MaxTextBytes {
			return fmt.Errorf("%s: the rules come to more than %d MiB", file.Path, MaxTextBytes>>20)
		}
		return nil
	})
}

// ruleHead is a rule's front matter. Only paths has an effect: the rest is what other tools write there.
type ruleHead struct {
	Paths       globs           `json:"paths"`
	Name        document.Unread `json:"name"`
	Title       document.Unread `json:"title"`
	Description document.Unread `json:"description"`
	Tags        document.Unread `json:"tags"`
	Globs       document.Unread `json:"globs"`
	AlwaysApply document.Unread `json:"alwaysApply"`
	Trigger     document.Unread `json:"trigger"`
}

// globs is a list, or one string with commas.
type globs []string

// Split leaves the commas within braces alone.
func (globs) Split(text string) []string {
	depth := 0
	parts := strings.Split(strings.Map(func(r rune) rune {
		switch {
		case r == '{':
			depth++
		case r == '}':
			depth--
		case r == ',' && depth <= 0:
			return '\n'
		}
		return r
	}, text), "\n")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}

func parseRule(name string, file source.File) (harness.Rule, error) {
	text, err := file.Text()
	if err != nil {
		return harness.Rule{}, err
	}
	head, body, err := document.FrontMatter[ruleHead](file.Path, text)
	return harness.Rule{Name: name, Body: body, Paths: head.Paths}, err
}

// addAssets adds a skill or a command: a file or a folder, under the last element of its path.
func (c *composer) addAssets(entry Entry, kind, path string, assets *[]harness.Asset) error {
	name := filepath.Base(entry.file(path))
	if err := c.claim(kind, name, entry.String()); err != nil {
		return err
	}
	return c.walk(entry.Root, entry.file(path), func(below string, file source.File) error {
		*assets = append(*assets, assetOf(filepath.Join(name, below), file))
		return nil
	})
}

const skillFile = "SKILL.md"

// assetOf gives a skill's text as plain UTF-8, since codex passes over one with a byte order mark.
func assetOf(path string, file source.File) harness.Asset {
	if filepath.Base(path) == skillFile {
		if text, err := file.Text(); err == nil {
			file.Data = []byte(text)
		}
	}
	return harness.Asset{Path: path, Data: file.Data, Executable: file.Executable}
}

// addSkill warns of a skill that harnesses would pass over in silence.
func (c *composer) addSkill(entry Entry, path string) error {
	if err := c.addAssets(entry, "skill", path, &c.Skills); err != nil {
		return err
	}
	if folder, _ := c.reader.List(entry.Root, entry.file(path)); !folder.Has(skillFile) { // a file has no entries
		c.warnf("%s: the model may not get the skill %q; list each folder that has a %s", entry, path, skillFile)
	}
	return nil
}

// warnIfMisnamed warns of a file that was meant as a rule or a habit, and is left out for its ending.
func (c *composer) warnIfMisnamed(file source.File) {
	for _, ending := range []string{".mdc", ".markdown", ".md.txt", ".yaml", ".yml"} {
		if strings.HasSuffix(strings.ToLower(file.Path), ending) {
			c.warnf("%s is not read; rules and habits are .md files", file.Path)
		}
	}
}

// addSharedHabits adds the habits beside the persona, then those that the project has for all.
func (c *composer) addSharedHabits(entry Entry) error {
	roots := []source.Root{c.projectRoot(".personas")}
	if entry.Kind == KindPersona && entry.Root.Path != roots[0].Path {
		roots = slices.Insert(roots, 0, entry.Root)
	}
	for _, root := range roots {
		if err := c.addHabits(root, filepath.Join(sharedFolder, "habits")); err != nil {
			return err
		}
	}
	return nil
}

func (c *composer) addHabitsOf(entry Entry) error {
	if !entry.Folder.Has("habits") {
		return nil
	}
	return c.addHabits(entry.Root, entry.file("habits"))
}

// addHabits adds a folder of habits. Each replaces an earlier one of its name.
func (c *composer) addHabits(root source.Root, dir string) error {
	if _, err := c.reader.List(root, dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return c.walk(root, dir, func(_ string, file source.File) error {
		name, ok := cutMarkdown(filepath.Base(file.Path))
		if !ok || strings.EqualFold(name, "README") {
			c.warnIfMisnamed(file)
			return nil
		}
		text, err := file.Text()
		c.Habits.Files = slices.DeleteFunc(c.Habits.Files, func(h policy.HabitFile) bool { return h.Name == name })
		c.Habits.Files = append(c.Habits.Files, policy.HabitFile{Name: name, Path: file.Path, Data: []byte(text)})
		if file.Project {
			c.projectHabits = append(c.projectHabits, file.Path)
		}
		return err
	})
}
