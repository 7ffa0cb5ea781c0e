package harness

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness/recipehook"
	"ack-run/overlay/source"
	"ack-run/policy"
)

//go:embed definitions
var builtInDefinitions embed.FS

const definitionVersion = 1

// Definition is an adapter's data: the content of a harness file, which docs/harness-files.md describes. The
// six built-in adapters fill it in Go, because parsing a file would add half a millisecond to their launches.
type Definition struct {
	Schema  string `json:"$schema"`
	Version uint8  `json:"version"`

	Executables     []string          `json:"executables"` // the first one on PATH is started
	InstructionFile string            `json:"instructionFile"`
	Behind          map[string]string `json:"behind"`
	Folder          stateFolder       `json:"folder"`
	Keyring         keyringLogin      `json:"keyring"`
	Model           modelAccess       `json:"model"`
	Flags           grammar           `json:"flags"`
	Tools           toolNames         `json:"tools"`
	ProjectFiles    projectFiles      `json:"projectFiles"`
	Managed         managedSettings   `json:"managed"`
	RecipeHooks     []string          `json:"recipeHooks"` // the events that it has, by Claude Code's names
	Commands        commandFolder     `json:"commands"`
	Scripts         []string          `json:"scripts"`

	// What the harness gets in every run, and when the persona asks for it.
	Always        delivery `json:"always"`
	Bypass        delivery `json:"bypass"`
	Instructions  delivery `json:"instructions"`
	SystemPrompt  delivery `json:"systemPrompt"`
	MCPServers    delivery `json:"mcpServers"`
	DenyTool      delivery `json:"denyTool"`
	DenyPath      delivery `json:"denyPath"`
	ProjectText   delivery `json:"withoutProjectInstructions"`
	IgnoreProject delivery `json:"withoutProjectSettings"`
}

// stateFolder is where the harness keeps its login, settings and conversations.
type stateFolder struct {
	Path     string                  `json:"path"`
	Variable string                  `json:"variable"`
	Logins   []string                `json:"logins"`
	Settings map[string]settingsFile `json:"settings"`
	Shown    []string                `json:"shown"`
	Cached   []string                `json:"cached"`
	Scratch  []string                `json:"scratch"`
	History  []string                `json:"history"`
	Kept     []string                `json:"kept"`
}

// commandFolder is where in the state folder the harness looks for commands that the user calls by name.
type commandFolder struct {
	Folder string        `json:"folder"`
	Format commandFormat `json:"format"`
}

type settingsFile struct {
	Harmless   []string `json:"harmless"`
	Remembered []string `json:"remembered"`
	URLKeys    []string `json:"urlKeys"`
	Servers    string   `json:"servers"` // the key of the caller's MCP servers
}

// managedSettings is a file in /etc that the harness prefers to the caller's and the project's settings.
type managedSettings struct {
	Path        string     `json:"path"`
	Format      hookFormat `json:"format"`
	HookEvents  []string   `json:"hookEvents"`  // those for which it runs hooks in claude's format
	HooksOff    string     `json:"hooksOff"`    // the key, with dots, of a setting that turns all hooks off
	DeniedTools string     `json:"deniedTools"` // the key, with dots, of a list of tools to leave out
}

// hookFormat is how a settings file lists hooks.
type hookFormat string

const (
	hooksAsClaude  hookFormat = "claude"
	hooksAsCopilot hookFormat = "copilot" // with a version, no groups by matcher, and "bash" for "command"
)

// Choices lists the values.
func (hookFormat) Choices() []string { return []string{string(hooksAsClaude), string(hooksAsCopilot)} }

type modelAccess struct {
	Vendors       []vendor `json:"vendors"`
	CommonVendors bool     `json:"commonVendors"`
	URLVariables  []string `json:"urlVariables"`
	Passed        []string `json:"passedVariables"` // reach the harness as they are, although they look secret
}

// vendor is hosts that the harness reaches, and the variables with the keys for them.
type vendor struct {
	Keys  []string `json:"keys"`
	Hosts []string `json:"hosts"`
}

// projectFiles is protect.ProjectFiles with the file's keys.
type projectFiles struct {
	Files        []string `json:"files"`
	Folders      []string `json:"folders"`
	HarmlessKeys []string `json:"-"`
}

// delivery is one way to tell the harness something.
type delivery struct {
	Args  []string          `json:"args"`
	Env   map[string]string `json:"env"`
	File  string            `json:"file"`  // in the state folder; it gets the content, added to the caller's own
	Block []string          `json:"block"` // files of the project that the harness's process may not read
}

func (d delivery) isGiven() bool { return len(d.Args)+len(d.Env)+len(d.File)+len(d.Block) > 0 }

// dropsValue reports whether the delivery has arguments or variables, and none of them passes the value on.
func (d delivery) dropsValue() bool {
	texts := slices.AppendSeq(slices.Clone(d.Args), maps.Values(d.Env))
	return d.File == "" && len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "{}") })
}

