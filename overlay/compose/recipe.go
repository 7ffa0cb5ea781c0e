package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// recipeFile is recipe.yaml.
type recipeFile struct {
	Name        string `json:"name"`
	Description string `json:"description"`

	Rules    []recipePath `json:"rules"`
	Skills   []recipePath `json:"skills"`
	Commands []recipePath `json:"commands"`
	MCP      struct {
		Servers []recipeServer `json:"servers"`
	} `json:"mcp"`
	Env       map[string]string `json:"env"`
	Egress    []string          `json:"egress"`
	Conflicts []string          `json:"conflicts"`
	Install   installSpec       `json:"install"`
	Expect    recipeExpect      `json:"expect"`
	Hooks     recipeHooks       `json:"hooks"`
	Persist   persistList       `json:"persist"`
	Services  []string          `json:"services"`
	Restrictions

	// These need a container. They are skipped with a warning.
	Setup document.Unread `json:"setup"`
	Init  document.Unread `json:"init"`
	Tools document.Unread `json:"tools"`

	// These are accepted, and have no effect.
	Plugins document.Unread `json:"plugins"`
	Deps    document.Unread `json:"deps"`
	Scripts document.Unread `json:"scripts"`
}

// recipeExpect names what the install script should deliver.
type recipeExpect struct {
	Skills   []string        `json:"skills"`
	Commands []string        `json:"commands"`
	Plugins  document.Unread `json:"plugins"`
	MCP      document.Unread `json:"mcp"`
	Hooks    document.Unread `json:"hooks"`
	Agents   document.Unread `json:"agents"`
	Rules    document.Unread `json:"rules"`
}

type recipePath struct {
	Path          string   `json:"path"`
	OnlyHarnesses []string `json:"only_harnesses"`
}

// ShorthandKey lets an entry be the bare path.
func (recipePath) ShorthandKey() string { return "path" }

type recipeServer struct {
	Name string `json:"name"`
	Server
	Service string          `json:"service"`
	URLEnv  document.Unread `json:"url_env"`
}

// recipe is a recipe that has been added, kept for checkRecipeConflicts.
type recipe struct {
	name      string
	conflicts []string
}

// readManifest reads the YAML file of a stack or a recipe.
func readManifest[T any](c *composer, entry Entry, check func(T) error) (T, *document.Document, error) {
	var none T
	file, err := c.reader.Read(entry.Root, entry.file(entry.Kind.marker()))
	if err != nil {
		return none, nil, err
	}
	if file.Project {
		c.projectOwners = append(c.projectOwners, entry.String())
	}
	doc, err := file.YAML()
	if err != nil {
		return none, nil, err
	}
	manifest, err := document.DecodeChecked(doc, check)
	return manifest, doc, err
}

func (c *composer) addRecipe(name string) error {
	if slices.ContainsFunc(c.recipes, func(r recipe) bool { return r.name == name }) {
		return nil
	}
	entry, err := c.find(name, searchStep{kindRecipe, c.catalogs})
	if err != nil {
		return err
	}
	given, doc, err := readManifest(c, entry, func(r recipeFile) error {
		return errors.Join(checkPolicy(r.Policy), checkPolicy(&policy.Policy{Network: policy.Network{Allow: r.Egress}}))
	})
	if err != nil {
		return err
	}
	c.recipes = append(c.recipes, recipe{name, given.Conflicts})
	c.additions.Hosts = append(c.additions.Hosts, given.Egress...)
	c.wanted.add(given.Services, given.Persist)
	c.reportUnsupported(entry, given)
	for _, add := range []func(Entry, *document.Document, recipeFile) error{
		c.addRecipeFiles, c.addRecipeServers, c.addRecipeEnv, c.addRecipeScripts, c.addRecipeHooks, c.addRecipePersist,
	} {
		if err := add(entry, doc, given); err != nil {
			return err
		}
	}
	if err := c.addHabitsOf(entry); err != nil {
		return err
	}
	return c.addRestrictions(doc, given.Restrictions)
}

func (c *composer) addRecipeFiles(entry Entry, doc *document.Document, given recipeFile) error {
	for _, list := range []struct {
		key   string
		paths []recipePath
		add   func(path string) error
	}{
		{"rules", given.Rules, func(path string) error { return c.addRules(entry, path) }},
		{"skills", given.Skills, func(path string) error { return c.addSkill(entry, path) }},
		{"commands", given.Commands, func(path string) error { return c.addAssets(entry, "command", path, &c.Commands) }},
	} {
		if list.paths == nil && entry.Folder.Has(list.key) && given.Install.Script == "" && given.Hooks == nil && !entry.Folder.Has("Dockerfile") {
			c.warnf("%s does not use its %s folder; list what is in it under %q in recipe.yaml", entry, list.key, list.key)
		}
		for index, item := range list.paths {
			if err := c.addRecipeFile(entry, item, list.add); err != nil {
				return doc.Place(err, list.key, strconv.Itoa(index))
			}
		}
	}
	return nil
}

