package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// Settings is persona.json, and any file that it includes.
type Settings struct {
	Schema      string `json:"$schema"`
	Name        string `json:"name"`
	Description string `json:"description"`

	Include  []Include           `json:"include"`
	Recipes  []string            `json:"recipes"`
	Defaults map[string][]string `json:"defaults"`

	MCPServers map[string]Server `json:"mcpServers"`
	MCP        struct {
		Servers    map[string]Server `json:"servers"`
		MCPServers map[string]Server `json:"mcpServers"`
	} `json:"mcp"`

	Delivery
	Restrictions
}

// Delivery says whether the instructions replace the project's and the harness's own, or are added to them.
type Delivery struct {
	ProjectInstructions ProjectInstructions `json:"projectInstructions"`
	SystemPrompt        SystemPrompt        `json:"systemPrompt"`
}

// Restrictions are the keys that personas, stacks and recipes share.
type Restrictions struct {
	Policy    *policy.Policy `json:"policy"`
	AlsoAllow Additions      `json:"alsoAllow"`
	Habits    struct {
		Disable []string `json:"disable"`
	} `json:"habits"`
}

// ProjectInstructions says whether the model still gets the project's own instruction file.
type ProjectInstructions string

// The values of projectInstructions.
const (
	Replace ProjectInstructions = "replace"
	Keep    ProjectInstructions = "keep"
)

// Choices lists the values.
func (ProjectInstructions) Choices() []string { return []string{string(Replace), string(Keep)} }

// SystemPrompt says whether the harness's built-in prompt stays.
type SystemPrompt string

// The values of systemPrompt.
const (
	AppendPrompt  SystemPrompt = "append"
	ReplacePrompt SystemPrompt = "replace"
)

// Choices lists the values.
func (SystemPrompt) Choices() []string { return []string{string(AppendPrompt), string(ReplacePrompt)} }

var errNoSettings = errors.New("has no persona.json")

// addSettingsOf adds a persona's settings file, under the first of its names.
func (c *composer) addSettingsOf(entry Entry, outer chain) error {
	names := slices.DeleteFunc([]string{"persona.json", "Persona.json", "config.json"},
		func(name string) bool { return !entry.Folder.Has(name) })
	if len(names) == 0 {
		if near := likeSettings(entry.Folder); near != "" {
			return misnamed(entry, near, "persona.json")
		}
		return fmt.Errorf("%s %w", entry, errNoSettings)
	}
	file, err := c.reader.Read(entry.Root, entry.file(names[0]))
	if err != nil {
		return err
	}
	if entry.Folder.Has("Persona.json") && names[0] != "Persona.json" {
		c.warnf("%s hides the Persona.json beside it", file.Path)
	}
	c.Settings = cmp.Or(c.Settings, file.Real)
	return c.addSettings(entry.Root, file, outer)
}

// likeSettings returns a file of the folder that is a persona.json, or looks as if it were meant to be one.
func likeSettings(folder source.Folder) string {
	endings := []string{".json", ".jsonc", ".json5", ".json.txt", ".yaml", ".yml", "s.json"}
	return cmp.Or(similarName(folder, "persona", endings...), similarName(folder, "policy", endings...))
}

// addSettings adds a file's includes in order, then the file itself. A file that two includes lead
// to counts once.
func (c *composer) addSettings(root source.Root, file source.File, outer chain) error {
	inner, err := outer.enter(file, c.search.MaxDepth)
	if err != nil || c.merged[file.Real] {
		return err
	}
	c.merged[file.Real] = true
	if file.Project {
		c.projectOwners = append(c.projectOwners, file.Path)
	}
	doc, err := file.JSON()
	if err != nil {
		return err
	}
	settings, err := document.DecodeChecked(doc, func(s Settings) error { return checkPolicy(s.Policy) })
	if err != nil {
		return err
	}
	for index, include := range settings.Include {
		if err := c.addInclude(root, file, include, inner); err != nil {
			return doc.Place(err, "include", strconv.Itoa(index))
		}
	}
	for index, name := range settings.Recipes {
		if err := c.addRecipe(name); err != nil {
			return doc.Place(err, "recipes", strconv.Itoa(index))
		}
	}
	c.addDefaults(file.Path, settings.Defaults)
	if err := c.addServersOf(doc, settings); err != nil {
		return err
	}
	if err := c.addDelivery(doc, settings.Delivery); err != nil {
		return err
	}
	return c.addRestrictions(doc, settings.Restrictions)
}