func (d Definition) check() error {
	names := slices.Concat(d.Folder.Logins, d.Folder.Cached, d.Folder.Scratch, d.Folder.History, d.Folder.Kept, d.Scripts, []string{d.Folder.Path, d.InstructionFile})
	for name := range d.Folder.Settings {
		names = append(names, name)
	}
	for _, name := range append(names, d.Instructions.File, d.SystemPrompt.File, d.MCPServers.File) {
		if name != "" && (!filepath.IsLocal(name) || filepath.Clean(name) == "." || name[0] == '~' || name[0] == '$') {
			return fmt.Errorf("%q must be a relative path that stays in its folder, with no ~ or variable", name)
		}
	}
	if path := d.Managed.Path; path != "" && (filepath.Clean(path) != path || !strings.HasPrefix(path, "/etc/")) {
		return fmt.Errorf("%q must be a file in /etc", path)
	}
	for _, vendor := range d.Model.Vendors {
		if i := slices.IndexFunc(vendor.Hosts, func(host string) bool { return hostEntry(host) == "" }); i >= 0 {
			return fmt.Errorf("%q is neither a host's name nor a URL", vendor.Hosts[i])
		}
	}
	for _, event := range d.Managed.HookEvents {
		if momentOf(event) == "" {
			return fmt.Errorf("ack-run has no hook for the event %q", event)
		}
	}
	for _, event := range d.RecipeHooks {
		if !slices.Contains(recipehook.Events(), event) {
			return fmt.Errorf("a recipe has no hook for the event %q%s", event, policy.DidYouMean(event, recipehook.Events()))
		}
	}
	for name := range d.Tools.Names {
		if !slices.Contains(policy.Tools(), policy.Tool(name)) {
			return fmt.Errorf("a policy has no tool %q%s", name, policy.DidYouMean(policy.Tool(name), policy.Tools()))
		}
	}
	return nil
}

// readDefinition returns fs.ErrNotExist if the folder has no file for the harness.
func readDefinition(folder fs.FS, shownAs, name string) (spec, error) {
	file := source.File{Path: filepath.Join(shownAs, name+".json")}
	var err error
	if file.Data, err = readFrom(folder, name+".json"); err != nil {
		return spec{}, err
	}
	doc, err := file.JSON()
	if err != nil {
		return spec{}, err
	}
	d, err := document.DecodeChecked(doc, Definition.check)
	switch {
	case err != nil:
		return spec{}, err
	case d.Version != definitionVersion:
		return spec{}, doc.Place(fmt.Errorf(`this ack-run reads harness files with "version": %d`, definitionVersion), "version")
	case d.Managed.Path == "" && (len(d.Managed.HookEvents) > 0 || d.Managed.DeniedTools != ""):
		return spec{}, doc.Place(errors.New(`"managed" needs a "path"`), "managed")
	case len(d.RecipeHooks) > 0 && d.Managed.Path == "" && len(d.Scripts) == 0:
		return spec{}, doc.Place(errors.New(`"recipeHooks" needs a "managed" file or a script to run them`), "recipeHooks")
	case d.Commands != commandFolder{} && !filepath.IsLocal(d.Commands.Folder):
		return spec{}, doc.Place(errors.New(`"commands" needs a "folder" within the state folder`), "commands")
	case d.Folder.Path == "":
		return spec{}, doc.Place(errors.New(`"folder" needs the "path", from the home, in which the harness keeps its state`), "folder")
	}
	if len(d.Executables) == 0 {
		d.Executables = []string{name}
	}
	d.Tools.byName = d.DenyTool.isGiven() || len(d.Scripts) > 0 || d.Managed.DeniedTools != ""
	return spec{Definition: d, name: name, files: folder, inject: injectDefined, addHooks: definedRecipeHooks}, nil
}

func readFrom(folder fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(folder, name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > source.MaxTextBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", name, source.MaxTextBytes>>20)
	}
	return fs.ReadFile(folder, name)
}

// definedNames lists the harnesses that have a built-in harness file.
func definedNames() (names []string) {
	files, _ := fs.Glob(builtInDefinitions, "definitions/*.json") // the pattern is valid
	for _, file := range files {
		names = append(names, strings.TrimSuffix(filepath.Base(file), ".json"))
	}
	return names
}

func builtInFolder() fs.FS {
	folder, _ := fs.Sub(builtInDefinitions, "definitions") // fails only for a malformed name
	return folder
}

// builtInProjectFiles decodes that one key of a built-in harness file, in a small part of the time that the whole takes.
// A test proves that the result is the same.
func builtInProjectFiles(name string) (files projectFiles) {
	data, _ := fs.ReadFile(builtInFolder(), name+".json")
	_, value, _ := bytes.Cut(data, []byte(`"projectFiles":`))
	_ = json.NewDecoder(bytes.NewReader(value)).Decode(&files)
	return files
}

// IsKnown reports whether Find would return more than a plain adapter. It parses no file.
func IsKnown(command, dir string) bool {
	return For(command).Known() || dir != "" && exists(filepath.Join(dir, filepath.Base(command)+".json"))
}

// Find is For for the harness that is to start. It first looks for the caller's own harness file in dir.
func Find(command, dir string, places policy.Places) (Adapter, error) {
	name := filepath.Base(command)
	path := filepath.Join(dir, name+".json")
	adapter := For(command)
	if !exists(path) {
		if near := path + "c"; exists(near) { // the agent would start without its file, and so without the persona
			return Adapter{}, &policy.HintError{Err: fmt.Errorf("%s would not be read", near), Fix: "rename it to " + name + ".json"}
		}
		return adapter.parsed()
	}
	if adapter.Known() && adapter.files == nil {
		return Adapter{}, &policy.HintError{Err: fmt.Errorf("%s has an adapter that no harness file can replace", name), Fix: "remove " + path}
	}
	// The file opens hosts and the caller's files to a run, so no run may have written it.
	resolved, links, err := source.Resolve(path)
	inProject := func(path string) bool {
		return policy.Within(path, places.Workspace) && !policy.Within(places.Home, places.Workspace)
	}
	if err == nil && slices.ContainsFunc(append(links, resolved), inProject) {
		err = &policy.HintError{Err: fmt.Errorf("%s lies in the project, where a run could change it", resolved), Fix: "copy it to " + path + ", in place of the link"}
	}
	if err != nil {
		return Adapter{}, err
	}
	s, err := readDefinition(os.DirFS(dir), dir, name)
	return Adapter{spec: s, command: command, etc: "/etc"}, err
}