func (c *composer) addRecipeFile(entry Entry, item recipePath, add func(path string) error) error {
	only, err := c.harnessNames(item.OnlyHarnesses)
	if err != nil {
		return err
	}
	if err := checkLocal(entry, item.Path); err != nil {
		return err
	}
	if len(only) > 0 && !slices.Contains(only, c.adapter.Name()) {
		add = func(path string) error { // only read, so that the fingerprint is one for all harnesses
			return c.walk(entry.Root, entry.file(path), func(string, source.File) error { return nil })
		}
	}
	if err = add(item.Path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %q in %s", item.Path, entry.Path())
	}
	return err
}

// checkLocal refuses a path of a manifest that leaves the catalog.
func checkLocal(entry Entry, path string) error {
	switch {
	case path == "":
		return errors.New("a path is missing")
	case filepath.IsAbs(path) || path[0] == '~' || !filepath.IsLocal(entry.file(path)):
		return fmt.Errorf("%q leads out of the catalog; give a path from the %s's own folder", path, entry.Kind)
	}
	return nil
}

// harnessNames turns names of harnesses and of their executables into the adapters' names.
func (l *Library) harnessNames(given []string) ([]string, error) {
	var names []string
	for _, name := range given {
		adapter := harness.For(strings.ToLower(name))
		if !harness.IsKnown(adapter.Name(), l.search.Harnesses) || strings.Contains(name, "/") {
			return nil, &policy.HintError{Err: fmt.Errorf("there is no harness %q", name), Fix: policy.SuggestOrList(name, harness.Names())}
		}
		names = append(names, adapter.Name())
	}
	return names, nil
}

func (c *composer) addRecipeServers(entry Entry, doc *document.Document, given recipeFile) error {
	for index, server := range given.MCP.Servers {
		if server.Service != "" && server.Command == "" {
			server.Server = c.wanted.addServer(entry, server)
		} else if server.Service != "" || server.URLEnv {
			c.warnf("%s: server %q is a sidecar container's, and is left out", entry, server.Name)
			continue
		}
		err := c.claim("server", server.Name, entry.String())
		if err == nil {
			c.Servers[server.Name], err = server.resolve(server.Name)
		}
		if err != nil {
			return doc.Place(err, "mcp", "servers", strconv.Itoa(index))
		}
	}
	return nil
}

func (c *composer) addRecipeEnv(entry Entry, doc *document.Document, given recipeFile) error {
	for _, name := range slices.Sorted(maps.Keys(given.Env)) {
		if !maySet(name) {
			return doc.Place(fmt.Errorf("a recipe cannot set the variable %q", name), "env", name)
		}
		held := c.Env[name]
		if err := agree(c, "variable", name, entry.String(), &held, c.expandPersist(given.Env[name], given.Persist)); err != nil {
			return doc.Place(err, "env", name)
		}
		c.Env[name] = held
	}
	return nil
}

// maySet reports whether a recipe or a service may give the run a variable.
func maySet(name string) bool {
	return name != "" && !strings.ContainsAny(name, "=*? ") && name != "HOME" && name != "PATH" && !strings.HasPrefix(name, "AGENT_PERSONA_")
}

func (c *composer) reportUnsupported(entry Entry, given recipeFile) {
	skipped := present(map[string]document.Unread{
		"Dockerfile":     document.Unread(entry.Folder.Has("Dockerfile")),
		"install.system": given.Install.System, "setup": given.Setup, "init": given.Init, "tools": given.Tools,
	})
	if skipped == "" {
		return
	}
	outcome := "the rest of the recipe is used"
	if len(given.Rules)+len(given.Skills)+len(given.Commands)+len(given.MCP.Servers)+len(given.Env)+len(given.Egress)+
		len(given.Services)+len(given.Install.Script)+len(given.Hooks)+len(given.Persist)+len(given.AlsoAllow.Paths)+len(given.AlsoAllow.Hosts) == 0 && given.Policy == nil {
		outcome = "the recipe has nothing else"
	}
	c.warnf("%s needs a container for its %s, which ack-run never runs; %s", entry, skipped, outcome)
}

// present lists the keys that are given.
func present(keys map[string]document.Unread) string {
	maps.DeleteFunc(keys, func(_ string, given document.Unread) bool { return !bool(given) })
	return strings.Join(slices.Sorted(maps.Keys(keys)), ", ")
}

// checkRecipeConflicts refuses recipes that exclude each other, as the variants of one family do.
func (c *composer) checkRecipeConflicts() error {
	variants := map[string]string{}
	for _, r := range c.recipes {
		family, _, _ := strings.Cut(r.name, "/")
		if other, taken := variants[family]; taken {
			return fmt.Errorf("%s: recipes %s and %s are variants of one recipe; keep one", c.Entry, other, r.name)
		}
		variants[family] = r.name
	}
	for _, r := range c.recipes {
		for _, name := range r.conflicts {
			family, _, _ := strings.Cut(name, "/")
			if other := variants[family]; other != r.name && (other == name || other != "" && family == name) {
				return fmt.Errorf("%s: recipe %s conflicts with recipe %s; keep one", c.Entry, r.name, other)
			}
		}
	}
	return nil
}