func (c *composer) addInclude(root source.Root, from source.File, include Include, outer chain) error {
	if err := include.check(); err != nil {
		return err
	}
	if include.File != "" {
		file, err := c.readShared(root, include.File)
		if err != nil {
			return err
		}
		return c.addSettings(root, file, outer)
	}
	entry, err := c.findIncluded(root, from, include.Persona)
	if err != nil {
		return err
	}
	inherited, err := c.addSettingsOrBuiltIn(entry, outer)
	if c.hasBuiltIn = c.hasBuiltIn || inherited; errors.Is(err, errNoSettings) {
		return errors.New(err.Error()) // an included persona must have one, unlike the launched one
	}
	return err
}

func (c *composer) addDelivery(doc *document.Document, given Delivery) error {
	file := doc.File()
	if given.ProjectInstructions != "" {
		if err := agree(c, "key", "projectInstructions", file, &c.projectInstructions, given.ProjectInstructions); err != nil {
			return doc.Place(err, "projectInstructions")
		}
	}
	if given.SystemPrompt != "" {
		return doc.Place(agree(c, "key", "systemPrompt", file, &c.systemPrompt, given.SystemPrompt), "systemPrompt")
	}
	return nil
}

func (c *composer) addRestrictions(doc *document.Document, given Restrictions) (err error) {
	c.Habits.Disable = union(c.Habits.Disable, given.Habits.Disable)
	if err := given.AlsoAllow.check(); err != nil {
		return doc.Place(err, "alsoAllow")
	}
	c.additions = Additions{union(c.additions.Paths, given.AlsoAllow.Paths), union(c.additions.Hosts, given.AlsoAllow.Hosts)}
	if given.Policy == nil {
		return nil
	}
	c.PolicyFrom = append(c.PolicyFrom, doc.File())
	c.Policy, err = policy.Merge(c.Policy, *given.Policy)
	return doc.Place(err, "policy")
}

// Defaults is one list of default arguments.
type Defaults struct {
	Harness string // empty for all
	Args    []string
}

func (c *composer) addDefaults(file string, lists map[string][]string) {
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		for _, arg := range lists[key] {
			if flag, _, joined := strings.Cut(arg, " "); joined && len(flag) > 1 && flag[0] == '-' && !strings.Contains(flag, "=") {
				c.warnf("%s: defaults %.80q is one argument; give the flag and its value an entry each", file, arg)
			}
		}
	}
	shared := ""
	for _, key := range []string{"global", "*", "any"} {
		if args, ok := lists[key]; ok && shared == "" {
			shared = key
			c.Defaults = append(c.Defaults, Defaults{Args: args})
		} else if ok {
			c.warnf("%s: defaults %q hides defaults %q", file, shared, key)
		}
		delete(lists, key)
	}
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		name := key
		if adapter := harness.For(strings.ToLower(key)); adapter.Known() {
			name = adapter.Name()
		} else if near := policy.Suggest(key, harness.Names()); near != "" && len(key) > len("omp") {
			c.warnf("%s: defaults %q is taken as a program's name (did you mean %q?)", file, key, near)
		}
		c.Defaults = append(c.Defaults, Defaults{Harness: harness.For(name).Name(), Args: lists[key]})
	}
}

// DefaultsFor returns the lists for one harness: all that are shared, then its own.
func (p *Persona) DefaultsFor(name string) [][]string {
	var lists [][]string
	for _, wanted := range []string{"", name} {
		for _, list := range p.Defaults {
			if list.Harness == wanted && len(list.Args) > 0 {
				lists = append(lists, list.Args)
			}
		}
	}
	return lists
}
